"""Landmark scores that are linear in a pyramid of local binary patterns (Čech et al., eq. 1).

The descriptor has a single 1 among the entries of each cell, so its product with the weights is
one look-up per cell. The codes are comparisons: scores have no gradient in the image.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, UInt8

from jfacecascade._xla import kernel, look_up
from jfacecascade.geometry.frames import Frame
from jfacecascade.image.crops import Crop
from jfacecascade.image.pixels import halve
from jfacecascade.image.sampling import sample_view

NEIGHBOURS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
BITS = np.arange(256)[:, None] >> np.arange(8) & 1
# Ojala's uniform patterns have one bright arc. Weights with fewer than 256 bins have one for each
# of those, and a last one for all the rest.
UNIFORM = np.flatnonzero((np.roll(BITS, 1, 1) != BITS).sum(1) <= 2)
UNIFORM_BINS = len(UNIFORM) + 1


def cell_count(sides: tuple[int, ...]) -> int:
    return sum((side - 2) ** 2 for side in sides)


def patch_side(sides: tuple[int, ...]) -> int:
    """In pixels. Level n is `sides[n]` blocks of 2**n pixels wide, and all share their centre."""
    return max(side << level for level, side in enumerate(sides))


def fine_view(crop: Crop, frame: Frame, side: int, resolution: float) -> Float[Array, "V V"]:
    """A view of the frame, which is sampled finely and averaged so as not to alias."""
    halvings = int(np.ceil(np.log2(120 / resolution)))
    view = sample_view(crop, frame, side << halvings, resolution * 2**halvings)
    for _ in range(halvings):
        view = halve(view)
    return lax.stop_gradient(view)


def binned_codes(
    view: Float[Array, "V V"], levels: int, bins: int, mirrored: Bool[ArrayLike, ""] = False
) -> UInt8[Array, "L V V"]:
    """The codes of a view or of its mirror image, for weights with this many bins."""
    codes = lbp_codes(kernel(jnp.where)(mirrored, view[:, ::-1], view), levels)
    if bins == len(BITS):
        return codes
    table = np.full(len(BITS), len(UNIFORM), np.uint8)
    table[UNIFORM] = np.arange(len(UNIFORM))
    return kernel(look_up)(table, codes.astype(jnp.int32))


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


def _cell_corners(sides: tuple[int, ...]) -> Int[np.ndarray, "cells 3"]:
    """Each cell's level, row and column in the patch."""
    cells = []
    for level, side in enumerate(sides):
        ticks = (patch_side(sides) - (side << level)) // 2 + (np.arange(side - 2) << level)
        cells += [(level, row, column) for row in ticks for column in ticks]
    return np.array(cells, np.int32)


def lbp_scores(
    weights: Float[Array, "views D cells bins"],
    view: Int[ArrayLike, ""],
    codes: UInt8[Array, "L V V"],
    positions: Int[Array, "D P 2"],
    sides: tuple[int, ...],
) -> Float[Array, "D P"]:
    """Each landmark's score, by one view's weights, at its own x, y in pixels from the middle."""
    (_, count, cells, bins), side = weights.shape, codes.shape[-1]
    offsets = jnp.asarray(_cell_corners(sides) @ np.array([side**2, side, 1], np.int32))
    room = side - patch_side(sides)
    starts = _flat_index(jnp.clip(positions + room // 2, 0, room), side)
    rows = (view * count * cells + jnp.arange(count * cells).reshape(count, cells)) * bins

    @kernel
    def terms() -> Float[Array, "D cells P"]:
        return look_up(
            weights, rows[..., None] + look_up(codes, starts[:, None] + offsets[:, None])
        )

    return terms().sum(1)


def lbp_score_maps(
    weights: Float[Array, "N cells bins"],
    codes: UInt8[Array, "L V V"],
    sides: tuple[int, ...],
    stride: int,
) -> Float[Array, "G G N"]:
    """All the scores on a grid of positions. One look-up fetches a cell's weight for all N."""
    count, _, bins = weights.shape
    grid = codes.shape[-1] - patch_side(sides)
    table = kernel(lambda: weights.reshape(count, -1).T)()

    @kernel
    def rows() -> Int[Array, "cells G G"]:
        corners = _cell_corners(sides).tolist()
        seen = jnp.stack(
            [codes[level, y : y + grid : stride, x : x + grid : stride] for level, y, x in corners]
        )
        return seen + bins * jnp.arange(len(seen))[:, None, None]

    return _summed_rows(table, rows())


@kernel
def _summed_rows(table: Float[Array, "R N"], rows: Int[Array, "C G G"]) -> Float[Array, "G G N"]:
    # Written out, the terms are added as they are fetched; a reduction would first store them all.
    first, *others = (
        table.at[own].get(mode="promise_in_bounds", wrap_negative_indices=False) for own in rows
    )
    return sum(others, first)
