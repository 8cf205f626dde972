"""The drawings of a `predict` run."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from jfacecascade.errors import InputError, first_line
from jfacecascade.faces import Faces
from jfacecascade.inference.draw import draw
from jfacecascade.inference.image_files import ImageFile
from jfacecascade.io.atomic import NoRoom, real_path
from jfacecascade.io.images import drawing_name, read_image, write_image


class Drawings:
    """A folder of drawings that mirrors the photos' folders, so that equal names do not collide."""

    def __init__(self, folder: Path, photos: Sequence[ImageFile], cube: bool) -> None:
        if folder.is_file():
            raise InputError(f"{folder}: is a file; drawings need a folder")
        real = {own: real_path(own).parts for own in {photo.path.parent for photo in photos}}
        shared = len(os.path.commonprefix(list(real.values())))
        self._folders = {
            # Windows' drives share no root, so each becomes a folder.
            own: folder.joinpath(
                *(parts[shared:] if shared else (re.sub(r"\W", "", parts[0]), *parts[1:]))
            )
            for own, parts in real.items()
        }
        self._cube, self._drawn = cube, set[Path]()

    def target(self, photo: ImageFile) -> Path:
        return self._folders[photo.path.parent] / drawing_name(photo.path)

    def keep(self, photo: ImageFile) -> None:
        """Note a photo that the resumed run had finished."""
        if (target := self.target(photo)).exists():
            self._drawn.add(target)

    def add(self, photo: ImageFile, faces: Faces) -> InputError | None:
        target = self.target(photo)
        # A COCO file may come back to an image, whose drawing then gains faces.
        background = target if photo.first_face and target in self._drawn else photo.path
        try:
            write_image(target, draw(read_image(background), faces, self._cube))
        except NoRoom:
            raise
        except (OSError, InputError) as error:
            return InputError(f"{target}: cannot be written ({first_line(error)})")
        self._drawn.add(target)
        return None
