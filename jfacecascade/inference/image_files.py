"""Listing the image files that paths and labels stand for."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jfacecascade.errors import InputError
from jfacecascade.inference.checks import usable_boxes
from jfacecascade.io.images import files_in
from jfacecascade.io.labels.coco import read_coco
from jfacecascade.io.labels.table import Labels


@dataclasses.dataclass(frozen=True, slots=True)
class ImageFile:
    """An image file to work on."""

    path: Path
    boxes: Float[np.ndarray, "K 4"] | None = None  # none: detect
    image_id: Any = None  # in its COCO file
    category_id: Any = 1
    first_face: int = 0  # the number, within the image, of the first box's face
    rows: Sequence[int] = ()  # of the boxes, in their `Labels`


Listing = tuple[list[ImageFile], list[InputError]]


def image_files_of(labels: Labels) -> Listing:
    """The labels' faces in order. Neighbours in one image share a photo, which is decoded once."""
    usable, seen = usable_boxes(labels.boxes), collections.Counter[Path]()
    keys = list(zip(labels.paths, usable, labels.image_ids, labels.category_ids, strict=True))
    photos, problems = [], []
    for (path, good, *ids), run in itertools.groupby(range(len(labels)), keys.__getitem__):
        rows = list(run)
        if good:
            photos.append(ImageFile(path, labels.boxes[rows], ids[0], ids[1], seen[path], rows))
        else:
            problems.append(
                InputError(
                    f"{labels.source}: the box of a face in {path.name} is missing, empty or NaN"
                )
            )
        seen[path] += len(rows)
    return photos, problems


def _photos_of(path: Path) -> Listing:
    if path.is_dir():
        paths, problems = files_in(path)
        return list(map(ImageFile, paths)), problems
    if path.suffix.lower() != ".json":
        return [ImageFile(path)], []
    try:
        labels = read_coco(path)
    except InputError as error:
        return [], [error]
    photos, problems = image_files_of(labels)
    return photos, [*labels.problems, *problems]


def find_image_files(inputs: Iterable[Path]) -> Listing:
    """What the inputs stand for: images, the images below folders, or COCO files' faces."""
    photos, problems = [], []
    for path in inputs:
        own, wrong = _photos_of(path)
        photos += own
        problems += (
            wrong if own or wrong else [InputError(f"{path}: holds no images or annotations")]
        )
    return photos, problems
