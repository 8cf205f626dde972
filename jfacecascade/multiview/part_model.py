"""A tree of deformable parts per view, at low resolution, solved exactly by dynamic programming."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from jfacecascade._xla import kernel
from jfacecascade.descriptors import lbp
from jfacecascade.geometry.frames import Frame
from jfacecascade.image.crops import Crop
from jfacecascade.multiview.views import Views
from jfacecascade.pytree import Struct, static

GRID = 36  # the side, in pixels, of the square in which parts may lie
RESOLUTION = 10 / 0.3  # pixels per box side


class PartModel(Struct, kind="part model"):
    """score = bias + Σ appearance − Σ stiffness × (offset from the parent − rest)², in pixels."""

    appearance: Float[Array, "views P cells bins"]
    rest: Float[Array, "views P 2"]  # the root's is from the grid's first position
    log_stiffness: Float[Array, "views P 2"]
    bias: Float[Array, "views"]
    points: tuple[int, ...] = static()  # the landmark that each part is
    parents: tuple[int, ...] = static()  # each before its children; the root, first, has none (-1)
    sides: tuple[int, ...] = static(default=(10, 5))  # of a part's patch, level by level
    stride: int = static(default=1)  # pixels between the positions that are tried

    @property
    def ticks(self) -> Int[np.ndarray, "G"]:
        return np.arange(0, GRID, self.stride)


class Tree(Struct):
    """Where the parts lie, in which view, on the picture or on its mirror image."""

    side: Int[Array, ""]
    view: Int[Array, ""]
    cells: Int[Array, "P 2"]


def part_codes(
    model: PartModel, views: Views, crop: Crop, frame: Frame
) -> UInt8[Array, "sides L V V"]:
    picture = lbp.fine_view(crop, frame, GRID + lbp.patch_side(model.sides), RESOLUTION)
    levels, bins = len(model.sides), model.appearance.shape[-1]
    return jax.vmap(lambda side: lbp.binned_codes(picture, levels, bins, side))(
        jnp.array(views.sides)
    )


def appearance_maps(
    model: PartModel, codes: UInt8[Array, "sides L V V"]
) -> Float[Array, "sides views P G G"]:
    weights = model.appearance.reshape(-1, *model.appearance.shape[2:])
    maps = jnp.stack([lbp.lbp_score_maps(weights, own, model.sides, model.stride) for own in codes])
    maps = kernel(jnp.moveaxis)(maps, -1, 1)
    return maps.reshape(len(codes), *model.rest.shape[:2], *maps.shape[2:])


def deformation_cost(model: PartModel, tree: Tree) -> Float[Array, ""]:
    anchors = jnp.pad(tree.cells, ((0, 1), (0, 0)))[np.array(model.parents)]
    strain = tree.cells - anchors - model.rest[tree.view]
    return jnp.sum(jnp.exp(model.log_stiffness[tree.view]) * strain**2)


def tree_score(
    model: PartModel, codes: UInt8[Array, "sides L V V"], tree: Tree
) -> Float[Array, ""]:
    positions = tree.cells[:, None] - GRID // 2
    scores = lbp.lbp_scores(model.appearance, tree.view, codes[tree.side], positions, model.sides)
    return model.bias[tree.view] + scores.sum() - deformation_cost(model, tree)


def best_tree(model: PartModel, maps: Float[Array, "sides views P G G"]) -> Tree:
    """The side, the view and each part's x, y that maximise the score, given the appearance."""
    grid = maps.shape[-1]
    ticks, totals = model.stride * jnp.arange(grid), list(jnp.moveaxis(maps, 2, 0))
    # Per view, part and axis: the cost of each own position (last) for each of the parent's.
    offsets = ticks - ticks[:, None] - model.rest[..., None, None]
    costs = kernel(lambda: jnp.exp(model.log_stiffness)[..., None, None] * offsets**2)()
    for part in range(len(totals) - 1, 0, -1):
        # The cost is a sum over the axes, so the maximum can be taken over one after the other.
        over_x = _best_rows(totals[part].mT, costs[:, part, 0])
        totals[model.parents[part]] += _best_rows(over_x.mT, costs[:, part, 1])
    roots = totals[0] - costs[:, 0, 0, :1] - costs[:, 0, 1, :1].mT
    scores = roots.max((2, 3)) + model.bias
    side, view = jnp.divmod(jnp.argmax(scores), len(model.bias))
    cells: list[Array] = []
    for part, parent in enumerate(model.parents):
        x, y = cells[parent] if part else (0, 0)
        own = totals[part][side, view] - costs[view, part, 0, x] - costs[view, part, 1, y][:, None]
        cells.append(jnp.stack(jnp.divmod(jnp.argmax(own), grid)[::-1]))
    return Tree(side, view, model.stride * jnp.stack(cells))


def _best_rows(
    scores: Float[Array, "sides views G G"], costs: Float[Array, "views G G"]
) -> Float[Array, "sides views G G"]:
    """For each row of the parent's, the best of a part's rows."""
    return jnp.max(scores[:, :, None] - costs[..., None], 3)


def find_parts(model: PartModel, views: Views, crop: Crop, frame: Frame) -> Tree:
    return best_tree(model, appearance_maps(model, part_codes(model, views, crop, frame)))
