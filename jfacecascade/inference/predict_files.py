"""A whole `predict` run: from paths to a result file and drawings."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from tqdm import tqdm

from jfacecascade.errors import InputError, first_line
from jfacecascade.faces import Faces
from jfacecascade.inference.draw import draw
from jfacecascade.inference.image_files import ImageFile, find_image_files
from jfacecascade.inference.image_stream import predict_stream
from jfacecascade.inference.predict import Predictor
from jfacecascade.io.atomic import check_not_overwritten
from jfacecascade.io.cameras import Lens, lens_of
from jfacecascade.io.images import read_image, write_image
from jfacecascade.io.results.records import records
from jfacecascade.io.results.writer import ResultFile
from jfacecascade.runtime.devices import own_share

DRAWING_SUFFIX = ".faces.jpg"


class Drawings:
    """A folder of drawings that mirrors the photos' folders, so that equal names do not collide."""

    def __init__(
        self, folder: Path, photos: Sequence[ImageFile], named: Sequence[Path], cube: bool
    ) -> None:
        if folder.is_file():
            raise InputError(f"{folder}: is a file; drawings need a folder")
        self.folder, self._cube = folder.resolve(), cube
        # An earlier run's drawings are no inputs, unless they are named.
        self.photos = [
            p for p in photos if not self._holds(p.path) or p.boxes is not None or p.path in named
        ]
        self._root = os.path.commonpath(
            {photo.path.parent.resolve() for photo in self.photos} or {Path("/")}
        )
        self._drawn: set[Path] = set()
        if at_risk := {photo.path.resolve() for photo in self.photos if self._holds(photo.path)}:
            for path in at_risk & {self._target(photo) for photo in self.photos}:
                raise InputError(f"{path}: is an input, and a drawing would overwrite it")

    def _holds(self, path: Path) -> bool:
        return path.name.endswith(DRAWING_SUFFIX) and path.resolve().is_relative_to(self.folder)

    def _target(self, photo: ImageFile) -> Path:
        below = photo.path.parent.resolve().relative_to(self._root)
        return self.folder / below / (photo.path.name + DRAWING_SUFFIX)

    def add(self, photo: ImageFile, faces: Faces) -> InputError | None:
        target = self._target(photo)
        # A COCO file may come back to an image, whose drawing then gains faces.
        background = target if photo.first_face and target in self._drawn else photo.path
        try:
            write_image(target, draw(read_image(background), faces, self._cube))
        except (OSError, InputError) as error:
            return InputError(f"{target}: cannot be written ({first_line(error)})")
        self._drawn.add(target)
        return None


def _digest(predictor: Predictor, photos: Sequence[ImageFile], lens: Lens | None) -> str:
    """Tells runs apart by their weights, paths, boxes and camera."""
    digest = hashlib.sha256(repr(lens and lens.args).encode())
    for leaf in jax.tree.leaves(predictor.model):
        digest.update(np.asarray(leaf).tobytes())
    for photo in photos:
        digest.update(
            os.fsencode(photo.path)
            + b"\0"
            + (b"" if photo.boxes is None else photo.boxes.tobytes())
        )
    return digest.hexdigest()


def predict_files(
    predictor: Predictor,
    inputs: Sequence[Path],
    out: Path | None = None,
    draw_to: Path | None = None,
    resume: bool = False,
    camera: float | Path | None = None,
    cube: bool = False,
) -> Iterator[tuple[ImageFile, Faces] | InputError]:
    """Yield each photo's faces once they are written, and each problem when it is met.

    Under `jax.distributed` each process takes its share of the photos, and writes its own file.
    """
    lens = lens_of(camera)
    photos, problems = find_image_files(inputs)
    drawings = Drawings(draw_to, photos, inputs, cube) if draw_to else None
    photos = drawings.photos if drawings else photos
    if out and jax.process_count() > 1:
        out = out.with_suffix(f".{jax.process_index()}-of-{jax.process_count()}{out.suffix}")
    results = ResultFile(out, _digest(predictor, photos, lens), resume) if out else None
    if results:
        check_not_overwritten([*inputs, camera], [results.path, results.partial])
    yield from own_share(problems)

    # Images from no COCO file get the numbers after the largest id of those from one.
    first_id = 1 + max((p.image_id for p in photos if isinstance(p.image_id, int)), default=0)
    with results or contextlib.nullcontext():
        numbers = own_share(range(len(photos)))
        to_do = [number for number in numbers if not results or number not in results.done]
        stream = predict_stream(predictor, (photos[number] for number in to_do), lens)
        progress = tqdm(stream, "predicting", len(to_do), unit="image", leave=False, disable=None)
        for (photo, faces), number in zip(progress, to_do, strict=True):
            if isinstance(faces, InputError):
                yield faces
                continue
            if drawings and (problem := drawings.add(photo, faces)):
                yield problem
            if results:
                ids = (
                    first_id + number if photo.image_id is None else photo.image_id,
                    photo.category_id,
                )
                results.write(number, ids, list(records(faces, str(photo.path), photo.first_face)))
            yield photo, faces
