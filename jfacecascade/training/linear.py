"""Solving a cascade's linear maps by least squares, stage after stage (eq. 4 and 7)."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jfacecascade.cascade import stages as cascade
from jfacecascade.cascade.stages import UPDATE_UNIT, Model, Stage, zero_maps
from jfacecascade.descriptors.features import Descriptor, Features, State
from jfacecascade.descriptors.sift import SIFT_LENGTH, SiftDescriptor
from jfacecascade.geometry.layouts import Layout
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.head.weak_perspective import Y_UP, fit_pose_shape, frontal_fit, project
from jfacecascade.runtime.devices import gathered, over_devices, own_share
from jfacecascade.runtime.progress import Progress
from jfacecascade.runtime.threads import map_in_order
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Batch, Sampler, Source, mean_shape
from jfacecascade.training.occluders import Occluders
from jfacecascade.training.regression import Moments, add_samples, no_samples, solve

CHUNK, BLOCK = 32, 1024  # samples per compiled call, and per addition to the moments
SIFT_CELLS = (0.075, 0.05, 0.04, 0.033)  # per stage, in face units


@dataclasses.dataclass(frozen=True)
class Solving:
    starts: int = 16  # random samples of each face for a landmark map
    visibility_starts: int = 8
    ridge: float = 0.1  # pulls toward the maps that the model already has
    visibility_ridge: float = 0.3
    least_spread: float = 0.0  # see `solve`
    start_noise: float = 0.0  # deforms the starting shapes by this many standard deviations
    seed: int = 0


# Linear stages cannot absorb the variety that learned ones can.
SIFT_AUGMENTATION = Augmentation(
    roll=7,
    wide_roll_share=0,
    keystone=0.03,
    box_styles=((-0.08, 1.04), (-0.18, 1.12)),
    box_shift=0.05,
    box_scale=0.07,
    exact_box_share=0.55,
    occluded_share=0.25,
    degraded_share=0.1,
    cut_share=0.03,
)
SIFT_SOLVING = Solving(
    starts=32, visibility_starts=8, ridge=0.3, visibility_ridge=0.7, start_noise=0.3
)
SIFT_COMPONENTS, SIFT_INPUTS, SIFT_INPUTS_WITH_GAPS = 88, 2600, 850


def train_linear(
    source: Source,
    shape_model: ShapeModel,
    occluders: Occluders = Occluders(),  # noqa: B008
    augmentation: Augmentation = SIFT_AUGMENTATION,
    solving: Solving = SIFT_SOLVING,
    descriptors: Sequence[Descriptor] = (),
    cells: Sequence[float] = SIFT_CELLS,
    **ablation: bool,
) -> Model:
    """The paper's method: linear maps over a stage of SIFT per cell size, or over the given descriptors."""
    labels = source.labels
    assert labels.layout is not None
    sampler = Sampler([source], dataclasses.replace(augmentation, occluders=occluders))
    start = functools.partial(init_linear_model, labels.layout, shape_model, mean_shape(source))
    if not descriptors:
        inputs = SIFT_INPUTS if labels.flags.all() else SIFT_INPUTS_WITH_GAPS
        components = min(inputs // len(labels.layout), SIFT_COMPONENTS)
        descriptors = reduced_sift(
            start(()), sampler, cells, components, ablation.get("use_fit", True)
        )
    return solve_stages(start(descriptors, **ablation), sampler, solving)


def init_linear_model(
    layout: Layout,
    shape_model: ShapeModel,
    mean_shape: Float[np.ndarray, "D 2"],
    descriptors: Sequence[Descriptor],
    **ablation: Any,
) -> Model:
    """A stage for each descriptor, whose maps are zero."""
    # Starting from the 3D mean's own projection makes the start truly frontal and undeformed.
    start = project(frontal_fit(shape_model, jnp.asarray(mean_shape)))
    model = Model((), shape_model, start, None, layout)
    box, image = np.ones(4, np.float32), np.zeros((1, 1), np.uint8)
    state = jax.eval_shape(cascade.init_state, model, box)
    for descriptor in descriptors:
        stage = Stage(descriptor, jnp.zeros(0), jnp.zeros(0), **ablation)
        features = jax.eval_shape(cascade.describe, stage, image, state)
        maps = zero_maps(features.local.size + features.context.size, shape_model)
        stage = stage.replace(
            visibility_map=jnp.asarray(maps[0]), landmark_map=jnp.asarray(maps[1])
        )
        state = jax.eval_shape(cascade.update_landmarks, stage, features, state)
        model = model.replace(stages=(*model.stages, stage))
    return model


def reduced_sift(
    model: Model, sampler: Sampler, cells: Sequence[float], components: int, upright: bool
) -> list[SiftDescriptor]:
    """Each stage's SIFT, reduced to its principal components around the model's starting shape."""
    batch = sampler.random_batch(np.random.default_rng(0), 4 * CHUNK)
    states, descriptors = jax.jit(jax.vmap(cascade.init_state, (None, 0)))(model, batch.box), []
    for cell in cells:
        whole = SiftDescriptor(jnp.eye(SIFT_LENGTH), cell, upright)
        seen = np.asarray(jax.jit(jax.vmap(whole))(batch.crop, states).local)
        axes = np.linalg.eigh(np.cov(seen.reshape(-1, SIFT_LENGTH).T))[1][:, ::-1]
        descriptors.append(whole.replace(projection=jnp.asarray(axes[:, :components])))
    return descriptors


def solve_stages(model: Model, sampler: Sampler, settings: Solving) -> Model:
    """Replace each stage's two maps by their least-squares values.

    Every map gets fresh samples, run through the stages before it, so nothing is stored per face.
    The solve is for the change to the present map, which is zero in a new model.
    """
    steps = (
        ("visibility_map", _visibility_rows, settings.visibility_starts, settings.visibility_ridge),
        ("landmark_map", _landmark_rows, settings.starts, settings.ridge),
    )
    for number in range(len(model.stages)):
        for step, (name, rows, starts, ridge) in enumerate(steps):
            stage = model.stages[number]
            block = functools.partial(_block, model, number, rows, sampler, settings, starts, step)
            moments = _moments(block, starts * sampler.face_count, f"stage {number + 1} {name}")
            stage = stage.replace(
                **{name: getattr(stage, name) + solve(moments, ridge, settings.least_spread)}
            )
            model = model.replace(
                stages=(*model.stages[:number], stage, *model.stages[number + 1 :])
            )
    return model


def _moments(
    block: Callable[[int, int], tuple[np.ndarray, ...]], total: int, title: str
) -> Moments:
    """The moments of `total` samples, of which each process makes its share."""
    inputs, targets, *_ = block(0, CHUNK)
    moments, firsts = no_samples(inputs, targets.shape[1:]), own_share(range(0, total, BLOCK))
    blocks = map_in_order(lambda first: block(first, min(first + BLOCK, total)), firsts)
    for rows in Progress(blocks, title, len(firsts)):
        moments = add_samples(moments, *rows)
    gaps = np.unique(np.concatenate(gathered(np.array(list(moments.missing), int)))).tolist()
    missing = {point: moments.missing.get(point, np.zeros((), np.float32)) for point in gaps}
    parts = gathered((moments.gram, moments.cross, missing))
    return Moments(moments.centre, *jax.tree.map(lambda *each: jnp.asarray(sum(each)), *parts))


def _block(
    model: Model,
    number: int,
    rows: Callable,
    sampler: Sampler,
    settings: Solving,
    starts: int,
    step: int,
    first: int,
    end: int,
) -> tuple[np.ndarray, ...]:
    """Inputs, targets, masks and weights of some samples of one stage's regression."""
    chunks = []
    for position in range(first, end, CHUNK):
        rng = np.random.default_rng([settings.seed, number, step, position])
        batch = sampler.batch_in_order(rng, position, CHUNK, starts)
        noise = settings.start_noise * rng.normal(size=(CHUNK, len(model.shape_model.spread)))
        state = (
            _random_starts(model, batch.box, noise)
            if settings.start_noise
            else _starts(model, batch.box)
        )
        for stage in model.stages[:number]:
            features = _describe(stage, batch.crop, state)
            state = _advance(model.shape_model, _maps_of(stage), features, state)
        features = _describe(model.stages[number], batch.crop, state)
        chunks.append(rows(_maps_of(model.stages[number]), features, state, batch))
    return tuple(map(np.concatenate, zip(*chunks, strict=True)))


def _maps_of(stage: Stage) -> Stage:
    """Without their descriptors, stages look alike to `jit` and share compiled code."""
    return stage.replace(descriptor=None)


def _over_samples(shared: int, each: int) -> Callable:
    """Map a function of one sample over a chunk, on as many local devices as divide it."""

    def decorate(function: Callable) -> Callable:
        mapped = jax.vmap(function, (None,) * shared + (0,) * each)

        def run(*arguments: Any) -> Any:
            devices = jax.local_devices()
            count = max(n for n in range(1, len(devices) + 1) if CHUNK % n == 0)
            return over_devices(mapped, shared, tuple(devices[:count]))(*arguments)

        return run

    return decorate


_starts = _over_samples(1, 1)(cascade.init_state)
_describe = _over_samples(1, 2)(cascade.describe)


@_over_samples(1, 2)
def _random_starts(model: Model, box: Array, noise: Array) -> State:
    """A deformed mean shape in the box, with its pose and shape fitted."""
    state = cascade.init_state(model, box)
    change = jnp.tensordot(
        noise, model.shape_model.basis * model.shape_model.spread[:, None, None], 1
    )
    landmarks = state.landmarks + state.fit.scale * change[:, :2] * jnp.array(Y_UP)
    return state.replace(
        landmarks=landmarks, fit=fit_pose_shape(model.shape_model, landmarks, init=state.fit)
    )


@_over_samples(2, 2)
def _advance(shape_model: ShapeModel, stage: Stage, features: Features, state: State) -> State:
    return cascade.update(shape_model, stage, features, state)


@_over_samples(1, 3)
def _visibility_rows(
    stage: Stage, features: Features, state: State, sample: Batch
) -> tuple[Array, ...]:
    inputs = cascade.visibility_inputs(stage, features, state)
    if stage.log_odds:
        # The cross-entropy's curvature is at most 1/4, so this step cannot make it worse.
        now = cascade.update_visibility(stage, features, state).visibility
        # Where there is no label, the learned answer stands.
        target = 4 * jnp.where(sample.visibility_known, sample.visible - now, 0)
        return inputs, target[:, None], jnp.ones_like(sample.has_position), jnp.ones(())
    target = (
        sample.visible
        - state.visibility
        - jnp.matmul(inputs, stage.visibility_map, precision="highest")
    )
    # Without visibility labels, a placed point that nothing was pasted on is most likely visible.
    weight = jnp.where(sample.visibility_known.all(), 1.0, 0.3)
    return inputs, target[:, None], sample.visibility_known | sample.has_position, weight


@_over_samples(1, 3)
def _landmark_rows(
    stage: Stage, features: Features, state: State, sample: Batch
) -> tuple[Array, ...]:
    state = cascade.update_visibility(stage, features, state)
    left = sample.points - cascade.update_landmarks(stage, features, state).landmarks
    target = features.frame.vectors_from_pixels(left) / UPDATE_UNIT
    error = jnp.mean(jnp.linalg.norm(target, axis=-1), where=sample.has_position)
    # Weighting a face by 1 / error aims at the mean distance, and keeps lost faces from ruling.
    return (
        cascade.landmark_inputs(stage, features, state),
        target,
        sample.has_position,
        1 / (error + 0.5),
    )
