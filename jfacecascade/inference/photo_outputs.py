"""What a `predict` run writes for each photo: a drawing, and aligned crops."""

import contextlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jfacecascade.errors import InputError, first_line
from jfacecascade.faces import Faces
from jfacecascade.inference.align import align
from jfacecascade.inference.draw import draw
from jfacecascade.inference.image_files import ImageFile
from jfacecascade.io.atomic import NoRoom, real_path
from jfacecascade.io.images import (
    crop_name,
    cropped_photo,
    drawing_name,
    read_image,
    write_image,
)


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
            return InputError(f"{place}: its pictures cannot be written ({first_line(error)})")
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


class Crops(PhotoOutput):
    def __init__(self, folder: Path, photos: Sequence[ImageFile], template: str) -> None:
        super().__init__(folder, photos)
        self._template = template

    def targets(self) -> Iterable[Path]:
        own = {self._folders[photo.path.parent] / photo.path.name for photo in self._photos}
        for folder in set(self._folders.values()):
            with contextlib.suppress(OSError):
                yield from (path for path in folder.iterdir() if cropped_photo(path) in own)

    def _write(self, photo: ImageFile, faces: Faces) -> None:
        rows = np.flatnonzero(faces.valid)
        images = [read_image(photo.path)] if len(rows) else []
        for row in rows:
            face = faces[row].replace(image_index=np.int32(0))
            name = crop_name(photo.path, photo.first_face + row)
            write_image(
                self._folders[photo.path.parent] / name, align(images, face, self._template)[0]
            )
