"""Cutting a turned square out of an image without aliasing, on the host and on the device.

Both first bring its surroundings to the crop's scale, with a filter as wide as that needs, and then turn them.
"""

import math

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Complex, Float, UInt8
from PIL import Image

RIM = 4  # pixels for the filters, around the circle that holds the square


def cut_square(
    image: Float[Array, "H W C"],
    centre: Complex[Array, ""],
    edge: Complex[Array, ""],
    size: int,
    reflects: bool,
) -> Float[Array, "size size C"]:
    """`centre` and the top `edge`, from left to right, are x + iy in the image's pixels."""
    zoom, side = jnp.minimum(size / abs(edge), 1), math.ceil(size * 2**0.5) + 2 * RIM
    bounds = np.array(image.shape[:2])
    # On whole pixels of the scaled image, so that one that is not scaled is only copied.
    corner = jnp.floor(jnp.array([centre.imag, centre.real]) * zoom - side / 2)
    around = jax.image.scale_and_translate(
        image, (side, side, image.shape[2]), (0, 1), jnp.full(2, zoom), -corner, "cubic"
    )
    ticks = (np.arange(size) + 0.5) / size - 0.5
    spots = centre + edge * (ticks + 1j * ticks[:, None])
    places = jnp.stack([spots.imag, spots.real], -1) + 0.5
    if reflects:
        places = abs((places + bounds) % (2 * bounds) - bounds)
        places = jnp.clip(places, 0.5 / zoom, bounds - 0.5 / zoom)
    rows_and_columns = list(jnp.moveaxis(places * zoom - corner - 0.5, -1, 0))
    return jax.vmap(lambda plane: map_coordinates(plane, rows_and_columns, 1), -1, -1)(around)


def cut_square_on_host(
    image: UInt8[np.ndarray, "H W *rgb"], centre: complex, edge: complex, size: int, reflects: bool
) -> UInt8[np.ndarray, "size size *rgb"]:
    """The same with Pillow and OpenCV, touching only the square's surroundings."""
    zoom, middle = min(size / abs(edge), 1), np.array([centre.real, centre.imag])
    reach, bounds = (abs(edge.real) + abs(edge.imag)) / 2 + RIM / zoom, np.array(image.shape[1::-1])
    low = np.clip(middle - reach, 0, bounds - 1).astype(int)
    high = np.clip(middle + reach + 1, low + 1, bounds).astype(int)
    around = image[low[1] : high[1], low[0] : high[0]]
    sides = np.ceil((high - low) * zoom).astype(int)
    if zoom < 1:
        around = np.asarray(
            Image.fromarray(around).resize(sides.tolist(), Image.Resampling.BICUBIC)
        )
    turn = np.array([[edge.real, -edge.imag], [edge.imag, edge.real]]) / size
    first = middle - turn.sum(1) * (size - 1) / 2 - low + 0.5
    matrix = np.column_stack([turn, first]) * (sides / (high - low))[:, None] - [0, 0, 0.5]
    return cv2.warpAffine(  # type: ignore[return-value]
        around,
        matrix,
        (size, size),
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT if reflects else cv2.BORDER_CONSTANT,
    )
