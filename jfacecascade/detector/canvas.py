"""Fitting an image of any size to the detector, through a few fixed canvases."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Real

from jfacecascade.image.pixels import halve

# Short side, long side, the most faces to report, and the least zoom. An image goes on the first
# canvas that holds it. Half size keeps faces of 40 px; large photos, which take longer to decode than
# to search, get some margin.
CANVASES = ((240, 320, 32, 0.5), (384, 512, 128, 0.65), (544, 704, 256, 0.65), (768, 1024, 1024, 0))
# What the last canvas would shrink further than the first of these is also searched in tiles, at
# the second.
WHOLE_ZOOM, TILE_ZOOM = 0.5, 0.6
# Tiles overlap by this much, in which a face of TILE_FACE fits. Larger faces are left to tiles that
# are TILE_STEP times coarser, and in the end to the whole picture.
TILE_OVERLAP, TILE_FACE, TILE_STEP = 160, 128, 4
HALF_PIXEL = np.array([0.5, 0.5, 0, 0], np.float32)


class Canvas(NamedTuple):
    shape: tuple[int, int]
    zoom: float
    max_faces: int


def canvases_for(height: int, width: int) -> Iterator[Canvas]:
    """The canvases that hold a whole image in enough detail, smallest first. The last holds any."""
    for short, long, max_faces, least_zoom in CANVASES:
        zoom = min(short / min(height, width), long / max(height, width), 2.0)
        if zoom >= least_zoom:
            yield Canvas((short, long) if width >= height else (long, short), zoom, max_faces)


def zoomed(grey: Real[Any, "H W"], zoom: float) -> Real[Any, "h w"]:
    """The image at another size, without aliasing: by OpenCV if it is a NumPy array, else by JAX."""
    on_host = isinstance(grey, np.ndarray)
    while zoom <= 0.5 and min(grey.shape) > 1:
        grey = (
            cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            if on_host
            else halve(grey)
        )
        zoom *= 2
    if zoom == 1 or min(grey.shape) * zoom <= 1:
        return grey if zoom == 1 else grey[:0, :0]
    if on_host:
        return cv2.resize(grey, None, fx=zoom, fy=zoom)
    shape, zooms = [round(zoom * side) for side in grey.shape], jnp.full(2, zoom)
    return jax.image.scale_and_translate(
        grey.astype(float), shape, (0, 1), zooms, 0 * zooms, "linear", False
    )


def on_canvas(grey: Real[Any, "H W"], shape: tuple[int, int]) -> Real[Any, "h w"]:
    """As much of the image as fits, in the top left of a black canvas."""
    if grey.shape == shape:
        return grey
    part = grey[: shape[0], : shape[1]]
    rims = [(0, side - own) for side, own in zip(shape, part.shape, strict=True)]
    return (np if isinstance(grey, np.ndarray) else jnp).pad(part, rims)


def unzoomed(boxes: Float[Any, "*K 4"], zoom: Any) -> Float[Any, "*K 4"]:
    """Boxes in a `zoomed` image as boxes in the image itself."""
    return (boxes + HALF_PIXEL) / zoom - HALF_PIXEL


def tile_zooms(whole_zoom: float) -> Iterator[float]:
    """The zooms at which an image needs tiles, besides the look at the whole of it."""
    zoom, least = TILE_ZOOM, WHOLE_ZOOM
    while whole_zoom < least:
        yield zoom
        zoom, least = zoom / TILE_STEP, least / TILE_STEP


def tile_corners(image_shape: tuple[int, ...], shape: tuple[int, int]) -> Iterator[tuple[int, ...]]:
    """The top and left of overlapping tiles that cover an image."""
    starts = (
        range(0, max(side - TILE_OVERLAP, 1), own - TILE_OVERLAP)
        for side, own in zip(image_shape, shape, strict=True)
    )
    return itertools.product(*starts)


def whole_in_tile(
    boxes: Float[np.ndarray, "K 4"],
    corner: tuple[int, ...],
    rest: tuple[int, ...],
    shape: tuple[int, int],
) -> Bool[np.ndarray, "K"]:
    """Which boxes are small and clear of the seams. `rest` is the image's shape from the corner on."""
    margin = (TILE_OVERLAP - TILE_FACE) / 4
    low = np.where(corner, margin, -np.inf)[::-1]
    high = np.where(np.greater(rest, shape), np.subtract(shape, margin), np.inf)[::-1]
    clear = (boxes[:, :2] > low) & (boxes[:, :2] + boxes[:, 2:] < high)
    return clear.all(1) & (boxes[:, 2:].max(1) < 1.25 * TILE_FACE)
