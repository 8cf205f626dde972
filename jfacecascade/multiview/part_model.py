"""A tree-shaped deformable part model at low resolution, solved exactly by dynamic programming."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from jfacecascade.descriptors.lbp import code_view, lbp_scores, resolution
from jfacecascade.geometry.frames import Frame
from jfacecascade.image.crops import Crop
from jfacecascade.pytree import Struct, static

SIDES = (10, 5)
GRID = 36  # positions along each axis, a pixel apart
RESOLUTION = resolution(SIDES)


class PartModel(Struct, kind="part model"):
    """score = Σ appearance − Σ stiffness × (offset from the parent − rest)², in grid steps."""

    appearance: Float[Array, "P cells 256"]
    rest: Float[Array, "P 2"]  # the root's is from the grid's first position
    log_stiffness: Float[Array, "P 2"]
    points: tuple[int, ...] = static()  # the landmark that each part is
    parents: tuple[int, ...] = static()  # each before its children; the root, first, has none (-1)


def part_codes(crop: Crop, frame: Frame) -> UInt8[Array, "L V V"]:
    return code_view(crop, frame, GRID + SIDES[0], SIDES)


def appearance_scores(
    model: PartModel, codes: UInt8[Array, "L V V"], cells: Int[Array, "P N 2"]
) -> Float[Array, "P N"]:
    return lbp_scores(model.appearance, codes, cells - GRID // 2, SIDES)


def all_cells() -> Int[np.ndarray, "G G 2"]:
    """x, y of every position, row by row."""
    return np.stack(np.meshgrid(np.arange(GRID), np.arange(GRID)), -1)


def appearance_maps(model: PartModel, codes: UInt8[Array, "L V V"]) -> Float[Array, "P G G"]:
    cells = jnp.broadcast_to(all_cells().reshape(-1, 2), (len(model.points), GRID**2, 2))
    return appearance_scores(model, codes, cells).reshape(-1, GRID, GRID)


def deformation_cost(model: PartModel, cells: Int[Array, "P 2"]) -> Float[Array, ""]:
    anchors = jnp.pad(cells, ((0, 1), (0, 0)))[np.array(model.parents)]
    return jnp.sum(jnp.exp(model.log_stiffness) * (cells - anchors - model.rest) ** 2)


def best_cells(model: PartModel, maps: Float[Array, "P G G"]) -> Int[Array, "P 2"]:
    """The x, y of each part that maximise the maps' sum less the deformation cost."""
    ticks, totals = jnp.arange(maps.shape[-1]), list(maps)
    # Per part and axis: the cost of each own position (last) for each of the parent's.
    offsets = ticks - ticks[:, None] - model.rest[..., None, None]
    costs = jnp.exp(model.log_stiffness)[..., None, None] * offsets**2
    for part in range(len(maps) - 1, 0, -1):
        # The cost is a sum over the axes, so the maximum can be taken over one after the other.
        over_x = jnp.max(totals[part][:, None] - costs[part, 0], -1)
        totals[model.parents[part]] += jnp.max(over_x - costs[part, 1][..., None], 1)
    cells: list[Array] = []
    for part, parent in enumerate(model.parents):
        x, y = cells[parent] if part else (0, 0)
        best = jnp.argmax(totals[part] - costs[part, 0, x] - costs[part, 1, y][:, None])
        cells.append(jnp.stack([best % len(ticks), best // len(ticks)]))
    return jnp.stack(cells)


def find_parts(model: PartModel, crop: Crop, frame: Frame) -> Float[Array, "P 2"]:
    """The parts' best positions in the frame, in image pixels."""
    cells = best_cells(model, appearance_maps(model, part_codes(crop, frame)))
    return frame.to_pixels((cells - GRID // 2) / RESOLUTION)
