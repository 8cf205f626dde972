"""Reading photos as a viewer shows them, and writing pictures."""

import contextlib
import functools
import os
import re
import threading
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import pillow_heif
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageOps

from jfacecascade.errors import InputError, first_line
from jfacecascade.geometry.cameras import Camera
from jfacecascade.io.atomic import replacing
from jfacecascade.io.cameras import exif_camera

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PIXELS = 175_000_000  # just under the size at which Pillow itself refuses
LARGE = 4_000_000
SUFFIXES: tuple[str, ...] = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
)
SUFFIXES += (".heic", ".heif", ".avif", ".pgm", ".ppm")
# Naming the formats keeps Pillow from handing a disguised PostScript file to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF", "AVIF", "PPM")

_register_heif = functools.cache(pillow_heif.register_heif_opener)
_one_huge_decode = threading.Lock()  # each takes hundreds of megabytes


def read_image(path: str | Path, grey: bool = False) -> UInt8[np.ndarray, "H W *rgb"]:
    """An RGB array, or a grey one, with the EXIF orientation applied. Alpha is ignored."""
    return read_photo(path, grey)[0]


def read_photo(
    path: str | Path, grey: bool = False
) -> tuple[UInt8[np.ndarray, "H W *rgb"], Camera]:
    """`read_image`, and the camera that the EXIF focal length gives, or else the assumed one."""
    _register_heif()
    too_large = InputError(f"{path}: has more than {MAX_PIXELS // 10**6} megapixels; scale it down")
    try:
        # Given a path, Pillow maps raw TIFFs into memory, and scrambles those with an orientation.
        with open(path, "rb") as file, Image.open(file, formats=FORMATS) as image:
            pixels = image.width * image.height
            if pixels > MAX_PIXELS:
                raise too_large
            if image.mode == "F":
                raise InputError(
                    f"{path}: has floating-point pixels, whose range is unknown; save it in 8 or 16 bits"
                )
            with _one_huge_decode if pixels > 6 * LARGE else contextlib.nullcontext():
                tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
                array = _decode(image, grey, pixels > LARGE)
                return array, exif_camera(tags, array.shape[1], array.shape[0])
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        cause = (
            "is empty"
            if os.path.getsize(path) == 0
            else "is not an image, or its header is damaged"
        )
        raise InputError(f"{path}: {cause}") from None
    except Exception as error:  # each decoder has its own ways to fail
        raise InputError(f"{path}: cannot be read ({first_line(error)})") from error


def _decode(image: Image.Image, grey: bool, large: bool) -> UInt8[np.ndarray, "H W *rgb"]:
    if grey and large:
        image.draft("L", None)  # a JPEG's own luma, in half the time and a quarter of the memory
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if grey and (large or image.mode == "L"):
        return np.asarray(image.convert("L"))
    rgb = np.asarray(
        image if image.mode == "RGB" else image.convert("RGBA" if image.mode == "P" else "RGB")
    )[..., :3]
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) if grey else rgb  # type: ignore[return-value]


def write_image(path: Path, image: UInt8[np.ndarray, "H W 3"]) -> None:
    with replacing(path) as draft:
        Image.fromarray(image).save(draft, quality=92)


def write_figure(path: Path, figure: "Figure") -> None:
    with replacing(path) as draft:
        figure.savefig(draft)


def by_number(name: str) -> list[int | str]:
    """A sort key that puts "frame2" before "frame10"."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", name))
    ]


def image_beside(path: Path) -> Path:
    """The image named as a label file is, or as it is without a face's number ("photo_2.pts")."""
    for stem in (path.stem, re.sub(r"_\d+$", "", path.stem)):
        for suffix in (*SUFFIXES, *map(str.upper, SUFFIXES)):
            if (image := path.with_name(stem + suffix)).exists():
                return image
    raise InputError(f"{path}: has no image of the same name beside it")


def files_in(
    folder: Path, suffixes: Collection[str] = SUFFIXES, recursive: bool = True
) -> tuple[list[Path], list[InputError]]:
    """The images (or other files) below a folder, by name, each folder's own before its subfolders'.

    Hidden files and folders, such as macOS's "._photo.jpg", are left out, and links to folders
    are not followed. A folder that cannot be listed gives an error.
    """
    failures: list[OSError] = []
    paths = []
    for parent, folders, names in os.walk(folder, onerror=failures.append):
        folders[:] = sorted(name for name in folders if recursive and not name.startswith("."))
        shown = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        paths += [path for path in shown if path.suffix.lower() in suffixes]
    return paths, [InputError(f"{error.filename}: {first_line(error)}") for error in failures]
