"""Running the detector on images of any size through a few fixed canvases."""

import functools
from collections.abc import Sequence
from typing import Any

import cv2
import jax
import numpy as np
from jaxtyping import Float, UInt8

from jfacecascade.files.checkpoints import load
from jfacecascade.files.programs import kept_jit
from jfacecascade.methods.detector import THRESHOLD, Detector, find_faces
from jfacecascade.workflows.checks import checked_images
from jfacecascade.workflows.parallel import map_in_order

# Short side, long side, and the most faces to report. An image goes on the first canvas that
# holds it at half size, which keeps faces of 40 px, or else on the last.
CANVASES = ((240, 320, 32), (384, 512, 128), (544, 704, 256), (768, 1024, 512))


def _find(
    detector: Detector, canvas: UInt8[np.ndarray, "H W"], threshold: jax.Array, max_faces: int
) -> dict[str, Any]:
    return vars(find_faces(detector, canvas, max_faces, threshold))


_find_faces = kept_jit(_find, static=("max_faces",))
shipped_detector = functools.cache(lambda: load("detector"))


def detect_one(
    detector: Detector, image: UInt8[np.ndarray, "H W *rgb"], threshold: float
) -> tuple[Float[np.ndarray, "K 4"], Float[np.ndarray, "K"]]:
    """One image's boxes and their confidences, best first."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    height, width = grey.shape
    for short, long, max_faces in CANVASES:  # noqa: B007
        if (zoom := min(short / min(height, width), long / max(height, width))) >= 0.5:
            break
    zoom, shrink = min(zoom, 2.0), 1
    while zoom * shrink <= 0.5 and min(grey.shape) > 1:
        grey, shrink = (
            cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
            2 * shrink,
        )
    canvas = np.zeros((short, long) if width >= height else (long, short), np.uint8)
    if min(grey.shape) * zoom * shrink > 1:
        grey = cv2.resize(grey, None, fx=zoom * shrink, fy=zoom * shrink)[
            : len(canvas), : canvas.shape[1]
        ]
        canvas[: len(grey), : grey.shape[1]] = grey
    found = _find_faces(detector, canvas, np.float32(threshold), max_faces=max_faces)
    boxes, confidence = np.asarray(found["box"]), np.asarray(found["confidence"])
    kept = confidence > 0
    return (boxes[kept] + np.float32([0.5, 0.5, 0, 0])) / zoom - np.float32(
        [0.5, 0.5, 0, 0]
    ), confidence[kept]


def detect(
    images: Any, *, threshold: float = THRESHOLD, detector: Detector | None = None
) -> Sequence[Float[np.ndarray, "K 4"]]:
    """Each image's face boxes (x, y, width, height), best first, in the form that `predict` takes.

    `predict` without boxes finds more faces and fewer false ones, since the cascade checks each.
    """
    images, detector = checked_images(images), detector or shipped_detector()
    workers = 1 if len(images) < 2 else None
    return list(
        map_in_order(lambda image: detect_one(detector, image, threshold)[0], images, workers)
    )
