"""Landmark scores that are linear in a pyramid of local binary patterns (Čech et al., eq. 1).

The descriptor has a single 1 among the 256 entries of each cell, so its product with the weights
is one look-up per cell. The codes are comparisons: scores have no gradient in the image.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt8

from jfacecascade._xla import kernel, look_up
from jfacecascade.geometry.frames import Frame
from jfacecascade.image.crops import Crop
from jfacecascade.image.pixels import halve
from jfacecascade.image.sampling import sample_view

PATCH = 0.3  # the patch's side, in face units
CODES = 256
NEIGHBOURS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


def cell_count(sides: tuple[int, ...]) -> int:
    return sum((side - 2) ** 2 for side in sides)


def resolution(sides: tuple[int, ...]) -> float:
    """Pixels per face unit of the view in which the patch is `sides[0]` pixels wide."""
    return sides[0] / PATCH


def code_view(
    crop: Crop, frame: Frame, view_side: int, sides: tuple[int, ...]
) -> UInt8[Array, "L V V"]:
    """The codes of a view of the frame, which is sampled finely and averaged so as not to alias."""
    halvings = int(np.ceil(np.log2(120 / resolution(sides))))
    view = sample_view(crop, frame, view_side << halvings, resolution(sides) * 2**halvings)
    for _ in range(halvings):
        view = halve(view)
    return lbp_codes(lax.stop_gradient(view), len(sides))


@kernel
def _padded(view: Float[Array, "V V"], rim: int) -> Float[Array, "W W"]:
    return jnp.pad(view, (0, rim))


@kernel
def _flat_index(corners: Int[Array, "*shape 2"], width: int) -> Int[Array, "*shape"]:
    return corners[..., 1] * width + corners[..., 0]


@kernel
def lbp_codes(view: Float[Array, "V V"], levels: int) -> UInt8[Array, "L V V"]:
    """Per level and pixel, the code of the 3 × 3 blocks of 2**level pixels whose top left is there."""
    side, codes = len(view), []
    for level in range(levels):
        block = 2**level
        padded = _padded(view, 2 * block)
        blocks = {
            (row, column): padded[row * block :][:side, column * block :][:, :side]
            for row in range(3)
            for column in range(3)
        }
        bits = [(blocks[at] > blocks[1, 1]) << bit for bit, at in enumerate(NEIGHBOURS)]
        codes.append(sum(bits[1:], bits[0]).astype(jnp.uint8))
        view = blocks[0, 0] + blocks[0, 1] + blocks[1, 0] + blocks[1, 1]
    return jnp.stack(codes)


def lbp_scores(
    weights: Float[Array, "D cells 256"],
    codes: UInt8[Array, "L V V"],
    positions: Int[Array, "D P 2"],
    sides: tuple[int, ...],
) -> Float[Array, "D P"]:
    """Each landmark's score at its own positions: x, y in whole pixels from the view's middle."""
    view_side, cells = codes.shape[-1], []
    for level, side in enumerate(sides):
        ticks = np.arange(side - 2) * 2**level
        cells.append(((level * view_side + ticks[:, None]) * view_side + ticks).ravel())
    offsets, room = jnp.asarray(np.concatenate(cells), jnp.int32), view_side - sides[0]
    corners = jnp.clip(positions + room // 2, 0, room)
    starts = _flat_index(corners, view_side)
    rows = jnp.arange(weights.shape[0] * weights.shape[1]).reshape(weights.shape[:2]) * CODES

    @kernel
    def terms() -> Float[Array, "D cells P"]:
        return look_up(
            weights, rows[..., None] + look_up(codes, starts[:, None] + offsets[:, None])
        )

    return terms().sum(1)
