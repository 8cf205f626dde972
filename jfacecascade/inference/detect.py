"""Running the detector on images of any size through a few fixed canvases."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from jfacecascade.detector.network import Detector
from jfacecascade.detector.search import find_candidates
from jfacecascade.detector.suppression import THRESHOLD, outdone
from jfacecascade.image.pixels import to_grey_on_host
from jfacecascade.inference.checks import checked_images
from jfacecascade.io.checkpoints.store import SHIPPED, load
from jfacecascade.io.trace_cache import kept_jit
from jfacecascade.runtime.threads import map_in_order

# Short side, long side, the most faces to report, and the least zoom. An image goes on the first
# canvas that holds it. Half size keeps faces of 40 px; large photos, which take longer to decode than
# to search, get some margin.
CANVASES = ((240, 320, 32, 0.5), (384, 512, 128, 0.65), (544, 704, 256, 0.65), (768, 1024, 1024, 0))
HALF_PIXEL = np.array([0.5, 0.5, 0, 0], np.float32)


def _find(
    detector: Detector, canvas: Array, threshold: Array, max_faces: int
) -> Float[Array, "K 5"]:
    found = find_candidates(detector, canvas, max_faces, threshold)
    return jnp.column_stack([found.box, found.confidence])


_find_faces = kept_jit(_find, static=("max_faces",))
_load_detector = functools.cache(lambda device: load(SHIPPED / "detector", sharding=device))
_loading = threading.Lock()


def shipped_detector(device: jax.Device | None = None) -> Detector:
    with _loading:
        return _load_detector(device)


def _on_canvas(grey: np.ndarray, zoom: float, shape: tuple[int, int]) -> UInt8[np.ndarray, "H W"]:
    """The image, zoomed without aliasing, in the top left of a black canvas."""
    while zoom <= 0.5 and min(grey.shape) > 1:
        grey, zoom = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 2 * zoom
    if grey.shape == shape and zoom == 1:
        return grey
    canvas = np.zeros(shape, np.uint8)
    if min(grey.shape) * zoom > 1:
        grey = cv2.resize(grey, None, fx=zoom, fy=zoom)[: shape[0], : shape[1]]
        canvas[: len(grey), : grey.shape[1]] = grey
    return canvas


def detect_one(
    detector: Detector, image: UInt8[np.ndarray, "H W *rgb"], threshold: float
) -> tuple[Float[np.ndarray, "K 4"], Float[np.ndarray, "K"]]:
    """One image's candidates and their confidences, best first."""
    grey = to_grey_on_host(image)
    for short, long, max_faces, least_zoom in CANVASES:
        zoom = min(short / min(grey.shape), long / max(grey.shape), 2.0)
        if zoom < least_zoom:
            continue
        canvas = _on_canvas(
            grey, zoom, (short, long) if grey.shape[1] >= len(grey) else (long, short)
        )
        found = np.asarray(
            _find_faces(detector, canvas, np.float32(threshold), max_faces=max_faces)
        )
        found = found[: np.count_nonzero(found[:, 4])]
        if len(found) < max_faces / 2:  # else a crowd may have used up the close looks
            break
    return (found[:, :4] + HALF_PIXEL) / zoom - HALF_PIXEL, found[:, 4]


def detect(
    images: Any, *, threshold: float = THRESHOLD, detector: Detector | None = None
) -> Sequence[Float[np.ndarray, "K 4"]]:
    """Each image's face boxes (x, y, width, height), best first, in the form that `predict` takes.

    `predict` without boxes finds more faces and fewer false ones, since the cascade checks each.
    """
    images, detector = checked_images(images), detector or shipped_detector()

    def boxes_in(image: np.ndarray) -> Float[np.ndarray, "K 4"]:
        boxes, confidence = detect_one(detector, image, threshold)
        return boxes[~outdone(boxes, confidence)]

    return list(map_in_order(boxes_in, images, 1 if len(images) < 2 else None))
