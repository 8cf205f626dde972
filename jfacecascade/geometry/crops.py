"""The grey window around a face, and the views and patches sampled from it.

A crop copies pixels and resamples nothing: the image is halved until the face fits, and a
window is cut out. So OpenCV on the host and JAX on the device give the very same crop.
"""

import functools
from collections.abc import Callable, Sequence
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
WINDOW = CROP_SIDE - 2  # a crop has a black rim, which views repeat outward
LARGEST_FACE = 152  # the box side, in crop pixels, at which the image is halved once more
LUMA = (9798, 19235, 3735)  # OpenCV's weights for red, green and blue, out of 2**15


class Crop(Struct):
    """A grey window of an image. Whatever lies outside it is black."""

    pixels: Real[Array, "h w"]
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


def to_grey_on_host(
    image: UInt8[np.ndarray, "H W *rgb"], room: UInt8[np.ndarray, "H W"] | None = None
) -> UInt8[np.ndarray, "H W"]:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY, room) if image.ndim == 3 else image  # type: ignore[return-value]


def halve(image: Real[Array, "H W"]) -> Real[Array, "h w"]:
    """Means of 2 × 2 blocks, rounded as OpenCV does if the image is uint8."""
    exact = image.dtype == jnp.uint8
    even = jnp.pad(image, [(0, side % 2) for side in image.shape])
    wide = even.astype(jnp.uint16) if exact else even
    total = wide[::2, ::2] + wide[1::2, ::2] + wide[::2, 1::2] + wide[1::2, 1::2]
    return ((total + 2) >> 2).astype(jnp.uint8) if exact else total / 4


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
        return jnp.clip(x, 0, width - 1.0001), jnp.clip(y, 0, height - 1.0001)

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
