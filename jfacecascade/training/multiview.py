"""Training the multi-view method's scoring functions and part models as structured-output SVMs."""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float

from jfacecascade.descriptors import lbp
from jfacecascade.descriptors.features import head_frame
from jfacecascade.errors import InputError
from jfacecascade.geometry.frames import Frame, frame_from_box, turn
from jfacecascade.geometry.layouts import Layout
from jfacecascade.geometry.rotations import rotation_from_pose
from jfacecascade.head.shape_model import GRAZING, ShapeModel, facing
from jfacecascade.head.weak_perspective import Fit, fit_pose_shape, frontal_fit, project
from jfacecascade.multiview import part_model
from jfacecascade.multiview.fit import RESOLUTION, SIDES, VIEW_SIDE, MultiView, Search
from jfacecascade.multiview.part_model import GRID, PartModel, Tree
from jfacecascade.multiview.views import Views, azimuth, reflected, relabelled
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Batch, Sampler, mean_shape
from jfacecascade.training.descent import Schedule, descend
from jfacecascade.training.lbp_factors import Factors, zero_factors

AUGMENTATION = Augmentation(
    roll=9,
    wide_roll_share=0.03,
    box_styles=((0.02, 0.98), (-0.16, 1.02)),
    box_lean=0.55,
    box_shift=0.045,
    box_scale=0.08,
    occluded_share=0.05,
    degraded_share=0.2,
    cut_share=0,
)
STEPS, BATCH_SIZE = 2000, 32
YAWS = (10.0, 32.0, 54.0, 76.0)
# A view's own start is near enough for a smaller first window.
SEARCH = Search(((2, 3, (4, 3, 2, 2.0)), *Search().passes[1:]))
# The iBUG points that make good parts, the root first: nose, eye corners and lips.
PART_POINTS = (30, 27, 39, 42, 36, 45, 48, 54, 57)
PART_SIDES = (10, 9, 7)  # the coarser levels reach farther, to the outline that tells views apart
PART_STRIDE = 2
RIVALS = 16  # positions per landmark and sample, among which the worst violator is sought
FARTHEST = 11.0  # of those from the true position, in the view's pixels
YAW_NOISE = 8.0  # degrees by which the fit is off when it picks a view's scorers
YAW_LOSS = 0.3  # a tree's loss per degree that its view is further off than the nearest
PART_RATE, SCORER_RATE, DECAY = 1e-2, 5e-3, 0.1


def train_multiview(
    sampler: Sampler,
    shape_model: ShapeModel,
    steps: int = STEPS,
    seed: int = 0,
    resume_from: Path | None = None,
    part_steps: int | None = None,
) -> MultiView:
    """The part models, and then the scoring functions: `steps` for each, unless `part_steps` is given."""
    layout = sampler.sources[0].labels.layout
    assert layout is not None
    views = views_for(sampler, layout, shape_model)
    model = init_multiview(layout, shape_model, mean_shape(sampler.sources[0]), views)
    return train_further(model, sampler, steps, seed, resume_from, part_steps)


def train_further(
    model: MultiView,
    sampler: Sampler,
    steps: int,
    seed: int = 0,
    resume_from: Path | None = None,
    part_steps: int | None = None,
) -> MultiView:
    if model.scorers.shape[-1] != lbp.UNIFORM_BINS:
        raise InputError('a multi-view checkpoint of format 1 cannot be trained further; use "lbp"')
    model = train_parts(
        model, sampler, part_steps or steps, seed, resume_from and resume_from / "parts"
    )
    return train_scorers(model, sampler, steps, seed, resume_from and resume_from / "scorers")


def views_for(sampler: Sampler, layout: Layout, shape_model: ShapeModel) -> Views:
    """Those of `YAWS` that are the nearest for at least one sample in twenty."""
    mirrored = bool(layout.mirror)
    views = Views(YAWS if mirrored else (*YAWS, *(-yaw for yaw in YAWS)), mirrored)

    def nearest(sample: Batch) -> Array:
        return views.nearest(azimuth(_labelled_fit(shape_model, sample).rotation))[1]

    chosen = jax.jit(jax.vmap(nearest))(sampler.random_batch(np.random.default_rng(0), 256))
    kept = np.flatnonzero(np.bincount(chosen) >= len(chosen) / 20)
    return Views(tuple(views.yaws[view] for view in kept), mirrored)


def init_multiview(
    layout: Layout, shape_model: ShapeModel, mean_shape: Float[np.ndarray, "D 2"], views: Views
) -> MultiView:
    """Zero scores, and trees over the layout's points that lie nearest to `PART_POINTS`."""
    spots = np.asarray(shape_model.mean)
    nearness = layout.place_matrix()[:, PART_POINTS]
    points = list(dict.fromkeys(nearness.argmax(0)[nearness.max(0) > 0].tolist()))
    # A layout with few of those is spread over by taking the farthest point each time.
    while len(points) < min(len(PART_POINTS), len(layout)):
        apart = np.linalg.norm(spots[:, None] - spots[points or [0]], axis=-1).min(1)
        points.append(int(np.argmax(apart - 1e9 * np.isin(range(len(spots)), points))))
    parents = [-1] + [
        int(np.linalg.norm(spots[points[:part]] - spots[points[part]], axis=1).argmin())
        for part in range(1, len(points))
    ]
    frontal = frontal_fit(shape_model, jnp.asarray(mean_shape))
    turns = (rotation_from_pose(jnp.array([0.0, yaw, 0.0])) for yaw in views.yaws)
    shapes = np.array([project(frontal.replace(rotation=own)) for own in turns])
    cells = shapes[:, points] * part_model.RESOLUTION + GRID // 2
    rest = cells - np.pad(cells, ((0, 0), (0, 1), (0, 0)))[:, parents]
    stiffness = np.where(np.array(parents)[:, None] < 0, 0.02, 0.2) * np.ones_like(rest)

    def zeros(count: int, sides: tuple[int, ...]) -> Array:
        return jnp.zeros((len(rest), count, lbp.cell_count(sides), lbp.UNIFORM_BINS))

    parts = PartModel(
        zeros(len(points), PART_SIDES),
        jnp.asarray(rest, jnp.float32),
        jnp.log(jnp.asarray(stiffness, jnp.float32)),
        jnp.zeros(len(rest)),
        tuple(points),
        tuple(parents),
        PART_SIDES,
        PART_STRIDE,
    )
    scorers = zeros(len(layout), SIDES)
    return MultiView(scorers, parts, shape_model, layout, views=views, search=SEARCH)


def _labelled_fit(shape_model: ShapeModel, sample: Batch) -> Fit:
    labelled = jnp.where(sample.has_position[:, None], sample.points, jnp.nan)
    return fit_pose_shape(shape_model, labelled, rounds=3)


def _scorer_loss(
    model: MultiView,
    sample: Batch,
    noise: Float[Array, "5"],
    rivals: Float[Array, "R 2"],
    structured: bool,
) -> Float[Array, ""]:
    """Per point in sight, how far the worst rival's score plus its distance exceeds the truth's score."""
    fit = _labelled_fit(model.shape_model, sample)
    exact = head_frame(project(fit), fit.rotation, fit.scale)
    # The fit's frame and yaw will be off by about this much when the scores are used.
    frame = Frame(exact.origin + noise[:2], turn(exact.axis, jnp.array([1, 0]) + 0.06 * noise[2:4]))
    side, view = model.views.nearest(azimuth(fit.rotation) + YAW_NOISE * noise[4])
    picture = lbp.fine_view(sample.crop, frame, VIEW_SIDE, RESOLUTION)
    codes = lbp.binned_codes(picture, len(SIDES), lbp.UNIFORM_BINS, side == 1)
    truth = reflected(model.layout, frame.from_pixels(sample.points), side == 1) * RESOLUTION
    positions = jnp.round(truth[:, None] + jnp.pad(rivals, ((1, 0), (0, 0)))).astype(int)
    distances = jnp.linalg.norm(positions - truth[:, None], axis=-1)
    margins = (
        distances - distances[:, :1] if structured else jnp.where(distances > 2.5, 0, -jnp.inf)
    )
    # Only the truth and the worst rival have a gradient, so only they are looked up with one.
    scores = lbp.lbp_scores(lax.stop_gradient(model.scorers), view, codes, positions, SIDES)
    points, worst = jnp.arange(len(truth)), jnp.argmax(scores + margins, 1)
    pair = jnp.stack([positions[:, 0], positions[points, worst]], 1)
    own, rival = lbp.lbp_scores(model.scorers, view, codes, pair, SIDES).T
    counted = relabelled(model.layout, _in_sight(model.shape_model, fit, sample), side == 1)
    if structured:
        return jnp.sum((rival + margins[points, worst] - own) * counted)
    # A margin of 3 to each side gives these scores about the others' range.
    return jnp.sum((jax.nn.relu(3 - own) + jax.nn.relu(3 + rival)) * counted)


def _in_sight(shape_model: ShapeModel, fit: Fit, sample: Batch) -> Bool[Array, "D"]:
    """Sets without visibility labels also give positions to points behind the head."""
    in_front = facing(shape_model, fit.rotation) >= GRAZING
    return sample.has_position & (sample.visibility_known.all() | in_front)


def _part_loss(model: MultiView, sample: Batch) -> Float[Array, ""]:
    """The same hinge over the trees of all views. A part without a label lies where the fit has it."""
    parts, views, fixed = model.parts, model.views, lax.stop_gradient(model.parts)
    frame, fit = frame_from_box(sample.box), _labelled_fit(model.shape_model, sample)
    points = frame.from_pixels(jnp.where(sample.has_position[:, None], sample.points, project(fit)))
    points = jnp.stack([reflected(model.layout, points, side) for side in views.sides])
    truth = points[:, np.array(parts.points)] * part_model.RESOLUTION + GRID // 2
    apart = (parts.ticks - truth[..., None]) ** 2
    distances = jnp.minimum(jnp.sqrt(apart[:, :, 0, None] + apart[:, :, 1, :, None]), 4)
    yaw = azimuth(fit.rotation)
    turned = YAW_LOSS * jnp.minimum(jnp.abs(views.signed_yaws - yaw), 60) / len(parts.points)
    losses = distances[:, None] + turned[..., None, None, None]

    codes = part_model.part_codes(parts, views, sample.crop, frame)
    rival = part_model.best_tree(fixed, part_model.appearance_maps(fixed, codes) + losses)
    side, view = views.nearest(yaw)
    own = Tree(side, view, parts.stride * apart[side].argmin(-1))
    return part_model.tree_score(parts, codes, rival) - part_model.tree_score(parts, codes, own)


def _schedule(steps: int, rate: float, seed: int) -> Schedule:
    return Schedule(steps, BATCH_SIZE, rate, DECAY, min(20, steps), 1.0, seed=seed)


def _optimiser(schedule: Schedule) -> optax.GradientTransformation:
    def decays(weights: object) -> object:
        return jax.tree.map(lambda leaf: leaf.ndim == 4, weights)

    return optax.adamw(
        schedule.rate, 0.8, 0.99, 1e-4, weight_decay=schedule.weight_decay, mask=decays
    )  # type: ignore[arg-type]


def train_scorers(
    model: MultiView,
    sampler: Sampler,
    steps: int,
    seed: int = 0,
    resume_from: Path | None = None,
    structured: bool = True,
) -> MultiView:
    """Learn the scoring functions; without `structured`, as two-class SVMs, for comparison."""

    def make_batch(rng: np.random.Generator, size: int) -> tuple:
        radii = 0.8 * (FARTHEST / 0.8) ** rng.random((size, RIVALS, 1))
        angles = rng.uniform(0, 2 * np.pi, (size, RIVALS, 1)) + (0, np.pi / 2)
        return sampler.random_batch(rng, size), rng.normal(size=(size, 5)), radii * np.cos(angles)

    def loss(factors: Factors, batch: tuple) -> Float[Array, ""]:
        now = model.replace(scorers=model.scorers + factors.weights())
        return jax.vmap(lambda *sample: _scorer_loss(now, *sample, structured))(*batch).mean()  # type: ignore[call-arg]

    start = zero_factors(model.scorers, SIDES)
    schedule = _schedule(steps, SCORER_RATE, seed)
    factors = descend(
        loss,
        start,
        make_batch,
        _optimiser(schedule),
        schedule,
        resume_from,
        describe=lambda: (
            sampler.describe() | {"model": (model.views, model.shape_model, structured)}
        ),
    )
    return model.replace(scorers=model.scorers + factors.weights())


def train_parts(
    model: MultiView, sampler: Sampler, steps: int, seed: int = 0, resume_from: Path | None = None
) -> MultiView:
    """Learn the parts' appearance and their springs together."""
    parts = model.parts

    def changed(change: tuple) -> MultiView:
        factors, rest, log_stiffness, bias = change
        # These are far larger than a weight, and must move faster.
        return model.replace(
            parts=parts.replace(
                appearance=parts.appearance + factors.weights(),
                rest=parts.rest + 4 * rest,
                log_stiffness=parts.log_stiffness + 2 * log_stiffness,
                bias=parts.bias + 4 * bias,
            )
        )

    def loss(change: tuple, batch: Batch) -> Float[Array, ""]:
        return jax.vmap(_part_loss, (None, 0))(changed(change), batch).mean()

    factors = zero_factors(parts.appearance, parts.sides)
    start = factors, 0 * parts.rest, 0 * parts.rest, 0 * parts.bias
    schedule = dataclasses.replace(_schedule(steps, PART_RATE, seed), chunk_size=4)
    change = descend(
        loss,
        start,
        sampler.random_batch,
        _optimiser(schedule),
        schedule,
        resume_from,
        describe=lambda: sampler.describe() | {"model": (model.views, model.shape_model, parts)},
    )
    return changed(change)
