"""A whole `predict` run: from paths to a result file and drawings."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from jfacecascade.errors import InputError, first_line
from jfacecascade.files.images import read_image, write_image
from jfacecascade.files.results import ResultFile, records
from jfacecascade.methods.faces import Faces
from jfacecascade.workflows.drawing import draw
from jfacecascade.workflows.photos import Photo, find_photos, predict_photos
from jfacecascade.workflows.prediction import Predictor

DRAWING_SUFFIX = ".faces.jpg"


class PredictJob:
    """Checks a run's outputs against its inputs when made; iterate over it to run it."""

    def __init__(
        self,
        inputs: Sequence[Path],
        checkpoint: str,
        out: Path | None = None,
        draw_to: Path | None = None,
        resume: bool = False,
    ) -> None:
        listed = list(find_photos(inputs))
        self.problems = [item for item in listed if isinstance(item, InputError)]
        self.photos = [item for item in listed if isinstance(item, Photo)]
        self.results = (
            ResultFile(out, json.dumps([checkpoint, *map(str, inputs)]), resume) if out else None
        )
        self.draw_to = draw_to.resolve() if draw_to else None
        if self.draw_to:
            if self.draw_to.is_file():
                raise InputError(f"{draw_to}: is a file; drawings need a folder")
            self._root = os.path.commonpath(
                [photo.path.absolute().parent.resolve() for photo in self.photos] or ["/"]
            )
            # An earlier run's drawings are no inputs, unless they are named.
            drawings = {self._drawing(photo) for photo in self.photos}
            self.photos = [
                p
                for p in self.photos
                if not self._is_drawing(p) or p.boxes is not None or p.path in inputs
            ]
            for photo in self.photos:
                if self._is_drawing(photo) and photo.path.resolve() in drawings:
                    raise InputError(f"{photo.path}: is an input, and a drawing would overwrite it")
        if self.results:
            for path in inputs:
                if path.resolve() in (self.results.path, self.results.partial):
                    raise InputError(f"{path}: is an input, and --out would overwrite it")

    def _is_drawing(self, photo: Photo) -> bool:
        assert self.draw_to
        return photo.path.name.endswith(DRAWING_SUFFIX) and photo.path.resolve().is_relative_to(
            self.draw_to
        )

    def _drawing(self, photo: Photo) -> Path:
        """The input folders' structure is kept, so that photos of the same name do not collide."""
        assert self.draw_to
        folder = photo.path.absolute().parent.resolve().relative_to(self._root)
        return self.draw_to / folder / (photo.path.name + DRAWING_SUFFIX)

    def run(self, predictor: Predictor) -> Iterator[tuple[Photo, Faces] | InputError]:
        """Yield each photo's faces once they are written, and each problem when it is met."""
        yield from self.problems
        keys = {id(photo): f"{photo.first_face} {photo.path}" for photo in self.photos}
        numbers = {
            path: number
            for number, path in enumerate(dict.fromkeys(p.path for p in self.photos), 1)
        }
        done = self.results.done if self.results else set()
        photos = [photo for photo in self.photos if keys[id(photo)] not in done]
        stream = tqdm(
            predict_photos(predictor, photos),
            "predicting",
            len(photos),
            unit="image",
            leave=False,
            disable=None,
        )
        with self.results or contextlib.nullcontext():
            for photo, faces in stream:
                if isinstance(faces, InputError):
                    yield faces
                    continue
                if self.draw_to and (problem := self._draw(photo, faces)):
                    yield problem
                if self.results:
                    image_id = numbers[photo.path] if photo.image_id is None else photo.image_id
                    self.results.write(
                        keys[id(photo)],
                        image_id,
                        list(records(faces, str(photo.path), photo.first_face)),
                    )
                yield photo, faces

    def _draw(self, photo: Photo, faces: Faces) -> InputError | None:
        target = self._drawing(photo)
        try:
            # A COCO file may come back to an image, whose drawing then gains faces.
            write_image(
                target,
                draw(
                    read_image(target if photo.first_face and target.exists() else photo.path),
                    faces,
                ),
            )
        except (OSError, InputError) as error:
            return InputError(f"{target}: cannot be written ({first_line(error)})")
        return None
