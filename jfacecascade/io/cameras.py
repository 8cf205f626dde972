"""Cameras from what users have: a focal length, an OpenCV calibration file, or a photo's EXIF."""

import functools
import math
import numbers
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags

from jfacecascade.errors import InputError
from jfacecascade.geometry.cameras import Camera, assumed_camera, make_camera
from jfacecascade.io.calibration import Calibration, read_calibration

Lens = functools.partial[Camera]  # gives the camera for an image's width and height
FILM_DIAGONAL_MM = math.hypot(36, 24)
MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}  # of EXIF's FocalPlaneResolutionUnit
# Sensors' widths, in mm: phones and compact cameras lie between the first two.
SMALLEST_SENSOR, SMALLEST_LARGE_SENSOR, LARGEST_SENSOR = 4.0, 12.5, 60.0
# Large sensors have pixels at least this wide, and usual lenses at least this long.
LARGE_PIXEL_MM, LONG_LENS_MM = 0.0031, 14.0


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
        return functools.partial(Calibration.for_image, read_calibration(Path(camera)))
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


def _is_real_sensor(pixels: float, per_mm: float, focal_mm: float, rewritten: bool) -> bool:
    """An editor that shrinks a photo may rewrite its size, and leave the pixels per millimetre."""
    if not per_mm > 0 or not SMALLEST_SENSOR < pixels / per_mm < LARGEST_SENSOR:
        return False
    from_large_sensor = rewritten and 1 / per_mm > LARGE_PIXEL_MM and focal_mm >= LONG_LENS_MM
    return pixels / per_mm > SMALLEST_LARGE_SENSOR or not from_large_sensor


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
        pixels = taken_long if taken_long > 0 else long
        if _is_real_sensor(pixels, per_mm, tag("FocalLength"), rewritten=pixels == long):
            focal = tag("FocalLength") * per_mm * long / pixels
    # Another shape than the one taken means a crop, whose field of view is unknown.
    cropped = abs(long * taken_short - short * taken_long) > 0.01 * long * taken_short
    if cropped or not 0.1 * long < focal < 100 * long:
        return assumed_lens(width, height)
    return _centred(focal, "exif", width, height)
