"""What a `predict` run writes for each photo: a drawing, and its faces' crops and meshes."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from jfacecascade.errors import InputError, first_line
from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces
from jfacecascade.geometry.templates import TEMPLATES
from jfacecascade.inference.align import align
from jfacecascade.inference.draw import draw
from jfacecascade.inference.image_files import ImageFile
from jfacecascade.inference.mesh import mesh, surface_of
from jfacecascade.io.atomic import NoRoom, real_path
from jfacecascade.io.images import (
    drawing_name,
    face_file_name,
    photo_of_face_file,
    read_image,
    write_image,
)
from jfacecascade.io.meshes import write_mesh

FaceWriter = Callable[[Path, np.ndarray, Faces], None]


class PhotoOutput:
    """A folder that mirrors the photos' folders, so that equal names do not collide."""

    def __init__(self, folder: Path, photos: Sequence[ImageFile]) -> None:
        if folder.is_file():
            raise InputError(f"{folder}: is a file, where a folder is needed")
        real = {own: real_path(own).parts for own in {photo.path.parent for photo in photos}}
        shared = len(os.path.commonprefix(list(real.values())))
        self._photos = photos
        self._folders = {
            # Windows' drives share no root, so each becomes a folder.
            own: folder.joinpath(
                *(parts[shared:] if shared else (re.sub(r"\W", "", parts[0]), *parts[1:]))
            )
            for own, parts in real.items()
        }

    def targets(self) -> Iterable[Path]:
        """The files that it may write over."""
        raise NotImplementedError

    def keep(self, photo: ImageFile) -> None:
        """Note a photo that the resumed run had finished."""

    def _write(self, photo: ImageFile, faces: Faces) -> None:
        raise NotImplementedError

    def add(self, photo: ImageFile, faces: Faces) -> InputError | None:
        try:
            self._write(photo, faces)
        except NoRoom:
            raise
        except (OSError, InputError) as error:
            place = self._folders[photo.path.parent] / photo.path.name
            return InputError(f"{place}: its files cannot be written ({first_line(error)})")
        return None


class Drawings(PhotoOutput):
    def __init__(self, folder: Path, photos: Sequence[ImageFile], cube: bool) -> None:
        super().__init__(folder, photos)
        self._cube, self._drawn = cube, set[Path]()

    def _target(self, photo: ImageFile) -> Path:
        return self._folders[photo.path.parent] / drawing_name(photo.path)

    def targets(self) -> Iterable[Path]:
        return map(self._target, self._photos)

    def keep(self, photo: ImageFile) -> None:
        if (target := self._target(photo)).exists():
            self._drawn.add(target)

    def _write(self, photo: ImageFile, faces: Faces) -> None:
        target = self._target(photo)
        # A COCO file may come back to an image, whose drawing then gains faces.
        background = target if photo.first_face and target in self._drawn else photo.path
        write_image(target, draw(read_image(background), faces, self._cube))
        self._drawn.add(target)


class FaceFiles(PhotoOutput):
    """A file for each face, which `write(path, image, face)` makes."""

    def __init__(
        self, folder: Path, photos: Sequence[ImageFile], suffix: str, write: FaceWriter
    ) -> None:
        super().__init__(folder, photos)
        self._suffix, self._write_face = suffix, write

    def targets(self) -> Iterable[Path]:
        own = {self._folders[photo.path.parent] / photo.path.name for photo in self._photos}
        for folder in set(self._folders.values()):
            with contextlib.suppress(OSError):
                yield from (path for path in folder.iterdir() if photo_of_face_file(path) in own)

    def _write(self, photo: ImageFile, faces: Faces) -> None:
        if len(rows := np.flatnonzero(faces.valid)):
            image, folder = read_image(photo.path), self._folders[photo.path.parent]
            for row in rows.tolist():
                name = face_file_name(photo.path, photo.first_face + row, self._suffix)
                self._write_face(folder / name, image, faces[row].replace(image_index=np.int32(0)))


def crop_writer(model: Estimator, template: str) -> FaceWriter:
    TEMPLATES[template].weights(model.layout)  # refuses points that cannot be aligned
    return lambda path, image, face: write_image(path, align([image], face, template)[0])


def mesh_writer(model: Estimator) -> FaceWriter:
    triangles = surface_of(model).triangles

    def write(path: Path, image: np.ndarray, face: Faces) -> None:
        own = mesh(model, face)
        write_mesh(path, np.asarray(own.vertices), triangles, np.asarray(own.pixels), image)

    return write
