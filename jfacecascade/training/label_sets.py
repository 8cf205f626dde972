"""Users' label files as faces to train on, and faces to validate on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jfacecascade.cascade.stages import Model
from jfacecascade.errors import InputError
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.geometry.layouts import Layout
from jfacecascade.io.labels.reader import read_labels
from jfacecascade.io.labels.table import Labels, concatenate, image_numbers
from jfacecascade.training.batches import Source
from jfacecascade.training.transfer import infer_layout

# A point that some faces lack needs a system of its own, so those systems are kept smaller.
MOST_POINTS, MOST_POINTS_WITH_GAPS = 200, 110
LabelFile = str | Path | Labels


class LabelSets(NamedTuple):
    source: Source  # whose outlines are the guide's landmarks
    validation: Labels  # may be empty
    names: tuple[str, ...]  # of the training files, with their sizes
    problems: tuple[InputError, ...]


def _held_out(faces: Labels, seed: int) -> Bool[np.ndarray, "N"]:
    """A tenth of the images, so that no photo is on both sides."""
    image_of = image_numbers(faces.paths)
    images = image_of.max() + 1
    count = min(images // 10, 1000) if images >= 20 else 0
    return np.random.default_rng(seed).permutation(images)[image_of] < count


def _layout_of(faces: Labels, guide_points: Float[np.ndarray, "N 68 2"]) -> Layout:
    """The layout that the number of points suggests, if they really lie in that order."""
    if faces.layout:
        size = np.ptp(guide_points, axis=1).max(1, keepdims=True)
        misses = np.linalg.norm(faces.layout.place_matrix() @ guide_points - faces.points, axis=-1)
        if np.nanmedian(misses / size, 0).max() < 0.12:
            return faces.layout
    return infer_layout(guide_points, faces.points)


def _with_points(tables: Sequence[Labels]) -> Labels:
    faces = concatenate(tables)
    faces = faces[faces.flags.any(1)]
    if not len(faces):
        raise InputError(f"{faces.source}: has no keypoints to train on")
    if faces.flags.shape[1] > (most := MOST_POINTS if faces.flags.all() else MOST_POINTS_WITH_GAPS):
        raise InputError(f"{faces.source}: has more than {most} points per face")
    return faces


def label_sets(
    guide: Model, labels: LabelFile | Sequence[LabelFile], validation: LabelFile | None, seed: int
) -> LabelSets:
    def read(file: LabelFile) -> Labels:
        return file if isinstance(file, Labels) else read_labels(file)

    tables = list(map(read, [labels] if isinstance(labels, str | Path | Labels) else labels))
    faces, other = _with_points(tables), None if validation is None else read(validation)
    if other is not None:
        concatenate([faces, _with_points([other])])  # which refuses other points, or another order
    faces, found = predict_for_labels(guide, faces)
    held, problems = _held_out(faces, seed) & (other is None), faces.problems
    own, outlines = faces[~held], np.asarray(found.landmarks)[~held]
    if not (placed := own.flags.any(0)).all():
        raise InputError(
            f"{faces.source}: point {placed.argmin()} has a position in no training face"
        )
    if other is not None:
        other = predict_for_labels(guide, other)[0]
        problems += other.problems
    return LabelSets(
        Source(own.replace(layout=_layout_of(own, outlines)), outlines=outlines),
        faces[held] if other is None else other,
        tuple(f"{table.source.name} ({len(table)} faces)" for table in tables),
        problems,
    )
