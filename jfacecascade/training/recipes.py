"""`train`: from label files to a checkpoint."""

import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from jfacecascade.errors import InputError
from jfacecascade.files.checkpoints import check_replaceable, load, save
from jfacecascade.files.coco import read_coco
from jfacecascade.files.labels import Labels, concatenate
from jfacecascade.methods.cascade import Model
from jfacecascade.parts.shape_model import ShapeModel
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source, mean_shape
from jfacecascade.training.descent import Schedule
from jfacecascade.training.learned import train_descriptors
from jfacecascade.training.linear import Solving, init_sift_model, solve_stages
from jfacecascade.training.new_layout import (
    infer_layout,
    init_guided_model,
    place_points,
    placed_shape_model,
)
from jfacecascade.training.occluders import Occluders
from jfacecascade.workflows.evaluation import Evaluation, evaluate, predict_labelled

# Linear stages cannot absorb the variety that learned ones can.
SIFT_AUGMENTATION = Augmentation(
    roll=6,
    wide_roll_share=0,
    stretch=0.04,
    box_styles=((0.0, 0.85), (-0.14, 1.04)),
    box_shift=0.02,
    box_scale=0.045,
    occluded_share=0.4,
    degraded_share=0.1,
    cut_share=0.03,
)
SIFT_SOLVING = Solving(
    starts=20, visibility_starts=8, ridge=0.3, visibility_ridge=0.2, start_noise=0.3
)
GUIDED_AUGMENTATION = Augmentation(occluded_share=0.25, degraded_share=0.15)
GUIDED_SOLVING = Solving(starts=8, visibility_starts=4, ridge=0.5, visibility_ridge=2.0)
MOST_POINTS = 200
# A point that some faces lack needs a system of its own, so those systems are kept smaller.
SIFT_INPUTS, SIFT_INPUTS_WITH_GAPS = 2000, 850


@dataclasses.dataclass(frozen=True)
class Training:
    model: Model
    validation: Evaluation | None  # on the images held out; none under 20 images
    problems: Sequence[InputError]  # inputs that were left out


def train_sift(
    source: Source,
    shape_model: ShapeModel,
    occluders: Occluders = Occluders(),  # noqa: B008
    augmentation: Augmentation = SIFT_AUGMENTATION,
    solving: Solving = SIFT_SOLVING,
    **ablation: bool,
) -> Model:
    """The paper's method: four stages of SIFT and linear maps."""
    labels = source.labels
    assert labels.layout is not None
    sampler = Sampler(
        [source], dataclasses.replace(augmentation, occluders=occluders), cached_faces=10_000
    )
    inputs = SIFT_INPUTS if labels.flags.all() else SIFT_INPUTS_WITH_GAPS
    components = min(inputs // len(labels.layout), 64)
    model = init_sift_model(
        labels.layout, shape_model, mean_shape(source), sampler, components, **ablation
    )
    return solve_stages(model, sampler, solving)


def train_guided(
    guide: Model,
    source: Source,
    occluders: Occluders = Occluders(),  # noqa: B008
    solving: Solving = GUIDED_SOLVING,
    fine_tuning: Schedule | None = None,
    resume_from: Path | None = None,
) -> Model:
    """A model on top of `guide`, whose landmarks on the faces are the source's outlines."""
    layout = source.labels.layout
    assert layout is not None
    model = init_guided_model(
        guide, layout, place_points(layout, source.extents, source.labels.points)
    )
    settings = dataclasses.replace(GUIDED_AUGMENTATION, occluders=occluders)
    if fine_tuning:
        sampler = Sampler(
            [dataclasses.replace(source, background_share=0.04)], Augmentation(occluders=occluders)
        )
        model = train_descriptors(model, sampler, fine_tuning, resume_from)
    return solve_stages(model, Sampler([source], settings), solving)


def train(
    labels: str | Path | Labels | Sequence[str | Path | Labels],
    out: str | Path | None = None,
    *,
    descriptor: Literal["learned", "sift"] = "learned",
    starts: int | None = None,
    fine_tune: int = 0,
    seed: int = 0,
) -> Training:
    """Train a cascade for the points of some COCO keypoint files, holding a tenth of the images out.

    Args:
        out: where to save the checkpoint.
        descriptor: "learned" builds on the `default` model; "sift" is the paper's method.
        starts: random starts per face; by default 8, or 20 with SIFT.
        fine_tune: optax steps on the learned descriptors before the maps are solved. A run that
            is killed continues from a folder beside `out`.
    """
    if (
        descriptor not in ("learned", "sift")
        or fine_tune < 0
        or (fine_tune and descriptor == "sift")
    ):
        raise InputError(
            'the descriptor must be "learned" or "sift", and only "learned" can be fine-tuned'
        )
    if (starts is not None and starts < 1) or seed < 0:
        raise InputError("starts must be at least 1, and the seed at least 0")
    if out is not None:
        check_replaceable(out := Path(out))
    files = [labels] if isinstance(labels, str | Path | Labels) else labels
    faces = concatenate([file if isinstance(file, Labels) else read_coco(file) for file in files])
    if faces.flags.shape[1] > MOST_POINTS:
        raise InputError(f"{faces.source}: has more than {MOST_POINTS} points per face")
    faces = faces[faces.flags.any(1)]
    if not len(faces):
        raise InputError(f"{faces.source}: has no keypoints to train on")
    if not faces.flags.any(0).all():
        raise InputError(
            f"{faces.source}: point {faces.flags.any(0).argmin()} has a position in no face"
        )

    guide = load("default")
    faces, found, problems = predict_labelled(guide, faces)
    outlines = np.asarray(found.landmarks)
    layout = faces.layout or infer_layout(outlines, faces.points)
    faces = faces.replace(layout=layout)
    images, image_of = np.unique(faces.paths.astype(str), return_inverse=True)
    held = np.random.default_rng(seed).permutation(len(images))[image_of] < min(
        len(images) // 10, 1000
    ) * (len(images) >= 20)
    source = Source(faces[~held], outlines=outlines[~held])

    solving = SIFT_SOLVING if descriptor == "sift" else GUIDED_SOLVING
    solving = dataclasses.replace(solving, starts=starts or solving.starts, seed=seed)
    resume_from = (
        out.resolve().with_name(out.resolve().name + ".resume") if out and fine_tune else None
    )
    if descriptor == "sift":
        places = place_points(layout, outlines, faces.points)
        model = train_sift(
            source,
            placed_shape_model(guide.shape_model, places, layout.place_matrix()),
            solving=solving,
        )
    else:
        schedule = (
            Schedule(fine_tune, 64, 2e-4, warm_up=20, save_every=50, seed=seed)
            if fine_tune
            else None
        )
        model = train_guided(
            guide, source, solving=solving, fine_tuning=schedule, resume_from=resume_from
        )
    if out is not None:
        save(model, out)
    if resume_from:
        shutil.rmtree(resume_from)
    return Training(model, evaluate(model, faces[held]) if held.any() else None, problems)
