"""The window around a face, and the views and patches sampled from it.

A crop copies pixels and resamples nothing: the image is halved until the face fits, and a
window is cut out. So OpenCV on the host and JAX on the device give the very same crop.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import chex
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Real, UInt8

from jfacecascade._xla import kernel, pack_bytes
from jfacecascade.forks import check_not_forked
from jfacecascade.image.pixels import (
    halve,
    halve_on_host,
    to_colour,
    to_grey,
    to_grey_on_host,
    to_levels,
)
from jfacecascade.pytree import Struct, metadata


@metadata("cropping")
class Cropping:
    """The crops that a model looks at."""

    side: int = 256
    largest_face: int = 152  # the box side, in crop pixels, at which the image is halved once more
    colour: bool = False

    @property
    def window(self) -> int:
        """The side without the black rim, which views repeat outward."""
        return self.side - 2

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.side, self.side, 3) if self.colour else (self.side, self.side)

    def most_halvings(self, image_shape: tuple[int, ...]) -> int:
        """After this many halvings the whole image fits in a crop."""
        return ((max(image_shape[:2]) - 1) // self.window).bit_length()

    def halvings(self, area: Any, image_shape: tuple[int, ...]) -> Any:
        levels = range(self.most_halvings(image_shape))
        return sum(1 * (area >= self.largest_face**2 * 4.0**n) for n in levels)

    def span(self, middle: Any, side: int, step: int, held: Callable) -> tuple[Any, int]:
        """Where the window starts along a side of the image, and its length, in crop pixels.

        It is centred as far as the image allows. `held(value, most)` rounds down into [0, most].
        """
        window = self.window
        room = -(-side // step) - window
        return (held(middle / step - window // 2, room), window) if room > 0 else (0, window + room)


class Crop(Struct):
    """A window of an image. Whatever lies outside it is black."""

    pixels: Real[Array, "h w *rgb"]
    origin: Float[Array, "2"]  # where the centre of the top-left pixel lies in the image
    step: Float[Array, ""]  # image pixels per crop pixel
    image_size: Float[Array, "2"]  # width, height
    blocks: Int[Array, "N *rgb"] | None = None  # see `with_blocks`


def crop_face(
    image: Real[ArrayLike, "H W *rgb"] | Crop,
    box: Float[ArrayLike, "4"],
    cropping: Cropping = Cropping(),
) -> Crop:
    """Cut the window around a box (x, y, width, height). A crop is passed through."""
    check_not_forked()
    if isinstance(image, Crop):
        return with_blocks(image)
    image, box = jnp.asarray(image), lax.stop_gradient(jnp.asarray(box, float))
    chex.assert_shape(image, (None, None) if image.ndim == 2 else (None, None, 3))
    image = to_levels(image)
    (height, width), (x, y) = image.shape[:2], box[:2] + box[2:] / 2

    def cut(halvings: int) -> tuple[Real[Array, "h w *channels"], Float[Array, "2"]]:
        step, part, corner = 2**halvings, image, list[Any]()
        for axis, (middle, side) in enumerate(((y, height), (x, width))):
            start, length = cropping.span(
                middle, side, step, lambda v, most: v.clip(0, most).astype(int)
            )
            if length * step < side:
                rims = [(0, -side % step * (n == axis)) for n in range(image.ndim)]
                part = lax.dynamic_slice_in_dim(
                    jnp.pad(part, rims), start * step, length * step, axis
                )
            corner.insert(0, start)
        part = to_colour(part) if cropping.colour else to_grey(part)
        for _ in range(halvings):
            part = halve(part)
        rims = [
            (1, min(side, cropping.window) + 1 - own)
            for side, own in zip((height, width), part.shape[:2], strict=True)
        ] + [(0, 0)] * cropping.colour
        return jnp.pad(part, rims), (jnp.array(corner, float) - 1) * step + (step - 1) / 2

    halvings = jnp.asarray(cropping.halvings(box[2] * box[3], image.shape))
    levels = [functools.partial(cut, n) for n in range(cropping.most_halvings(image.shape) + 1)]
    pixels, origin = lax.switch(halvings, levels)
    step = jnp.asarray(1 << halvings, float)
    return with_blocks(Crop(pixels, origin, step, jnp.array([width, height], float)))


def crop_face_on_host(
    image: UInt8[np.ndarray, "H W *rgb"], box: Sequence[float], cropping: Cropping
) -> tuple[UInt8[np.ndarray, "h w *channels"], tuple[float, float], int]:
    """`crop_face` with OpenCV, touching only the window. Gives it without the rim, the origin and the step."""
    x, y, width, height = box
    halvings = cropping.halvings(width * height, image.shape)
    step = 1 << halvings
    top, rows = cropping.span(y + height / 2, image.shape[0], step, _held)
    left, columns = cropping.span(x + width / 2, image.shape[1], step, _held)
    window = image[top * step : (top + rows) * step, left * step : (left + columns) * step]
    window = to_colour(window) if cropping.colour else to_grey_on_host(window)
    for _ in range(halvings):
        window = halve_on_host(window)
    origin = (left - 1) * step + (step - 1) / 2, (top - 1) * step + (step - 1) / 2
    return window if window.base is None else window.copy(), origin, step  # lets go of the image


def _held(value: float, most: int) -> int:
    return min(max(int(value), 0), most)


def with_blocks(crop: Crop) -> Crop:
    """Pack each 2 × 2 block of a uint8 crop into one number, so that a view takes a quarter of the look-ups."""
    if crop.blocks is not None or crop.pixels.dtype != jnp.uint8:
        return crop
    return crop.replace(blocks=_blocks(crop.pixels))


@kernel
def _blocks(pixels: UInt8[Array, "h w *rgb"]) -> Int[Array, "N *rgb"]:
    flat, width = jnp.reshape(pixels, (-1, *pixels.shape[2:])), pixels.shape[1]
    return pack_bytes([flat[k:][: len(flat) - width - 1] for k in (0, 1, width, width + 1)])
