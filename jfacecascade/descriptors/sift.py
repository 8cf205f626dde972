"""Lowe's SIFT descriptor at given points, differentiable in their position and in the image."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jfacecascade._xla import kernel, matmul
from jfacecascade.descriptors.features import Descriptor, Features, State, upright_frame
from jfacecascade.image.crops import Crop
from jfacecascade.image.pixels import halve
from jfacecascade.image.sampling import sample_patches, sample_view
from jfacecascade.pytree import static

CELLS, BINS = 4, 8
SIFT_LENGTH = 2 * CELLS * CELLS * BINS
CELL_PIXELS = 3
REACH = 0.65  # how far from the frame's centre a landmark may lie, in face units


def sift(
    picture: Float[Array, "V V"], centres: Float[Array, "D 2"], cell: int = CELL_PIXELS
) -> Float[Array, "D 128"]:
    """Unit-length upright descriptors in OpenCV's order, at centres in pixels from the middle.

    `cell` is the width of a histogram cell in pixels, 1.5 × OpenCV's keypoint size. The caller
    blurs the picture.
    """
    side = (CELLS + 1) * cell - 1
    patches = sample_patches(picture, centres, side + 2)
    dx = (patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]).reshape(len(centres), 1, -1)
    dy = (patches[:, :-2, 1:-1] - patches[:, 2:, 1:-1]).reshape(len(centres), 1, -1)
    strength, direction = _polar(dx, dy)
    apart = jnp.abs(direction - jnp.arange(BINS)[:, None])
    votes = strength * jnp.maximum(1 - jnp.minimum(apart, BINS - apart), 0)

    offsets = (np.arange(side) - (side - 1) / 2) / cell
    tents = np.maximum(1 - np.abs(offsets[:, None] - (np.arange(CELLS) - (CELLS - 1) / 2)), 0)
    pool = tents * np.exp(-(offsets[:, None] ** 2) / (CELLS**2 / 2))
    histograms = matmul(votes, np.kron(pool, pool).astype(np.float32))
    return _unit_length(
        jnp.minimum(_unit_length(histograms.swapaxes(1, 2).reshape(len(centres), -1), 1.0), 0.2),
        1e-6,
    )


@kernel
def _polar(dx: Array, dy: Array) -> tuple[Array, Array]:
    """A gradient's length, and its direction in bins from 0 to 8; smooth enough at zero."""
    wide, tall = jnp.abs(dx), jnp.abs(dy)
    ratio = jnp.minimum(wide, tall) / (jnp.maximum(wide, tall) + 1e-3)
    # Within 0.3° of the arctangent, which XLA does not vectorise on a CPU.
    octant = ratio * (1 + 0.3476 * (1 - ratio))
    direction = jnp.where(wide >= tall, octant, 2 - octant)
    direction = jnp.where(dx < 0, 4 - direction, direction)
    return jnp.sqrt(dx**2 + dy**2 + 1e-4) - 1e-2, jnp.where(dy < 0, 8 - direction, direction)


def _unit_length(values: Float[Array, "D N"], floor: float) -> Float[Array, "D N"]:
    return values * lax.rsqrt(jnp.sum(values**2, -1, keepdims=True) + floor)


@kernel
def _smoothed(picture: Float[Array, "V V"]) -> Float[Array, "V-1 V-1"]:
    """Means of overlapping 2 × 2 blocks: the blur before the gradients, which keeps the middle in place."""
    return (picture[:-1, :-1] + picture[1:, :-1] + picture[:-1, 1:] + picture[1:, 1:]) / 4


class SiftDescriptor(Descriptor, kind="sift"):
    """SIFT at two scales at each landmark of the upright face, with the current shape as the context."""

    projection: Float[Array, "256 K"]  # principal components, or the identity
    cell: float = static()  # of the finer scale, in face units; the other's is twice as wide
    upright: bool = static(default=True)

    @property
    def view_side(self) -> int:
        return 2 * (round(REACH * CELL_PIXELS / self.cell) + (CELLS + 1) * CELL_PIXELS)

    def __call__(self, crop: Crop, state: State) -> Features:
        frame = upright_frame(state) if self.upright else state.frame
        resolution = CELL_PIXELS / self.cell
        fine = sample_view(crop, frame, self.view_side, resolution)
        places = frame.from_pixels(state.landmarks)
        coarse = _smoothed(halve(fine))
        both = [sift(_smoothed(fine), places * resolution), sift(coarse, places * resolution / 2)]
        # The square root (RootSIFT) keeps one strong edge from ruling the regression.
        local = matmul(jnp.sqrt(jnp.concatenate(both, 1) + 1e-3), self.projection)
        return Features(local, places.ravel(), frame)
