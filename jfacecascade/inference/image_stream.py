"""The faces of image files, as a stream."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jfacecascade.errors import InputError
from jfacecascade.faces import Faces
from jfacecascade.inference.image_files import ImageFile
from jfacecascade.inference.predict import Found, Predictor, cut_out
from jfacecascade.io.cameras import Lens
from jfacecascade.io.images import read_photo
from jfacecascade.runtime.batching import grouped
from jfacecascade.runtime.threads import map_in_order


def predict_stream(
    predictor: Predictor, photos: Iterable[ImageFile], lens: Lens | None = None
) -> Iterator[tuple[ImageFile, Faces | InputError]]:
    """Each photo with its faces, or with what is wrong with it, in order.

    Threads decode some photos while others' faces are computed, and keep only the crops.
    `lens` takes the place of the photos' EXIF.
    """

    cropping = predictor.model.cropping

    def prepare(photo: ImageFile) -> Found | InputError:
        try:
            image, camera = read_photo(photo.path, grey=not cropping.colour)
        except InputError as error:
            return InputError(str(error))  # without the traceback, which holds the pixels
        try:
            camera = lens(image.shape[1], image.shape[0]) if lens else camera
        except InputError as error:
            return InputError(f"{photo.path}: {error}")
        return (
            predictor.candidates(image, camera)
            if photo.boxes is None
            else ([cut_out(image, box, cropping, camera) for box in photo.boxes], None)
        )

    prepared = map_in_order(lambda photo: (photo, prepare(photo)), photos, predictor.workers)

    def face_count(entry: tuple[ImageFile, Found | InputError]) -> int:
        return 1 if isinstance(entry[1], InputError) else max(len(entry[1][0]), 1)

    def run(group: list[Any]) -> list[tuple[ImageFile, Faces | InputError]]:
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

    return itertools.chain.from_iterable(
        map_in_order(
            run, grouped(prepared, predictor.batch_size, face_count), predictor.chunks_at_once
        )
    )
