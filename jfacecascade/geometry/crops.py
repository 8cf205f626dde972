"""The grey window around a face, and the views and patches sampled from it.

A crop copies pixels and resamples nothing: the image is halved until the face fits, and a
window is cut out. So OpenCV on the host and JAX on the device give the very same crop.
"""

from types import ModuleType
from typing import Any

import chex
import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Real, UInt8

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


def _window(xp: ModuleType, box: Any, image_shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The number of halvings, the crop's corner in the halved image, its origin and its step."""
    limits = LARGEST_FACE**2 * 4.0 ** np.arange(_most_halvings(image_shape))
    halvings = (box[2] * box[3] >= limits).sum()
    step = (1 << halvings).astype(box.dtype)
    corner = xp.floor((box[:2] + box[2:] / 2) / step) - CROP_SIDE // 2
    return halvings, corner, corner * step + (step - 1) / 2, step


def crop_face(image: Real[ArrayLike, "H W *rgb"] | Crop, box: Float[ArrayLike, "4"]) -> Crop:
    """Cut the window around a box (x, y, width, height). A crop is passed through as it is."""
    if isinstance(image, Crop):
        return image
    image = jnp.asarray(image)
    chex.assert_shape(image, (None, None) if image.ndim == 2 else (None, None, 3))
    if image.dtype != jnp.uint8:
        image = image.astype(float)
    level = to_grey(image)
    halvings, corner, origin, step = _window(
        jnp, lax.stop_gradient(jnp.asarray(box, float)), image.shape
    )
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
    return Crop(pixels, origin, step, jnp.array(image.shape[1::-1], float))


def crop_face_on_host(
    image: UInt8[np.ndarray, "H W *rgb"], box: Float[np.ndarray, "4"]
) -> tuple[UInt8[np.ndarray, "S S"], Float[np.ndarray, "2"], float]:
    """`crop_face` with OpenCV, touching only the window. Gives the pixels, origin and step."""
    pixels = np.zeros((CROP_SIDE, CROP_SIDE), np.uint8)
    halvings, corner, origin, step = _window(np, box, image.shape)
    x, y = int(corner[0]), int(corner[1])
    left, top, right, bottom = (
        max(edge, 0) << int(halvings) for edge in (x, y, x + CROP_SIDE, y + CROP_SIDE)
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
        left, top = max(-x, 0), max(-y, 0)
        pixels[top : top + window.shape[0], left : left + window.shape[1]] = window
    return pixels, origin, step


def sample_view(
    crop: Crop, frame: Frame, side: int, resolution: float
) -> Float[Array, "side side"]:
    """A square picture centred on the frame, with `resolution` pixels per face unit. Bilinear."""
    origin, axis = (frame.origin - crop.origin) / crop.step, frame.axis / (crop.step * resolution)

    def sample() -> Float[Array, "side side"]:
        grid = jnp.arange(side) - (side - 1) / 2
        x = origin[0] + axis[0] * grid - axis[1] * grid[:, None]
        y = origin[1] + axis[1] * grid + axis[0] * grid[:, None]
        return interpolate(crop.pixels, x, y)

    return fenced(sample)


def interpolate(
    pixels: Real[Array, "H W"], x: Float[Array, "*shape"], y: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """Bilinear values at positions, which stop at the picture's edge."""
    height, width = pixels.shape
    x, y = jnp.clip(x, 0, width - 1.001), jnp.clip(y, 0, height - 1.001)
    column, row = x.astype(jnp.int32), y.astype(jnp.int32)
    flat, corner = pixels.ravel(), row * width + column
    a, b, c, d = (
        flat.at[corner + shift]
        .get(mode="promise_in_bounds", wrap_negative_indices=False)
        .astype(x.dtype)
        for shift in (0, 1, width, width + 1)
    )
    upper, lower = a + (b - a) * (x - column), c + (d - c) * (x - column)
    return upper + (lower - upper) * (y - row)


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
