"""Reading photos as a viewer shows them, and writing pictures."""

import contextlib
import functools
import io
import os
import re
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import cv2
import numpy as np
import pi_heif
from jaxtyping import Real, UInt8
from PIL import ExifTags, Image, ImageOps

from jfacecascade.errors import InputError, first_line
from jfacecascade.geometry.cameras import Camera
from jfacecascade.io.atomic import replacing
from jfacecascade.io.cameras import exif_camera
from jfacecascade.io.depth import to_8_bits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PIXELS = 175_000_000  # just under the size at which Pillow itself refuses
LARGE = 4_000_000
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".heic", ".heif", ".avif", ".pgm", ".ppm"),
)
# Naming the formats keeps Pillow from handing a disguised PostScript file to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF", "AVIF", "PPM")
DRAWING_SUFFIX = ".faces.jpg"

_register_heif = functools.cache(pi_heif.register_heif_opener)
_one_huge_decode = threading.Lock()  # each takes hundreds of megabytes


def read_image(path: str | Path, grey: bool = False) -> UInt8[np.ndarray, "H W *rgb"]:
    """An RGB array, or a grey one, with the EXIF orientation applied. Alpha is ignored."""
    return read_photo(path, grey)[0]


def read_photo(
    path: str | Path, grey: bool = False
) -> tuple[UInt8[np.ndarray, "H W *rgb"], Camera]:
    """`read_image`, and the camera that the EXIF focal length gives, or else the assumed one."""
    with _opened(path) as (file, image):
        pixels = image.width * image.height
        with _one_huge_decode if pixels > 6 * LARGE else contextlib.nullcontext():
            deep_colour = _has_deep_colour(image)  # before EXIF, which may load the pixels
            tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
            if deep_colour:
                array = _decode(Image.fromarray(to_8_bits(_deep_colour(file))), grey, False)
            else:
                array = _decode(image, grey, pixels > LARGE)
            return array, exif_camera(tags, array.shape[1], array.shape[0])


def has_size(path: Path, size: tuple[int, int]) -> bool:
    """Whether the header gives this width and height, with no EXIF orientation that swaps them."""
    with _opened(path) as (_, image):
        # Asking a PNG for its EXIF would decode it, so take only what came before its pixels.
        exif = Image.Image.getexif(image)
        swapped = image.format != "TIFF" and exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return image.size[:: -1 if swapped else 1] == size


@contextlib.contextmanager
def _opened(path: str | Path) -> Iterator[tuple[BinaryIO, Image.Image]]:
    _register_heif()
    too_large = InputError(f"{path}: has more than {MAX_PIXELS // 10**6} megapixels; scale it down")
    try:
        # Given a path, Pillow maps raw TIFFs into memory, and scrambles those with an orientation.
        with open(path, "rb") as file, Image.open(file, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield file, image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        empty = os.path.exists(path) and not os.path.getsize(path)
        cause = "is empty" if empty else "is not an image of a supported kind, or is damaged"
        raise InputError(f"{path}: {cause}") from None
    except Exception as error:  # each decoder has its own ways to fail
        raise InputError(f"{path}: cannot be read ({first_line(error)})") from error


def _has_deep_colour(image: Any) -> bool:
    """Pillow reads only the upper 8 of a colour's 16 bits."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "TIFF", "PPM"):
        return False
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    return bool(re.search(r";16|65535", str(image.tile[0].args)))


def _deep_colour(file: BinaryIO) -> Real[np.ndarray, "H W 3"]:
    file.seek(0)
    pixels = cv2.imdecode(
        np.frombuffer(file.read(), np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
    )
    if pixels is None:
        raise ValueError("its pixels are truncated or damaged")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _decode(image: Image.Image, grey: bool, large: bool) -> UInt8[np.ndarray, "H W *rgb"]:
    if grey and large:
        image.draft("L", None)  # a JPEG's own luma, in half the time and a quarter of the memory
    unsigned = image.format == "TIFF" and image.getexif().get(ExifTags.Base.SampleFormat, 1) == 1
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":  # deep grey, which `convert` would clip
        pixels = np.asarray(image)
        wrapped = unsigned and image.mode == "I"  # Pillow has no unsigned 32 bits
        image = Image.fromarray(to_8_bits(pixels.view(np.uint32) if wrapped else pixels))
    if grey and (large or image.mode == "L"):
        return np.asarray(image.convert("L"))
    rgb = np.asarray(
        image if image.mode == "RGB" else image.convert("RGBA" if image.mode == "P" else "RGB")
    )[..., :3]
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) if grey else rgb  # type: ignore[return-value]


def write_image(path: Path, image: UInt8[np.ndarray, "H W *rgb"]) -> None:
    content = io.BytesIO()
    kind = Image.registered_extensions()[path.suffix.lower()]
    Image.fromarray(image).save(content, kind, quality=92, compress_level=1)
    _write(path, content)


def write_figure(path: Path, figure: "Figure") -> None:
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower() or "png")
    _write(path, content)


def _write(path: Path, content: io.BytesIO) -> None:
    """Given a file, Pillow does not notice that a full disk took only part of its last block."""
    with replacing(path) as draft:
        draft.write_bytes(content.getvalue())


def drawing_name(photo: Path) -> str:
    return photo.name + ".jpg" * (photo.suffix.lower() not in SUFFIXES) + DRAWING_SUFFIX


def is_drawing(path: Path) -> bool:
    """True for "a.png.faces.jpg", and false for a photo called "happy.faces.jpg"."""
    name = path.name
    return name.endswith(DRAWING_SUFFIX) and name[: -len(DRAWING_SUFFIX)].lower().endswith(SUFFIXES)


def face_file_name(photo: Path, face: int, suffix: str) -> str:
    return f"{photo.name}.face-{face}{suffix}"


def photo_of_face_file(path: Path) -> Path | None:
    """The photo "a.jpg" beside a crop "a.jpg.face-0.png", or a mesh."""
    found = re.fullmatch(r"(.+\.\w+)\.face-\d+\.(png|glb)", path.name)
    return path.with_name(found[1]) if found else None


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


class Unlisted(InputError):
    """A folder cannot be listed."""

    def __init__(self, error: OSError) -> None:
        super().__init__(f"{error.filename}: {first_line(error)}")
        self.folder, self.forbidden = Path(error.filename), isinstance(error, PermissionError)


def files_in(
    folder: Path, suffixes: Collection[str] = SUFFIXES, recursive: bool = True
) -> tuple[list[Path], list[InputError]]:
    """The images (or other files) below a folder, by name, each folder's own before its subfolders'.

    Left out are our own drawings, crops that lie beside their photo, and hidden files and folders,
    such as macOS's "._photo.jpg". Links to folders are not followed. A folder that cannot be listed gives an error.
    """
    failures: list[OSError] = []
    paths = []
    for parent, folders, names in os.walk(folder, onerror=failures.append):
        folders[:] = sorted(name for name in folders if recursive and not name.startswith("."))
        shown = dict.fromkeys(Path(parent, name) for name in sorted(names) if name[0] != ".")
        paths += [
            path
            for path in shown
            if path.suffix.lower() in suffixes
            and not is_drawing(path)
            and photo_of_face_file(path) not in shown
        ]
    return paths, list(map(Unlisted, failures))
