"""`train`: from label files to a checkpoint."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, cast

import jax
import numpy as np

import jfacecascade
from jfacecascade.cascade.stages import Model
from jfacecascade.descriptors.features import Descriptor
from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.evaluation.evaluate import Evaluation, evaluate
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.geometry.layouts import Layout
from jfacecascade.io.checkpoints.store import SHIPPED, check_replaceable, load, save
from jfacecascade.io.labels.reader import read_labels
from jfacecascade.io.labels.table import Labels, concatenate, image_numbers
from jfacecascade.provenance import Provenance
from jfacecascade.runtime.interrupts import ending_on_signals
from jfacecascade.training import multiview
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.descent import Schedule
from jfacecascade.training.learned import calibrate_error, train_descriptors
from jfacecascade.training.linear import SIFT_SOLVING, Solving, solve_stages, train_linear
from jfacecascade.training.occluders import Occluders
from jfacecascade.training.transfer import (
    infer_layout,
    init_transfer_model,
    place_points,
    placed_shape_model,
)

TRANSFER_AUGMENTATION = Augmentation(occluded_share=0.25, degraded_share=0.15)
TRANSFER_SOLVING = Solving(
    starts=8, visibility_starts=4, ridge=3.0, visibility_ridge=2.0, least_spread=0.1
)
FINE_TUNING_BATCH = 64
# A point that some faces lack needs a system of its own, so those systems are kept smaller.
MOST_POINTS, MOST_POINTS_WITH_GAPS = 200, 110


@dataclasses.dataclass(frozen=True)
class Training:
    model: Estimator
    validation: Evaluation | None  # on the images held out; none under 20 images
    problems: Sequence[InputError]  # inputs that were left out


def train_transfer(
    guide: Model,
    source: Source,
    occluders: Occluders = Occluders(),  # noqa: B008
    solving: Solving = TRANSFER_SOLVING,
) -> Model:
    """A model on top of `guide`, whose landmarks on the faces are the source's outlines."""
    layout = source.labels.layout
    assert layout is not None
    model = init_transfer_model(
        guide, layout, place_points(layout, source.extents, source.labels.points)
    )
    settings = dataclasses.replace(TRANSFER_AUGMENTATION, occluders=occluders)
    return solve_stages(model, Sampler([source], settings, colour=guide.cropping.colour), solving)


def fine_tuned(
    guide: Model,
    source: Source,
    steps: int,
    seed: int,
    occluders: Occluders = Occluders(),  # noqa: B008
) -> Model:
    """The guide after optax steps on the source's faces, through all its stages."""
    layout = source.labels.layout
    assert layout is not None
    sampler = Sampler(
        [dataclasses.replace(source, background_share=0.05)],
        Augmentation(occluders=occluders),
        colour=guide.cropping.colour,
    )
    schedule = Schedule(steps, FINE_TUNING_BATCH, 2e-4, 0.0, min(20, steps), 1.0, seed=seed)
    places = place_points(layout, source.extents, source.labels.points)
    return train_descriptors(guide, sampler, schedule, places=places[None])


def _held_out(faces: Labels, seed: int) -> np.ndarray:
    """A tenth of the images, so that no photo is on both sides."""
    image_of = image_numbers(faces.paths)
    images = image_of.max() + 1
    count = min(images // 10, 1000) if images >= 20 else 0
    return np.random.default_rng(seed).permutation(images)[image_of] < count


def _layout_of(faces: Labels, guide_points: np.ndarray) -> Layout:
    """The layout that the number of points suggests, if they really lie in that order."""
    if faces.layout:
        size = np.ptp(guide_points, axis=1).max(1, keepdims=True)
        misses = np.linalg.norm(faces.layout.place_matrix() @ guide_points - faces.points, axis=-1)
        if np.nanmedian(misses / size, 0).max() < 0.12:
            return faces.layout
    return infer_layout(guide_points, faces.points)


@ending_on_signals()
def train(
    labels: str | Path | Labels | Sequence[str | Path | Labels],
    out: str | Path | None = None,
    *,
    descriptor: Literal["learned", "sift", "lbp"] | Sequence[Descriptor] = "learned",
    starts: int | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> Training:
    """Train a model for the points of some label files, holding a tenth of the images out.

    Args:
        out: where to save the checkpoint.
        descriptor: "learned" builds on the `default` model; "sift" is Wu, Gou and Ji's method,
            and "lbp" the multi-view method. A list of your own descriptors makes a stage of each.
        starts: random starts per face; by default 8, or 32 with SIFT.
        steps: of optax. With "learned" they first fine-tune the descriptors (by default none).
    """
    own_stages = () if isinstance(descriptor, str) else tuple(descriptor)
    linear = descriptor == "sift" or bool(own_stages)
    if not linear and descriptor not in ("learned", "lbp"):
        raise InputError('the descriptor must be "learned", "sift", "lbp" or a list of your own')
    if any(count is not None and count < 1 for count in (starts, steps)) or seed < 0:
        raise InputError("starts and steps must be at least 1, and the seed at least 0")
    if (steps and linear) or (starts and descriptor == "lbp"):
        raise InputError('steps are for "learned" and "lbp" alone, and "lbp" takes no starts')
    if out is not None:
        check_replaceable(Path(out))
    files = [labels] if isinstance(labels, str | Path | Labels) else labels
    tables = [file if isinstance(file, Labels) else read_labels(file) for file in files]
    faces = concatenate(tables)
    faces = faces[faces.flags.any(1)]
    if not len(faces):
        raise InputError(f"{faces.source}: has no keypoints to train on")
    if faces.flags.shape[1] > (most := MOST_POINTS if faces.flags.all() else MOST_POINTS_WITH_GAPS):
        raise InputError(f"{faces.source}: has more than {most} points per face")

    guide = load(SHIPPED / "default")
    faces, found = predict_for_labels(guide, faces)
    held = _held_out(faces, seed)
    own, outlines = faces[~held], np.asarray(found.landmarks)[~held]
    if not (placed := own.flags.any(0)).all():
        raise InputError(
            f"{faces.source}: point {placed.argmin()} has a position in no training face"
        )
    layout = _layout_of(own, outlines)
    source = Source(own.replace(layout=layout), outlines=outlines)

    solving = SIFT_SOLVING if linear else TRANSFER_SOLVING
    solving = dataclasses.replace(solving, starts=starts or solving.starts, seed=seed)
    per_stage = len(own) * (solving.starts + solving.visibility_starts)
    model: Estimator
    if descriptor == "learned":
        if steps:
            guide = fine_tuned(guide, source, steps, seed)
            source = Source(
                source.labels, outlines=np.asarray(predict_for_labels(guide, own)[1].landmarks)
            )
        model = train_transfer(guide, source, solving=solving)
        samples = (steps or 0) * FINE_TUNING_BATCH + per_stage
    else:
        places = place_points(layout, outlines, own.points)
        shape_model = placed_shape_model(guide.shape_model, places, layout.place_matrix())
        if linear:
            model = train_linear(source, shape_model, solving=solving, descriptors=own_stages)
            samples = len(model.stages) * per_stage
        else:
            sampler = Sampler([source], multiview.AUGMENTATION)
            model = multiview.train_multiview(sampler, shape_model, steps or multiview.STEPS, seed)
            samples = 2 * (steps or multiview.STEPS) * multiview.BATCH_SIZE
    recipe = f"train, descriptor={'custom' if own_stages else descriptor}, starts={starts}, steps={steps}"
    data = tuple(f"{table.source.name} ({len(table)} faces)" for table in tables)
    record = Provenance(recipe, f"jfacecascade {jfacecascade.__version__}", data, seed, samples)
    # Every kind takes its 3D model and its boxes from the guide, and so its terms.
    model = model.replace(provenance=record.inheriting(guide.provenance), detector=guide.detector)
    validation = evaluate(model, faces[held]) if held.any() else None
    if validation and descriptor == "learned":
        model = calibrate_error(cast(Model, model), [validation])
    if out is not None and jax.process_index() == 0:
        save(model, out)
    return Training(model, validation, faces.problems)
