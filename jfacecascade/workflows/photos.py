"""Faces from image files, folders and COCO files, as a stream."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jfacecascade.errors import InputError
from jfacecascade.files.cameras import Lens
from jfacecascade.files.coco import read_coco
from jfacecascade.files.images import files_in, read_photo
from jfacecascade.files.labels import Labels
from jfacecascade.methods.faces import Faces
from jfacecascade.workflows.checks import usable_boxes
from jfacecascade.workflows.parallel import map_in_order
from jfacecascade.workflows.prediction import Found, Predictor, cut_out


@dataclasses.dataclass(frozen=True, slots=True)
class Photo:
    """An image file to work on."""

    path: Path
    boxes: Float[np.ndarray, "K 4"] | None = None  # none: detect
    image_id: Any = None  # in its COCO file
    category_id: Any = 1
    first_face: int = 0  # the number, within the image, of the first box's face
    rows: Sequence[int] = ()  # of the boxes, in their `Labels`


Listing = tuple[list[Photo], list[InputError]]


def labelled_photos(labels: Labels) -> Listing:
    """The labels' faces in order. Neighbours in one image share a photo, which is decoded once."""
    usable, seen = usable_boxes(labels.boxes), collections.Counter[Path]()
    keys = list(zip(labels.paths, usable, labels.image_ids, labels.category_ids, strict=True))
    photos, problems = [], []
    for (path, good, *ids), run in itertools.groupby(range(len(labels)), keys.__getitem__):
        rows = list(run)
        if good:
            photos.append(Photo(path, labels.boxes[rows], ids[0], ids[1], seen[path], rows))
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
        return list(map(Photo, paths)), problems
    if path.suffix.lower() != ".json":
        return [Photo(path)], []
    try:
        labels = read_coco(path)
    except InputError as error:
        return [], [error]
    photos, problems = labelled_photos(labels)
    return photos, [*labels.problems, *problems]


def find_photos(inputs: Iterable[Path]) -> Listing:
    """What the inputs stand for: images, the images below folders, or COCO files' faces."""
    photos, problems = [], []
    for path in inputs:
        own, wrong = _photos_of(path)
        photos += own
        problems += (
            wrong if own or wrong else [InputError(f"{path}: holds no images or annotations")]
        )
    return photos, problems


def predict_photos(
    predictor: Predictor, photos: Iterable[Photo], lens: Lens | None = None
) -> Iterator[tuple[Photo, Faces | InputError]]:
    """Each photo with its faces, or with what is wrong with it, in order.

    Threads decode some photos while others' faces are computed, and keep only the crops.
    `lens` takes the place of the photos' EXIF.
    """

    def prepare(photo: Photo) -> Found | InputError:
        try:
            image, camera = read_photo(photo.path, grey=True)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds the pixels
        try:
            camera = lens(image.shape[1], image.shape[0]) if lens else camera
        except InputError as error:
            return InputError(f"{photo.path}: {error}")
        return (
            predictor.candidates(image, camera)
            if photo.boxes is None
            else ([cut_out(image, box, camera) for box in photo.boxes], None)
        )

    prepared = map_in_order(lambda photo: (photo, prepare(photo)), photos, predictor.workers)

    def groups() -> Iterator[list[Any]]:
        group, count = [], 0
        for photo, found in prepared:
            group.append((photo, found))
            count += 1 if isinstance(found, InputError) else max(len(found[0]), 1)
            if count >= predictor.batch_size:
                yield group
                group, count = [], 0
        if group:
            yield group

    def run(group: list[Any]) -> list[tuple[Photo, Faces | InputError]]:
        faces = predictor.analyse_images(
            [([], None) if isinstance(found, InputError) else found for _, found in group],
            range(len(group)),
        )
        bounds = np.searchsorted(faces.image_index, np.arange(len(group) + 1))
        return [
            (
                photo,
                found
                if isinstance(found, InputError)
                else faces[bounds[index] : bounds[index + 1]],
            )
            for index, (photo, found) in enumerate(group)
        ]

    return itertools.chain.from_iterable(map_in_order(run, groups(), predictor.chunks_at_once))
