"""The grey window around a face, and the views and patches sampled from it.

A crop copies pixels and resamples nothing: the image is halved until the face fits, and a
window is cut out. So OpenCV on the host and JAX on the device give the very same crop.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import chex
import cv2
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Real, UInt8

from jfacecascade._xla import fenced
from jfacecascade.image.pixels import halve, to_grey, to_grey_on_host
from jfacecascade.pytree import Struct

CROP_SIDE = 256
WINDOW = CROP_SIDE - 2  # a crop has a black rim, which views repeat outward
LARGEST_FACE = 152  # the box side, in crop pixels, at which the image is halved once more


class Crop(Struct):
    """A grey window of an image. Whatever lies outside it is black."""

    pixels: Real[Array, "h w"]
    origin: Float[Array, "2"]  # where the centre of the top-left pixel lies in the image
    step: Float[Array, ""]  # image pixels per crop pixel
    image_size: Float[Array, "2"]  # width, height
    blocks: Int[Array, "N"] | None = None  # see `with_blocks`


def _most_halvings(image_shape: tuple[int, ...]) -> int:
    """After this many halvings the whole image fits in a crop."""
    return ((max(image_shape[:2]) - 1) // WINDOW).bit_length()


def _halvings(area: Any, image_shape: tuple[int, ...]) -> Any:
    return sum(1 * (area >= LARGEST_FACE**2 * 4.0**n) for n in range(_most_halvings(image_shape)))


def _span(middle: Any, side: int, step: int, held: Callable) -> tuple[Any, int]:
    """Where the window starts along a side of the image, and its length, in crop pixels.

    It is centred as far as the image allows. `held(value, most)` rounds down into [0, most].
    """
    room = -(-side // step) - WINDOW
    return (held(middle / step - WINDOW // 2, room), WINDOW) if room > 0 else (0, WINDOW + room)


def crop_face(image: Real[ArrayLike, "H W *rgb"] | Crop, box: Float[ArrayLike, "4"]) -> Crop:
    """Cut the window around a box (x, y, width, height). A crop is passed through."""
    if isinstance(image, Crop):
        return with_blocks(image)
    image, box = jnp.asarray(image), lax.stop_gradient(jnp.asarray(box, float))
    chex.assert_shape(image, (None, None) if image.ndim == 2 else (None, None, 3))
    if image.dtype != jnp.uint8:
        image = image.astype(float)
    (height, width), (x, y) = image.shape[:2], box[:2] + box[2:] / 2

    def cut(halvings: int) -> tuple[Real[Array, "h w"], Float[Array, "2"]]:
        step, part, corner = 2**halvings, image, list[Any]()
        for axis, (middle, side) in enumerate(((y, height), (x, width))):
            start, length = _span(middle, side, step, lambda v, most: v.clip(0, most).astype(int))
            if length * step < side:
                rims = [(0, -side % step * (n == axis)) for n in range(image.ndim)]
                part = lax.dynamic_slice_in_dim(
                    jnp.pad(part, rims), start * step, length * step, axis
                )
            corner.insert(0, start)
        part = fenced(lambda: to_grey(part))
        for _ in range(halvings):
            part = fenced(functools.partial(halve, part))
        rims = [
            (1, min(side, WINDOW) + 1 - own)
            for side, own in zip((height, width), part.shape, strict=True)
        ]
        return jnp.pad(part, rims), (jnp.array(corner, float) - 1) * step + (step - 1) / 2

    halvings = jnp.asarray(_halvings(box[2] * box[3], image.shape))
    levels = [functools.partial(cut, n) for n in range(_most_halvings(image.shape) + 1)]
    pixels, origin = lax.switch(halvings, levels)
    step = jnp.asarray(1 << halvings, float)
    return with_blocks(Crop(pixels, origin, step, jnp.array([width, height], float)))


def crop_face_on_host(
    image: UInt8[np.ndarray, "H W *rgb"], box: Sequence[float]
) -> tuple[UInt8[np.ndarray, "h w"], tuple[float, float], int]:
    """`crop_face` with OpenCV, touching only the window. Gives it without the rim, the origin and the step."""
    x, y, width, height = box
    halvings = _halvings(width * height, image.shape)
    step = 1 << halvings
    top, rows = _span(y + height / 2, image.shape[0], step, _held)
    left, columns = _span(x + width / 2, image.shape[1], step, _held)
    window: np.ndarray = to_grey_on_host(
        image[top * step : (top + rows) * step, left * step : (left + columns) * step]
    )
    for _ in range(halvings):
        below, beside = len(window) % 2, window.shape[1] % 2
        if below or beside:
            window = cv2.copyMakeBorder(window, 0, below, 0, beside, cv2.BORDER_CONSTANT)
        window = cv2.resize(window, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    origin = (left - 1) * step + (step - 1) / 2, (top - 1) * step + (step - 1) / 2
    return window if window.base is None else window.copy(), origin, step  # lets go of the image


def _held(value: float, most: int) -> int:
    return min(max(int(value), 0), most)


def with_blocks(crop: Crop) -> Crop:
    """Pack each 2 × 2 block of a uint8 crop into one number, so that a view takes a quarter of the look-ups."""
    if crop.blocks is not None or crop.pixels.dtype != jnp.uint8:
        return crop

    def pack() -> Int[Array, "N"]:
        flat, width = jnp.ravel(crop.pixels).astype(jnp.int32), crop.pixels.shape[1]
        a, b, c, d = (flat[k:][: len(flat) - width - 1] for k in (0, 1, width, width + 1))
        return a | b << 8 | c << 16 | d << 24

    return crop.replace(blocks=fenced(pack))
