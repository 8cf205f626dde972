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
from jfacecascade.files.coco import read_coco
from jfacecascade.files.images import images_in, read_image
from jfacecascade.files.labels import Labels
from jfacecascade.methods.faces import Faces
from jfacecascade.workflows.checks import usable_boxes
from jfacecascade.workflows.parallel import map_in_order
from jfacecascade.workflows.prediction import FaceInImage, Predictor, cut_out


@dataclasses.dataclass(frozen=True, slots=True)
class Photo:
    """An image file to work on."""

    path: Path
    boxes: Float[np.ndarray, "K 4"] | None = None  # none: detect
    image_id: Any = None  # in its COCO file
    first_face: int = 0  # the number, within the image, of the first box's face
    rows: Sequence[int] = ()  # of the boxes, in their `Labels`


def labelled_photos(labels: Labels) -> Iterator[Photo | InputError]:
    """The labels' faces in order. Neighbours in one image share a photo, which is then decoded once."""
    usable, seen = usable_boxes(labels.boxes), collections.Counter[Path]()
    for (path, good), run in itertools.groupby(
        range(len(labels)), lambda row: (labels.paths[row], usable[row])
    ):
        rows = list(run)
        if good:
            yield Photo(path, labels.boxes[rows], labels.image_ids[rows[0]], seen[path], rows)
        else:
            yield InputError(
                f'{labels.source}: a face in {path.name} has a missing, empty or NaN "bbox"'
            )
        seen[path] += len(rows)


def find_photos(inputs: Iterable[str | Path]) -> Iterator[Photo | InputError]:
    """What each input stands for: an image, the images below a folder, or a COCO file's faces."""
    for path in map(Path, inputs):
        found: Iterable[Photo | InputError] = [Photo(path)]
        if path.is_dir():
            found = [
                item if isinstance(item, InputError) else Photo(item) for item in images_in(path)
            ]
            found = found or [InputError(f"{path}: holds no images")]
        elif path.suffix.lower() == ".json":
            try:
                found = list(labelled_photos(read_coco(path))) or [
                    InputError(f"{path}: has no annotations")
                ]
            except InputError as error:
                found = [error]
        yield from found


def predict_photos(
    predictor: Predictor, photos: Iterable[Photo]
) -> Iterator[tuple[Photo, Faces | InputError]]:
    """Each photo with its faces, or with what is wrong with it, in order.

    Threads decode some photos while others' faces are computed, and keep only the crops.
    """

    def prepare(photo: Photo) -> tuple[list[FaceInImage], np.ndarray | None] | InputError:
        try:
            image = read_image(photo.path, grey=True)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds the pixels
        return (
            predictor.candidates(image)
            if photo.boxes is None
            else ([cut_out(image, box) for box in photo.boxes], None)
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
            [([], None) if isinstance(found, InputError) else found for _, found in group]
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

    return itertools.chain.from_iterable(map_in_order(run, groups(), predictor.workers))
