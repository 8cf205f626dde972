"""The grey window around a face, and the views and patches sampled from it.

A crop copies pixels and resamples nothing: the image is halved until the face fits, and a
window is cut out. So OpenCV on the host and JAX on the device give the very same crop.
"""

import math
from collections.abc import Callable
from typing import Any

import chex
import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Real, UInt8

from jfacecascade.geometry.frames import Frame
from jfacecascade.geometry.fusion import fenced
from jfacecascade.pytree import Struct

CROP_SIDE = 256
LARGEST_FACE = 152  # the box side, in crop pixels, at which the image is halved once more
LUMA = (9798, 19235, 3735)  # OpenCV's weights for red, green and blue, out of 2**15


class Crop(Struct):
    """A grey window of an image. Whatever lies outside the image is black."""

    pixels: Real[Array, "S S"]
    origin: Float[Array, "2"]  # where the centre of the top-left pixel lies in the image
    step: Float[Array, ""]  # image pixels per crop pixel
    image_size: Float[Array, "2"]  # width, height
    blocks: Int[Array, "N"] | None = None  # see `with_blocks`


def to_grey(image: Real[Array, "H W *rgb"]) -> Real[Array, "H W"]:
    """Luma of an RGB image, rounded as OpenCV does if the image is uint8."""
    if image.ndim == 2:
        return image
    exact = image.dtype == jnp.uint8
    wide = image.astype(jnp.int32) if exact else image
    luma = LUMA[0] * wide[..., 0] + LUMA[1] * wide[..., 1] + LUMA[2] * wide[..., 2]
    return ((luma + 2**14) >> 15).astype(jnp.uint8) if exact else luma / 2**15


def halve(image: Real[Array, "H W"]) -> Real[Array, "h w"]:
    """Means of 2 × 2 blocks, rounded as OpenCV does if the image is uint8."""
    exact = image.dtype == jnp.uint8
    even = jnp.pad(image, [(0, side % 2) for side in image.shape])
    wide = even.astype(jnp.int32) if exact else even
    total = wide[::2, ::2] + wide[1::2, ::2] + wide[::2, 1::2] + wide[1::2, 1::2]
    return ((total + 2) >> 2).astype(jnp.uint8) if exact else total / 4


def _most_halvings(image_shape: tuple[int, ...]) -> int:
    """After this many halvings the whole image fits in a crop."""
    return ((max(image_shape[:2]) - 1) // CROP_SIDE).bit_length()


def _window(box: Any, image_shape: tuple[int, ...], floor: Callable) -> tuple[Any, ...]:
    """The number of halvings, the step, and x and y of the crop's corner in the halved image."""
    x, y, width, height = box
    limits = (LARGEST_FACE**2 * 4.0**count for count in range(_most_halvings(image_shape)))
    halvings = sum(1 * (width * height >= limit) for limit in limits)
    step = 1 << halvings
    left, top = (
        floor(middle / step) - CROP_SIDE // 2 for middle in (x + width / 2, y + height / 2)
    )
    return halvings, step, left, top


def crop_face(image: Real[ArrayLike, "H W *rgb"] | Crop, box: Float[ArrayLike, "4"]) -> Crop:
    """Cut the window around a box (x, y, width, height). A crop is passed through."""
    if isinstance(image, Crop):
        return with_blocks(image)
    image = jnp.asarray(image)
    chex.assert_shape(image, (None, None) if image.ndim == 2 else (None, None, 3))
    if image.dtype != jnp.uint8:
        image = image.astype(float)
    level = to_grey(image)
    halvings, step, *edges = _window(
        lax.stop_gradient(jnp.asarray(box, float)), image.shape, jnp.floor
    )
    corner, step = jnp.stack(edges), jnp.asarray(step, float)
    origin = corner * step + (step - 1) / 2
    columns, rows = corner.astype(int)[:, None] + jnp.arange(CROP_SIDE)
    pixels = jnp.zeros((CROP_SIDE, CROP_SIDE), level.dtype)
    for count in range(_most_halvings(image.shape) + 1):
        level = halve(level) if count else level
        inside = (
            ((rows >= 0) & (rows < level.shape[0]))[:, None]
            & (columns >= 0)
            & (columns < level.shape[1])
        )
        # Two takes, of rows and then of columns, need no padded copy of the whole image.
        window = level.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        pixels = jnp.where(inside & (halvings == count), window, pixels)
    return with_blocks(Crop(pixels, origin, step, jnp.array(image.shape[1::-1], float)))


def crop_face_on_host(
    image: UInt8[np.ndarray, "H W *rgb"], box: Float[np.ndarray, "4"]
) -> tuple[UInt8[np.ndarray, "h w"], tuple[int, int], tuple[float, float], int]:
    """`crop_face` with OpenCV, touching only the window.

    Gives the part of the crop that is inside the image, its top and left there, the origin and the step.
    """
    halvings, step, x, y = _window(list(box), image.shape, math.floor)
    left, top, right, bottom = (
        max(edge, 0) * step for edge in (x, y, x + CROP_SIDE, y + CROP_SIDE)
    )
    window: np.ndarray = image[top:bottom, left:right]
    if window.size:
        if window.ndim == 3:
            window = cv2.cvtColor(window, cv2.COLOR_RGB2GRAY)
        for _ in range(halvings):
            height, width = window.shape
            if height % 2 or width % 2:
                window = cv2.copyMakeBorder(
                    window, 0, height % 2, 0, width % 2, cv2.BORDER_CONSTANT
                )
            window = cv2.resize(window, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    origin = x * step + (step - 1) / 2, y * step + (step - 1) / 2
    # The copy lets go of the image.
    inside = (
        (window.copy() if window.base is not None else window)
        if window.size
        else np.zeros((0, 0), np.uint8)
    )
    return inside, (max(-y, 0), max(-x, 0)), origin, step


def sample_view(
    crop: Crop, frame: Frame, side: int, resolution: float
) -> Float[Array, "side side"]:
    """A square picture centred on the frame, with `resolution` pixels per face unit. Bilinear."""
    origin, axis = (frame.origin - crop.origin) / crop.step, frame.axis / (crop.step * resolution)
    crop, (height, width) = with_blocks(crop), crop.pixels.shape

    def positions() -> tuple[Float[Array, "side side"], Float[Array, "side side"]]:
        grid = jnp.arange(side) - (side - 1) / 2
        x = origin[0] + axis[0] * grid - axis[1] * grid[:, None]
        y = origin[1] + axis[1] * grid + axis[0] * grid[:, None]
        return jnp.clip(x, 0, width - 1.001), jnp.clip(y, 0, height - 1.001)

    def corners() -> Int[Array, "side side"]:
        x, y = lax.stop_gradient(positions())
        index = jnp.nan_to_num(jnp.floor(y) * width + jnp.floor(x)).astype(jnp.float32)
        # Past 2**23 a float's low bits are the integer; XLA's own conversion is not vectorised.
        return lax.bitcast_convert_type(index + 2.0**23, jnp.int32) & (2**23 - 1)

    def blend(a: Array, b: Array, c: Array, d: Array) -> Float[Array, "side side"]:
        across, down = (along - jnp.floor(along) for along in positions())
        a, b, c, d = (value.astype(across.dtype) for value in (a, b, c, d))
        upper, lower = a + (b - a) * across, c + (d - c) * across
        return upper + (lower - upper) * down

    at = fenced(corners)
    if (blocks := crop.blocks) is None:
        return fenced(
            lambda: blend(*(look_up(crop.pixels, at + k) for k in (0, 1, width, width + 1)))
        )
    packed = fenced(lambda: look_up(blocks, at))
    return fenced(lambda: blend(*(packed >> 8 * byte & 255 for byte in range(4))))


def with_blocks(crop: Crop) -> Crop:
    """Pack each 2 × 2 block of a uint8 crop into one number, so that a view takes a quarter of the look-ups."""
    if crop.blocks is not None or crop.pixels.dtype != jnp.uint8:
        return crop

    def pack() -> Int[Array, "N"]:
        flat, width = jnp.ravel(crop.pixels).astype(jnp.int32), crop.pixels.shape[1]
        a, b, c, d = (flat[k:][: len(flat) - width - 1] for k in (0, 1, width, width + 1))
        return a | b << 8 | c << 16 | d << 24

    return crop.replace(blocks=fenced(pack))


def look_up(table: Array, index: Int[Array, "*shape"]) -> Array:
    """The flattened table's entries at indices that are known to lie inside it."""
    return jnp.ravel(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def sample_patches(
    view: Float[Array, "V V *channels"], centres: Float[Array, "D 2"], side: int
) -> Float[Array, "D side side *channels"]:
    """Bilinear patches at centres given in pixels from the view's middle. They stop at its edge."""
    channels = view.shape[2:]
    corners = jnp.clip(centres + (len(view) - side) / 2, 0, len(view) - side - 0.001)

    def patch(corner: Float[Array, "2"]) -> Float[Array, "side side *channels"]:
        whole = corner.astype(jnp.int32)
        across, down = corner - whole
        start = (whole[1], whole[0], *(jnp.int32(0) for _ in channels))
        block = lax.dynamic_slice(
            view, start, (side + 1, side + 1, *channels), allow_negative_indices=False
        )
        rows = block[:-1] + (block[1:] - block[:-1]) * down
        return rows[:, :-1] + (rows[:, 1:] - rows[:, :-1]) * across

    return fenced(lambda: jax.vmap(patch)(corners))
