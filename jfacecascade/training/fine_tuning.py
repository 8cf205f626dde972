"""Adapting a learned cascade to one set of faces."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from jfacecascade.cascade.stages import Model
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.descent import Schedule
from jfacecascade.training.learned import train_descriptors
from jfacecascade.training.linear import Solving, solve_stages
from jfacecascade.training.occluders import Occluders
from jfacecascade.training.transfer import init_transfer_model, place_points

MILD = Augmentation(occluded_share=0.25, degraded_share=0.15)
TRANSFER_SOLVING = Solving(
    starts=8, visibility_starts=4, ridge=3.0, visibility_ridge=2.0, least_spread=0.1
)
# For maps that optax has learned, which are nearly right.
LAST_SOLVING = Solving(
    starts=1, visibility_starts=1, ridge=20, visibility_ridge=20, least_spread=0.1
)
NO_OCCLUDERS = Occluders()


def fine_tuning(steps: int, seed: int = 0) -> Schedule:
    return Schedule(steps, 64, 2e-4, 0.0, min(20, steps), 1.0, seed=seed)


def sampler_for(model: Model, source: Source, settings: Augmentation) -> Sampler:
    """Samples with the colour and the detail that the model's crops have."""
    side = settings.side * model.cropping.side // 256
    return Sampler([source], dataclasses.replace(settings, side=side), colour=model.cropping.colour)


def guided_by(guide: Model, source: Source) -> Source:
    """The source with the guide's landmarks for its outlines."""
    labels, found = predict_for_labels(guide, source.labels)
    return Source(labels, outlines=found.landmarks)  # type: ignore[arg-type]


def untrained_transfer(guide: Model, source: Source) -> Model:
    """The guide's answer at the places of the source's points, whose outlines are the guide's."""
    layout = source.labels.layout
    assert layout is not None
    return init_transfer_model(
        guide, layout, place_points(layout, source.extents, source.labels.points)
    )


def train_transfer(
    guide: Model,
    source: Source,
    occluders: Occluders = NO_OCCLUDERS,
    solving: Solving = TRANSFER_SOLVING,
) -> Model:
    sampler = sampler_for(guide, source, dataclasses.replace(MILD, occluders=occluders))
    return solve_stages(untrained_transfer(guide, source), sampler, solving)


def fine_tuned(
    model: Model,
    source: Source,
    schedule: Schedule,
    occluders: Occluders = NO_OCCLUDERS,
    resume_from: Path | None = None,
    report: Callable[[int, Model], None] | None = None,
) -> Model:
    """The model after optax steps on the source's faces, through all its stages."""
    layout, places = source.labels.layout, None
    assert layout is not None
    if layout != model.layout:
        places = place_points(layout, source.extents, source.labels.points)[None]
    with_background = dataclasses.replace(source, background_share=0.05)
    sampler = sampler_for(model, with_background, Augmentation(occluders=occluders))
    return train_descriptors(model, sampler, schedule, resume_from, report, places)
