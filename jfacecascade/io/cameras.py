"""Cameras from what users have: a focal length, an OpenCV calibration file, or a photo's EXIF."""

import functools
import math
import numbers
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags

from jfacecascade.errors import InputError, first_line
from jfacecascade.geometry.cameras import Camera, assumed_camera, make_camera

Lens = functools.partial[Camera]  # gives the camera for an image's width and height
MAX_BYTES = 64 * 2**20
FILM_DIAGONAL_MM = math.hypot(36, 24)
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}  # of EXIF's FocalPlaneResolutionUnit
MATRIX_NAMES = ("camera_matrix", "cameraMatrix", "Camera_Matrix", "K", "mtx")
DISTORTION_NAMES = (
    "distortion_coefficients",
    "Distortion_Coefficients",
    "distCoeffs",
    "dist_coeffs",
    "dist_coeff",
    "D",
    "dist",
)


@functools.lru_cache(1024)
def assumed_lens(width: int, height: int) -> Camera:
    return assumed_camera(np.array([width, height], np.float32))


def _centred(focal: float, source: str, width: int, height: int) -> Camera:
    return make_camera(focal, ((width - 1) / 2, (height - 1) / 2), source=source)


def lens_of(camera: Any) -> Lens | None:
    """From a `Camera`, a focal length in pixels, or the path of a calibration file."""
    if camera is None:
        return None
    if isinstance(camera, str | Path):
        return read_calibration(Path(camera))
    if isinstance(camera, numbers.Real) and 0 < float(camera) < math.inf:
        return functools.partial(_centred, float(camera), "given")
    if isinstance(camera, Camera) and np.shape(camera.focal) == (2,) and _is_usable(camera):
        return functools.partial(lambda camera, width, height: camera, camera)
    raise InputError(
        "the camera must be a positive focal length in pixels, a calibration file, or a jfc.Camera"
    )


def _is_usable(camera: Camera) -> bool:
    values = np.concatenate([camera.focal, camera.centre, camera.distortion])
    return bool(np.isfinite(values).all() and (values[:2] > 0).all())


def read_calibration(path: Path) -> Lens:
    """A YAML, XML or JSON file as `cv2.FileStorage` writes it. It is scaled to resized images."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"is over {MAX_BYTES >> 20} MB, which no calibration is")
        text = path.read_text("utf-8-sig").lstrip()
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        keys = storage.root().keys()
        matrix, terms = (
            next(
                (storage.getNode(name).mat() for name in names if name in keys),
                None,
            )
            for names in (MATRIX_NAMES, DISTORTION_NAMES)
        )
        spelt = {key.lower(): key for key in keys}
        size = np.array(
            [storage.getNode(spelt.get(key, key)).real() for key in ("image_width", "image_height")]
        )
        if matrix is None or matrix.shape != (3, 3):
            raise ValueError('has no 3 x 3 "camera_matrix"')
        if terms is None and (odd := [k for k in keys if "dist" in k.lower()]):
            raise ValueError(f'rename "{odd[0]}" to "distortion_coefficients" if it holds them')
        if storage.getNode("fisheye_model").real():
            raise ValueError("fisheye models are not supported")
        camera = make_camera(
            matrix.diagonal()[:2], matrix[:2, 2], () if terms is None else terms, "calibration"
        )
        if not _is_usable(camera):
            raise ValueError("its focal lengths must be positive, and all its values finite")
    except (cv2.error, SystemError):
        raise InputError(f"{path}: is no calibration file as cv2.FileStorage writes them") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {first_line(error)}") from None
    return functools.partial(_resized, camera, size, path)


def _resized(camera: Camera, size: np.ndarray, path: Path, width: int, height: int) -> Camera:
    zoom = np.array([width, height]) / size if size.all() else np.ones(2)
    if abs(zoom[0] / zoom[1] - 1) > 0.01:
        raise InputError(
            f"{width} x {height} pixels is not the shape of the {size[0]:.0f} x {size[1]:.0f} that {path} is for"
        )
    focal, centre = camera.focal * zoom, (camera.centre + 0.5) * zoom - 0.5
    return make_camera(focal, centre, camera.distortion, "calibration")


def exif_camera(tags: dict[int, Any], width: int, height: int) -> Camera:
    """The camera that a photo's EXIF tags describe, or else the assumed one."""

    def tag(name: str) -> float:
        value = tags.get(ExifTags.Base[name])
        return float(value) if isinstance(value, numbers.Real) else math.nan

    long, short = max(width, height), min(width, height)
    taken_short, taken_long = sorted([tag("ExifImageWidth"), tag("ExifImageHeight")])
    focal = tag("FocalLengthIn35mmFilm") * math.hypot(width, height) / FILM_DIAGONAL_MM
    if not focal > 0:
        per_mm = tag("FocalPlaneXResolution") / MM_PER_UNIT.get(
            tag("FocalPlaneResolutionUnit"), 25.4
        )  # type: ignore[call-overload]
        focal = tag("FocalLength") * per_mm * (long / taken_long if taken_long > 0 else 1)
    # Another shape than the one taken means a crop, whose field of view is unknown.
    cropped = abs(long * taken_short - short * taken_long) > 0.01 * long * taken_short
    if cropped or not 0.1 * long < focal < 100 * long:
        return assumed_lens(width, height)
    return _centred(focal, "exif", width, height)
