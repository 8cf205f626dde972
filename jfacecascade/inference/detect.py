"""Running the detector on images of any size through a few fixed canvases."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from jfacecascade.detector.canvas import (
    Canvas,
    canvases_for,
    on_canvas,
    tile_corners,
    tile_zooms,
    unzoomed,
    whole_in_tile,
    zoomed,
)
from jfacecascade.detector.network import Detector
from jfacecascade.detector.search import find_candidates
from jfacecascade.detector.suppression import THRESHOLD, outdone
from jfacecascade.image.pixels import to_grey_on_host
from jfacecascade.inference.checks import checked_detector, checked_images
from jfacecascade.io.checkpoints.store import SHIPPED, load
from jfacecascade.io.trace_cache import kept_jit
from jfacecascade.runtime.threads import map_in_order


def _find(
    detector: Detector, canvas: Array, threshold: Array, max_faces: int
) -> Float[Array, "K 6"]:
    found = find_candidates(detector, canvas, max_faces, threshold)
    return jnp.column_stack([found.box, found.confidence, found.roll])


_find_faces = kept_jit(_find, static=("max_faces",))
_load_detector = functools.cache(lambda name, device: load(SHIPPED / name, sharding=device))
_loading = threading.Lock()


def shipped_detector(device: jax.Device | None = None, name: str = "detector") -> Detector:
    with _loading:
        return _load_detector(name, device)


def detect_one(
    detector: Detector, image: UInt8[np.ndarray, "H W *rgb"], threshold: float
) -> tuple[Float[np.ndarray, "K 4"], Float[np.ndarray, "K"], Float[np.ndarray, "K"]]:
    """One image's candidates with their confidences and rolls, best first."""
    grey = to_grey_on_host(image)

    def search(picture: UInt8[np.ndarray, "h w"], canvas: Canvas) -> list[np.ndarray]:
        placed = on_canvas(picture, canvas.shape)
        found = np.asarray(
            _find_faces(detector, placed, np.float32(threshold), max_faces=canvas.max_faces)
        )
        found = found[: np.count_nonzero(found[:, 4])]
        return [found[:, :4], *found[:, 4:].T]

    for canvas in canvases_for(*grey.shape):
        boxes, confidence, rolls = search(zoomed(grey, canvas.zoom), canvas)
        if len(boxes) < canvas.max_faces / 2:  # else a crowd may have used up the close looks
            break
    parts = [(unzoomed(boxes, canvas.zoom), confidence, rolls)]
    for zoom in tile_zooms(canvas.zoom):
        picture = zoomed(grey, zoom)
        for top, left in tile_corners(picture.shape, canvas.shape):
            rest = picture[top:, left:]
            boxes, confidence, rolls = search(rest, canvas)
            kept = whole_in_tile(boxes, (top, left), rest.shape, canvas.shape)
            shift = np.array([left, top, 0, 0], np.float32)
            parts.append((unzoomed(boxes[kept] + shift, zoom), confidence[kept], rolls[kept]))
    if len(parts) == 1:
        return parts[0]
    boxes, confidence, rolls = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(-confidence, kind="stable")
    return boxes[order], confidence[order], rolls[order]


def detect(
    images: Any, *, threshold: float = THRESHOLD, detector: Detector | None = None
) -> Sequence[Float[np.ndarray, "K 4"]]:
    """Each image's face boxes (x, y, width, height), best first, in the form that `predict` takes.

    `predict` without boxes finds more faces and fewer false ones, since the cascade checks each.
    It also knows which way up each face is, which a box does not say.
    """
    images, detector = checked_images(images), checked_detector(detector or shipped_detector())

    def boxes_in(image: np.ndarray) -> Float[np.ndarray, "K 4"]:
        boxes, confidence, _ = detect_one(detector, image, threshold)
        return boxes[~outdone(boxes, confidence)]

    return list(map_in_order(boxes_in, images, 1 if len(images) < 2 else None))
