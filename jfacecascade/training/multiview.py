"""Training the multi-view method's scoring functions and part model as structured-output SVMs."""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float

from jfacecascade.descriptors import lbp
from jfacecascade.descriptors.features import head_frame
from jfacecascade.geometry.frames import Frame, frame_from_box, turn
from jfacecascade.geometry.layouts import Layout
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.head.weak_perspective import fit_pose_shape, project
from jfacecascade.multiview import part_model
from jfacecascade.multiview.fit import RESOLUTION, SIDES, VIEW_SIDE, MultiView
from jfacecascade.multiview.part_model import PartModel
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Batch, Sampler, mean_shape
from jfacecascade.training.descent import Schedule, descend

AUGMENTATION = Augmentation(
    roll=9, wide_roll_share=0.03, box_shift=0.05, box_scale=0.08, occluded_share=0.05, cut_share=0
)
# The iBUG points that make good parts, the root first: nose, eye corners and lips.
PART_POINTS = (30, 27, 39, 42, 36, 45, 48, 54, 57)
STEPS = 2000
RIVALS = 24  # positions per landmark and sample, among which the worst violator is sought
FARTHEST = 11.0  # of those from the true position, in the view's pixels


def train_multiview(
    sampler: Sampler,
    shape_model: ShapeModel,
    steps: int = STEPS,
    seed: int = 0,
    resume_from: Path | None = None,
) -> MultiView:
    """The part model, and then the scoring functions."""
    layout = sampler.sources[0].labels.layout
    assert layout is not None
    model = init_multiview(layout, shape_model, mean_shape(sampler.sources[0]))
    schedule = schedule_of(steps, seed)
    model = train_parts(model, sampler, schedule, resume_from and resume_from / "parts")
    return train_scorers(model, sampler, schedule, resume_from and resume_from / "scorers")


def init_multiview(
    layout: Layout, shape_model: ShapeModel, mean_shape: Float[np.ndarray, "D 2"]
) -> MultiView:
    """Zero scores, and a tree over the layout's points that lie nearest to `PART_POINTS`."""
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
    cells = mean_shape[points] * part_model.RESOLUTION + part_model.GRID // 2
    rest = cells - np.pad(cells, ((0, 1), (0, 0)))[parents]
    stiffness = np.where(np.array(parents)[:, None] < 0, 0.005, 0.05) * np.ones(2)

    def zeros(count: int, sides: tuple[int, ...]) -> Array:
        return jnp.zeros((count, lbp.cell_count(sides), lbp.CODES))

    parts = PartModel(
        zeros(len(points), part_model.SIDES),
        jnp.asarray(rest, jnp.float32),
        jnp.log(jnp.asarray(stiffness, jnp.float32)),
        tuple(points),
        tuple(parents),
    )
    return MultiView(zeros(len(layout), SIDES), parts, shape_model, layout)


def _scorer_loss(
    scorers: Array,
    shape_model: ShapeModel,
    sample: Batch,
    noise: Array,
    rivals: Array,
    structured: bool,
) -> Float[Array, ""]:
    """Per labelled point, how far the worst rival's score plus its distance exceeds the truth's score."""
    labelled = jnp.where(sample.has_position[:, None], sample.points, jnp.nan)
    fit = fit_pose_shape(shape_model, labelled, rounds=3)
    exact = head_frame(project(fit), fit.rotation, fit.scale)
    # The fit's frame will be off by about this much when the scores are used.
    frame = Frame(exact.origin + noise[:2], turn(exact.axis, jnp.array([1, 0]) + 0.06 * noise[2:]))
    codes = lbp.code_view(sample.crop, frame, VIEW_SIDE, SIDES)
    truth = frame.from_pixels(sample.points)[:, None] * RESOLUTION
    positions = jnp.round(truth + jnp.pad(rivals, ((1, 0), (0, 0)))).astype(int)
    distances = jnp.linalg.norm(positions - truth, axis=-1)
    margins = (
        distances - distances[:, :1] if structured else jnp.where(distances > 2.5, 0, -jnp.inf)
    )
    # Only the truth and the worst rival have a gradient, so only they are looked up with one.
    worst = jnp.argmax(
        lbp.lbp_scores(lax.stop_gradient(scorers), codes, positions, SIDES) + margins, 1
    )
    points = jnp.arange(len(worst))
    pair = jnp.stack([positions[:, 0], positions[points, worst]], 1)
    own, rival = lbp.lbp_scores(scorers, codes, pair, SIDES).T
    if structured:
        return jnp.sum((rival + margins[points, worst] - own) * sample.has_position)
    # A margin of 3 to each side gives these scores about the others' range.
    return jnp.sum((jax.nn.relu(3 - own) + jax.nn.relu(3 + rival)) * sample.has_position)


def _part_loss(parts: PartModel, sample: Batch) -> Float[Array, ""]:
    """The same hinge over whole trees. A part without a label goes wherever it scores best."""
    frame, points = frame_from_box(sample.box), np.array(parts.points)
    codes, fixed = part_model.part_codes(sample.crop, frame), lax.stop_gradient(parts)
    truth = frame.from_pixels(sample.points[points]) * part_model.RESOLUTION + part_model.GRID // 2
    distances = jnp.linalg.norm(part_model.all_cells() - truth[:, None, None], axis=-1)
    distances *= sample.has_position[points, None, None]
    maps = part_model.appearance_maps(fixed, codes)

    def score(bias: Array) -> Array:
        cells = part_model.best_cells(fixed, maps + bias)
        appearance = part_model.appearance_scores(parts, codes, cells[:, None]).sum()
        return appearance - part_model.deformation_cost(parts, cells)

    return score(jnp.minimum(distances, 4)) - score(-1e3 * distances)


def schedule_of(steps: int, seed: int = 0) -> Schedule:
    return Schedule(steps, 32, 4e-3, 0.05, min(20, steps), 1.0, seed=seed)


def _optimiser(schedule: Schedule) -> optax.GradientTransformation:
    # A large epsilon keeps rare codes from taking steps as long as common ones.
    return optax.adamw(schedule.rate, 0.5, 0.99, 3e-2, weight_decay=schedule.weight_decay)  # type: ignore[arg-type]


def train_scorers(
    model: MultiView,
    sampler: Sampler,
    schedule: Schedule,
    resume_from: Path | None = None,
    structured: bool = True,
) -> MultiView:
    """Learn the scoring functions; without `structured`, as two-class SVMs, for comparison."""

    def make_batch(rng: np.random.Generator, size: int) -> tuple:
        radii = 0.8 * (FARTHEST / 0.8) ** rng.random((size, RIVALS, 1))
        angles = rng.uniform(0, 2 * np.pi, (size, RIVALS, 1)) + (0, np.pi / 2)
        return sampler.random_batch(rng, size), rng.normal(size=(size, 4)), radii * np.cos(angles)

    def loss(scorers: Array, batch: tuple) -> Float[Array, ""]:
        return jax.vmap(
            lambda *sample: _scorer_loss(scorers, model.shape_model, *sample, structured)  # type: ignore[call-arg]
        )(*batch).mean()

    scorers = descend(loss, model.scorers, make_batch, _optimiser(schedule), schedule, resume_from)
    return model.replace(scorers=scorers)


def train_parts(
    model: MultiView, sampler: Sampler, schedule: Schedule, resume_from: Path | None = None
) -> MultiView:
    """Learn the parts' appearance and their springs together."""

    def changed(change: PartModel) -> PartModel:
        return optax.tree.add(model.parts, change)  # type: ignore[return-value]

    def loss(change: PartModel, batch: Batch) -> Float[Array, ""]:
        return jax.vmap(_part_loss, (None, 0))(changed(change), batch).mean()

    start = jax.tree.map(jnp.zeros_like, model.parts)
    schedule = dataclasses.replace(schedule, chunk_size=2)  # a sample's look-ups take 3 MB
    change = descend(loss, start, sampler.random_batch, _optimiser(schedule), schedule, resume_from)
    return model.replace(parts=changed(change))
