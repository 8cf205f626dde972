"""Learning a cascade's descriptors with optax, through all its stages at once."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float

from jfacecascade.cascade.stages import Model, Stage, init_state, run_stage
from jfacecascade.descriptors.features import State
from jfacecascade.evaluation.evaluate import Evaluation
from jfacecascade.faces import Faces
from jfacecascade.geometry.layouts import Layout
from jfacecascade.pytree import Struct
from jfacecascade.training.batches import Batch, Sampler
from jfacecascade.training.descent import Schedule, descend, optimiser_for

FAILED_FIT = 0.09  # the mean error, in box sides, that the score should flag
TEACHER_SHARE = 0.5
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


def _surprise(truth: Array, probability: Array) -> Array:
    probability = jnp.clip(probability, 1e-6, 1 - 1e-6)
    return -truth * jnp.log(probability) - (1 - truth) * jnp.log1p(-probability)


def _distances(points: Float[Array, "D 2"], truth: Float[Array, "D 2"]) -> Float[Array, "D"]:
    return jnp.sqrt(jnp.sum((points - truth) ** 2, -1) + 0.01)


def sample_loss(
    model: Model, to_source: Array, correction: Array, sample: Batch, taught: State | None = None
) -> tuple[Float[Array, ""], State]:
    """Point distance and visibility cross-entropy after every stage, plus the assessment's losses.

    A teacher's answer, `taught`, takes the place of the labels in part. The model's own is given too.
    """
    state, total = init_state(model, sample.box), jnp.zeros(())
    placed = sample.has_position / jnp.maximum(sample.has_position.sum(), 1)
    for number in range(len(model.stages)):
        state, _, assessment = run_stage(model, number, sample.crop, state)
        points = to_source @ state.landmarks + correction @ (
            state.landmarks - state.landmarks.mean(0)
        )
        distances = _distances(points, sample.points)
        error = jnp.sum(placed * distances) / sample.side
        visibility = to_source @ state.visibility
        # Where occlusion is not labelled, a point counts as visible only as far as the model agrees.
        assumed = 0.3 * sample.has_position * lax.stop_gradient(visibility) ** 2
        known = jnp.where(sample.visibility_known, 1, assumed)
        own = 50 * error + 1.5 * jnp.mean(known * _surprise(sample.visible, visibility))
        if taught is not None:
            apart = 50 * _distances(state.landmarks, taught.landmarks) / sample.side
            apart += 1.5 * _surprise(taught.visibility, state.visibility)
            own += TEACHER_SHARE * (sample.has_position.any() * apart.mean() - own)
        total += (1.0 if number + 1 == len(model.stages) else 0.5) * own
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
    good = sample.is_face * jax.nn.sigmoid((FAILED_FIT - error) / 0.012)
    score = optax.sigmoid_binary_cross_entropy(assessment.score, good)
    return total + 0.3 * (spread + jnp.mean(hidden * cause) + 2 * score), lax.stop_gradient(state)


def _unchanged(model: Model, maps: Array) -> Learning:
    """The output maps are learned as changes to the model's, so weight decay pulls toward those."""
    assert model.assessment_map is not None
    stages = tuple(
        stage.replace(landmark_map=0 * stage.landmark_map, visibility_map=0 * stage.visibility_map)
        for stage in model.stages
    )
    return Learning(stages, 0 * model.assessment_map, 0 * maps)


def train_together(
    models: Sequence[Model],
    samplers: Sequence[Sampler],
    schedule: Schedule,
    resume_from: Path | None = None,
    report: Callable[[int, list[Model]], None] | None = None,
    places: Float[np.ndarray, "S P D"] | None = None,
    go_on_from: Path | None = None,
) -> list[Model]:
    """Train learned models on the same samples. The first teaches the others as it learns.

    Args:
        samplers: of the same faces. They follow each other for equal shares of the steps.
        report: is shown the models at every save.
        places: better weighted sums for the sources' points than their layouts have.
    """
    layout, sampler = models[0].layout, samplers[0]
    maps = jnp.asarray(layout_maps(layout, sampler))
    kinds = [(source.labels.layout, source.convention) for source in sampler.sources]
    first_alike = np.array([kinds.index(kind) for kind in kinds])
    foreign = np.array([kind != (layout, "") for kind in kinds])

    def loss(weights: list[Learning], batch: Batch) -> Float[Array, ""]:
        total, taught, known = jnp.zeros(()), None, 0 if places is None else places - maps
        for model, own in zip(models, weights, strict=True):
            corrections = (known + 0.02 * own.corrections[first_alike]) * foreign[:, None, None]
            each = jax.vmap(functools.partial(sample_loss, _with_weights(model, own)))
            losses, answers = each(maps[batch.source], corrections[batch.source], batch, taught)
            total, taught = total + losses.mean(), taught or answers
        return total

    def trained(weights: list[Learning]) -> list[Model]:
        return list(map(_with_weights, models, weights))

    def describe() -> dict[str, Any]:
        later = [(own.settings, [source.share for source in own.sources]) for own in samplers[1:]]
        origins = [model.provenance for model in models], layout
        return sampler.describe() | {"later samples": later, "origins": origins}

    optimiser = optimiser_for(
        schedule, lambda path: any(n in path for n in HIDDEN_MATRICES) and "bias" not in path
    )
    if schedule.workers:
        sampler.read_all()
    weights = descend(
        loss,
        [_unchanged(model, maps) for model in models],
        [own.random_batch for own in samplers],
        optimiser,
        schedule,
        resume_from,
        (lambda step, weights: report(step, trained(weights))) if report else None,
        describe=describe,
        go_on_from=go_on_from,
    )
    return trained(weights)


def train_descriptors(
    model: Model,
    sampler: Sampler,
    schedule: Schedule,
    resume_from: Path | None = None,
    report: Callable[[int, Model], None] | None = None,
    places: Float[np.ndarray, "S P D"] | None = None,
    go_on_from: Path | None = None,
) -> Model:
    """Train or fine-tune one learned model, as `train_together` does."""
    each = (lambda step, models: report(step, *models)) if report else None
    return train_together([model], [sampler], schedule, resume_from, each, places, go_on_from)[0]


def train_score(model: Model, sampler: Sampler, schedule: Schedule) -> Model:
    """Fit the score to other samples, such as a new detector's false faces, and change nothing else."""
    assert model.assessment_map is not None
    start, maps = jnp.asarray(model.assessment_map), jnp.asarray(layout_maps(model.layout, sampler))

    def changed(change: Float[Array, "_"]) -> Model:
        return model.replace(assessment_map=start.at[:, -1].add(change))

    def loss(change: Float[Array, "_"], batch: Batch) -> Float[Array, ""]:
        each = functools.partial(sample_loss, changed(change))
        return jax.vmap(each)(maps[batch.source], 0 * maps[batch.source], batch)[0].mean()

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
