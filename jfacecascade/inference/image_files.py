"""Listing the image files that paths and labels stand for."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jfacecascade.errors import InputError
from jfacecascade.faces import Faces
from jfacecascade.geometry.boxes import SMALLEST_SIDE
from jfacecascade.inference.checks import usable_boxes
from jfacecascade.io.images import (
    DRAWING_SUFFIX,
    Unlisted,
    files_in,
    has_size,
    is_drawing,
    photo_of_face_file,
    read_image,
)
from jfacecascade.io.labels.coco import read_coco
from jfacecascade.io.labels.table import Labels
from jfacecascade.io.presence import missing_folders, missing_inputs
from jfacecascade.runtime.threads import map_in_order


@dataclasses.dataclass(frozen=True, slots=True)
class ImageFile:
    """An image file to work on."""

    path: Path
    boxes: Float[np.ndarray, "K 4"] | None = None  # none: detect
    image_id: Any = None  # in its COCO file
    category_id: Any = 1
    first_face: int = 0  # the number, within the image, of the first box's face
    rows: Sequence[int] = ()  # of the boxes, in their `Labels`


class Listing(NamedTuple):
    photos: list[ImageFile]
    problems: list[InputError]
    read: list[Path]  # every file that the inputs name, usable or not
    missing: list[Path]  # folders and label files that are not there


def _size_problem(source: Path, path: Path, declared: tuple[int, int]) -> InputError | None:
    try:
        if has_size(path, declared):
            return None
        height, width = read_image(path, grey=True).shape  # the header may not tell all
    except InputError:
        return None  # it is reported when the faces are cut out
    if (width, height) == declared:
        return None
    turned = "; its EXIF orientation is applied first" * ((height, width) == declared)
    return InputError(
        f"{path}: is {width} x {height} pixels, but {source} labels it as {declared[0]} x {declared[1]}{turned}"
    )


def image_files_of(labels: Labels) -> tuple[list[ImageFile], list[InputError]]:
    """The labels' faces in order. Neighbours in one image share a photo, which is decoded once."""
    usable, seen = usable_boxes(labels.boxes), collections.Counter[Path]()
    images = list(zip(labels.paths, map(tuple, labels.image_sizes.tolist()), strict=True))
    declared = [image for image in dict.fromkeys(images) if all(image[1])]
    checked = map_in_order(lambda image: _size_problem(labels.source, *image), declared)
    resized = {image: problem for image, problem in zip(declared, checked, strict=True) if problem}
    keys = list(zip(images, usable, labels.image_ids, labels.category_ids, strict=True))
    photos, problems = [], list(resized.values())
    for ((path, size), good, *ids), run in itertools.groupby(range(len(labels)), keys.__getitem__):
        rows = list(run)
        if (path, size) in resized:
            continue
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


def invalid_faces(photo: ImageFile, faces: Faces) -> list[InputError]:
    """A line for each of a photo's faces that is not `valid`."""
    problems = []
    for row in np.flatnonzero(~np.asarray(faces.valid)):
        box = np.asarray(faces.box[row])
        if box[2:].min() <= SMALLEST_SIDE:
            cause = "is too small for a face; boxes are in pixels, not shares of the image"
        elif np.isfinite(np.asarray(faces.landmarks[row])).all():
            cause = "lies outside the image"
        else:
            cause = "gives no finite answer"
        numbers = " ".join(f"{number:.4g}" for number in box)
        problems.append(
            InputError(f"{photo.path}: face {photo.first_face + row}: its box, {numbers}, {cause}")
        )
    return problems


def _listing_of(path: Path) -> Listing:
    if path.is_dir():
        paths, problems = files_in(path)
        missing = [p.folder for p in problems if isinstance(p, Unlisted) and not p.forbidden]
        return Listing(list(map(ImageFile, paths)), problems, paths, missing)
    if path.suffix.lower() != ".json":
        return Listing([ImageFile(path)], [], [], [])
    try:
        labels = read_coco(path)
    except InputError as error:
        return Listing([], [error], [], [])
    photos, problems = image_files_of(labels)
    return Listing(photos, [*labels.problems, *problems], list(labels.files), [])


def find_image_files(inputs: Sequence[Path]) -> Listing:
    """What the inputs stand for: images, the images below folders, or COCO files' faces."""
    whole, named = Listing([], [], [], []), set(inputs)
    for path in inputs:
        # A shell's "*.jpg" names a photo's drawing and crops along with the photo.
        if is_drawing(path) and path.with_name(path.name.removesuffix(DRAWING_SUFFIX)) in named:
            continue
        if photo_of_face_file(path) in named:
            continue
        own = _listing_of(path)
        own.read.append(path)
        if not own.photos and not own.problems:
            own.problems.append(InputError(f"{path}: holds no images or annotations"))
        for entries, more in zip(whole, own, strict=True):
            entries += more  # type: ignore[operator]
    paths = [photo.path for photo in whole.photos]
    whole.missing.extend(missing_inputs(inputs, paths) + missing_folders(paths))
    return whole
