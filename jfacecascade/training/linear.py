"""Solving a cascade's linear maps by least squares, stage after stage (eq. 4 and 7)."""

import dataclasses
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from tqdm import tqdm

from jfacecascade.geometry.layouts import Layout
from jfacecascade.methods import cascade
from jfacecascade.methods.cascade import UPDATE_UNIT, Model, Stage, zero_maps
from jfacecascade.parts.features import Features, State
from jfacecascade.parts.regression import add_samples, solve
from jfacecascade.parts.shape_fit import Y_UP, fit_pose_shape, frontal_fit, project
from jfacecascade.parts.shape_model import ShapeModel
from jfacecascade.parts.sift import SIFT_LENGTH, SiftDescriptor
from jfacecascade.training.batches import Batch, Sampler
from jfacecascade.workflows.parallel import map_in_order

CHUNK, BLOCK = 32, 1024  # samples per compiled call, and per addition to the moments
SIFT_CELLS = (0.075, 0.05, 0.04, 0.033)  # per stage, in face units


@dataclasses.dataclass(frozen=True)
class Solving:
    starts: int = 16  # random samples of each face for a landmark map
    visibility_starts: int = 8
    ridge: float = 0.1  # pulls toward the maps that the model already has
    visibility_ridge: float = 0.3
    start_noise: float = 0.0  # deforms the starting shapes by this many standard deviations
    seed: int = 0


def init_sift_model(
    layout: Layout,
    shape_model: ShapeModel,
    mean_shape: Float[np.ndarray, "D 2"],
    sampler: Sampler,
    components: int = 64,
    use_visibility: bool = True,
    use_fit: bool = True,
) -> Model:
    """Four stages whose maps are zero, and whose SIFT is reduced to its principal components."""
    count = len(layout)
    # Starting from the 3D mean's own projection makes the start truly frontal and undeformed.
    start = project(frontal_fit(shape_model, jnp.asarray(mean_shape)))
    maps = [jnp.asarray(zeros) for zeros in zero_maps(count * (components + 2), shape_model)]
    model = Model((), shape_model, start, None, layout)
    batch = sampler.random_batch(np.random.default_rng(0), 4 * CHUNK)
    states = jax.jit(jax.vmap(cascade.init_state, (None, 0)))(model, batch.box)
    for cell in SIFT_CELLS:
        whole = SiftDescriptor(jnp.eye(SIFT_LENGTH), cell, upright=use_fit)
        seen = np.asarray(jax.jit(jax.vmap(whole))(batch.crop, states).local).reshape(
            -1, SIFT_LENGTH
        )
        axes = np.linalg.eigh(np.cov(seen.T))[1][:, ::-1][:, :components]
        stage = Stage(
            whole.replace(projection=jnp.asarray(axes)),
            maps[0],
            maps[1],
            False,
            use_visibility,
            use_fit,
        )
        model = model.replace(stages=(*model.stages, stage))
    return model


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
            stage, moments = model.stages[number], None
            blocks = _blocks(model, number, rows, sampler, settings, starts, step)
            total = -(-starts * sampler.face_count // BLOCK)
            for block in tqdm(
                blocks, f"stage {number + 1} {name}", total, leave=False, disable=None
            ):
                moments = add_samples(moments, *block)
            assert moments is not None
            stage = stage.replace(**{name: getattr(stage, name) + solve(moments, ridge)})
            model = model.replace(
                stages=(*model.stages[:number], stage, *model.stages[number + 1 :])
            )
    return model


def _blocks(
    model: Model,
    number: int,
    rows: Callable,
    sampler: Sampler,
    settings: Solving,
    starts: int,
    step: int,
) -> Iterator[tuple[np.ndarray, ...]]:
    """Inputs, targets, masks and weights of one stage's regression, a block at a time."""
    total = -(-starts * sampler.face_count // CHUNK) * CHUNK

    def block(first: int) -> tuple[np.ndarray, ...]:
        chunks = []
        for position in range(first, min(first + BLOCK, total), CHUNK):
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

    return map_in_order(block, range(0, total, BLOCK))


def _maps_of(stage: Stage) -> Stage:
    """Without their descriptors, stages look alike to `jit` and share compiled code."""
    return stage.replace(descriptor=None)


def _over_samples(shared: int, each: int) -> Callable:
    return lambda function: jax.jit(jax.vmap(function, (None,) * shared + (0,) * each))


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
        return inputs, target[:, None], jnp.ones_like(sample.visible), jnp.ones(())
    target = sample.visible - state.visibility - inputs @ stage.visibility_map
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
