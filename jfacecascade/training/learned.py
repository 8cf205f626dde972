"""Learning a cascade's descriptors with optax, through all its stages at once."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float

from jfacecascade.cascade.stages import Model, Stage, init_state, run_stage
from jfacecascade.evaluation.evaluate import Evaluation
from jfacecascade.faces import Faces
from jfacecascade.geometry.layouts import Layout
from jfacecascade.pytree import Struct
from jfacecascade.training.batches import Batch, Sampler
from jfacecascade.training.descent import Schedule, descend, optimiser_for

FAILED_FIT = 0.1  # the mean error, in box sides, that the score should flag
HIDDEN_MATRICES = (".embed[", ".narrow", ".widen", ".mix", ".gather")


class Learning(Struct):
    """The weights that optax changes."""

    stages: tuple[Stage, ...]
    assessment_map: Float[Array, "_ 2*D+1"]
    # Per layout and convention, a correction to the linear map from the model's points to those.
    corrections: Float[Array, "S P D"]


def layout_maps(layout: Layout, sampler: Sampler) -> Float[np.ndarray, "S P D"]:
    """Per source, its points as weighted sums of the model's. Another layout needs a 68-point model."""
    maps = np.zeros((len(sampler.sources), sampler.point_count, len(layout)), np.float32)
    for rows, source in zip(maps, sampler.sources, strict=True):
        theirs = source.labels.layout
        assert theirs is not None
        rows[: len(theirs)] = np.eye(len(layout)) if theirs == layout else theirs.place_matrix()
    return maps


def _with_weights(model: Model, weights: Learning) -> Model:
    """The model that the weights stand for. Small multipliers slow the wide output maps' learning."""
    assert model.assessment_map is not None
    stages = tuple(
        stage.replace(
            landmark_map=start.landmark_map
            + stage.landmark_map * (2.0 if stage.descriptor.whole_face else 0.1),
            visibility_map=start.visibility_map + stage.visibility_map * 0.1,
        )
        for start, stage in zip(model.stages, weights.stages, strict=True)
    )
    return model.replace(
        stages=stages, assessment_map=model.assessment_map + weights.assessment_map * 0.1
    )


def sample_loss(
    model: Model, to_source: Array, correction: Array, sample: Batch
) -> Float[Array, ""]:
    """Point distance and visibility cross-entropy after every stage, plus the assessment's losses."""
    state, total = init_state(model, sample.box), jnp.zeros(())
    placed = sample.has_position / jnp.maximum(sample.has_position.sum(), 1)
    for number in range(len(model.stages)):
        state, _, assessment = run_stage(model, number, sample.crop, state)
        points = to_source @ state.landmarks + correction @ (
            state.landmarks - state.landmarks.mean(0)
        )
        distances = jnp.sqrt(jnp.sum((points - sample.points) ** 2, -1) + 0.01)
        error = jnp.sum(placed * distances) / sample.side
        visibility = jnp.clip(to_source @ state.visibility, 1e-6, 1 - 1e-6)
        # Where occlusion is not labelled, a point counts as visible only as far as the model agrees.
        assumed = 0.3 * sample.has_position * lax.stop_gradient(visibility) ** 2
        surprise = -sample.visible * jnp.log(visibility) - (1 - sample.visible) * jnp.log1p(
            -visibility
        )
        occlusion = jnp.mean(jnp.where(sample.visibility_known, 1, assumed) * surprise)
        total += (1.0 if number + 1 == len(model.stages) else 0.5) * (50 * error + 1.5 * occlusion)
        # Later stages teach earlier ones through the context and the visibility. Each corrects
        # the positions it is given, so through those it has next to nothing to say.
        state = lax.stop_gradient(state).replace(
            context=state.context, memory=state.memory, visibility=state.visibility
        )

    assert assessment is not None
    distances, error = lax.stop_gradient((distances, error))
    log_error = to_source @ assessment.log_error
    spread = jnp.sum(placed * (jnp.minimum(distances * jnp.exp(-log_error), 20) + log_error))
    hidden = sample.visibility_known * (1 - sample.visible)
    cause = optax.sigmoid_binary_cross_entropy(
        to_source @ assessment.self_occlusion, sample.self_occluded
    )
    good = sample.is_face * jax.nn.sigmoid((FAILED_FIT - error) / 0.01)
    return total + 0.3 * (
        spread
        + jnp.mean(hidden * cause)
        + 2 * optax.sigmoid_binary_cross_entropy(assessment.score, good)
    )


def train_descriptors(
    model: Model,
    sampler: Sampler,
    schedule: Schedule,
    resume_from: Path | None = None,
    report: Callable[[int, Model], None] | None = None,
    places: Float[np.ndarray, "S P D"] | None = None,
    go_on_from: Path | None = None,
) -> Model:
    """Train or fine-tune a learned model. `report` is shown the model at every save.

    `places` are better weighted sums for the sources' points than their layouts have.
    """
    assert model.assessment_map is not None
    maps = jnp.asarray(layout_maps(model.layout, sampler))
    kinds = [(source.labels.layout, source.convention) for source in sampler.sources]
    first_alike = np.array([kinds.index(kind) for kind in kinds])
    foreign = np.array([kind != (model.layout, "") for kind in kinds])

    def loss(weights: Learning, batch: Batch) -> Float[Array, ""]:
        known = 0 if places is None else places - maps
        corrections = (known + 0.02 * weights.corrections[first_alike]) * foreign[:, None, None]
        each = functools.partial(sample_loss, _with_weights(model, weights))
        return jax.vmap(each)(maps[batch.source], corrections[batch.source], batch).mean()

    # The output maps are learned as changes to the model's, so weight decay pulls toward those.
    stages = tuple(
        stage.replace(landmark_map=0 * stage.landmark_map, visibility_map=0 * stage.visibility_map)
        for stage in model.stages
    )
    optimiser = optimiser_for(
        schedule, lambda path: any(n in path for n in HIDDEN_MATRICES) and "bias" not in path
    )
    if schedule.workers:
        sampler.read_all()
    weights = descend(
        loss,
        Learning(stages, 0 * model.assessment_map, 0 * maps),
        sampler.random_batch,
        optimiser,
        schedule,
        resume_from,
        (lambda step, weights: report(step, _with_weights(model, weights))) if report else None,
        describe=lambda: sampler.describe() | {"origins": (model.provenance, model.layout)},
        go_on_from=go_on_from,
    )
    return _with_weights(model, weights)


def train_score(model: Model, sampler: Sampler, schedule: Schedule) -> Model:
    """Fit the score to other samples, such as a new detector's false faces, and change nothing else."""
    assert model.assessment_map is not None
    start, maps = jnp.asarray(model.assessment_map), jnp.asarray(layout_maps(model.layout, sampler))

    def changed(change: Float[Array, "_"]) -> Model:
        return model.replace(assessment_map=start.at[:, -1].add(change))

    def loss(change: Float[Array, "_"], batch: Batch) -> Float[Array, ""]:
        each = functools.partial(sample_loss, changed(change))
        return jax.vmap(each)(maps[batch.source], 0 * maps[batch.source], batch).mean()

    nothing, optimiser = jnp.zeros(len(start)), optax.adam(schedule.rate)  # type: ignore[arg-type]
    return changed(descend(loss, nothing, sampler.random_batch, optimiser, schedule))


def calibrate_error(model: Model, held_out: Sequence[Evaluation]) -> Model:
    """Scale the expected error so that its mean is the true one on faces that training never saw."""
    assert model.assessment_map is not None
    ratios = []
    for result in held_out:
        actual = np.linalg.norm(result.faces.landmarks - result.labels.points, axis=-1)
        ratios.append(
            np.nansum(actual)
            / np.asarray(cast(Faces, result.faces).error)[np.isfinite(actual)].sum()
        )
    shifted = model.assessment_map.at[-1, : len(model.layout)].add(np.log(ratios).mean())
    return model.replace(assessment_map=shifted)
