"""LBP weights as a product of few numbers, which a few thousand turned faces suffice to learn."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jfacecascade.descriptors import lbp
from jfacecascade.pytree import Struct, static

RANK = 16
MOST_KNOTS = 10  # along a side of one level; the cells of a wider one are interpolated


class Factors(Struct):
    """Similar patterns, neighbouring cells and the views all share what they learn."""

    own: Float[Array, "views D K knots"]
    shared: Float[Array, "1 D K knots"]
    patterns: Float[Array, "K bins"]
    sides: tuple[int, ...] = static()

    def weights(self) -> Float[Array, "views D cells bins"]:
        knots, levels = self.own + self.shared, []
        for side in self.sides:
            tents = _tents(side - 2)
            grid, knots = jnp.split(knots, [tents.shape[1] ** 2], -1)
            levels.append(jnp.matmul(grid, np.kron(tents, tents).T, precision="highest"))
        return jnp.matmul(jnp.concatenate(levels, -1).mT, self.patterns, precision="highest")


def _tents(cells: int) -> Float[np.ndarray, "cells knots"]:
    count = min(cells, MOST_KNOTS)
    places = np.linspace(0, count - 1, cells, dtype=np.float32)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(count, dtype=np.float32)), 0)


def zero_factors(like: Float[Array, "views D cells bins"], sides: tuple[int, ...]) -> Factors:
    """Weights of zero. Patterns start as alike as their bits are."""
    views, points = like.shape[:2]
    bits = np.vstack([lbp.BITS[lbp.UNIFORM], np.full(8, 0.5)])
    strengths, modes = np.linalg.eigh(np.exp(-np.abs(bits[:, None] - bits).sum(-1) / 3))
    # The last mode is near constant.
    patterns = (modes * np.sqrt(np.abs(strengths)))[:, -RANK - 1 : -1].T
    shape = points, RANK, sum(_tents(side - 2).shape[1] ** 2 for side in sides)
    return Factors(
        jnp.zeros((views, *shape)),
        jnp.zeros((1, *shape)),
        jnp.asarray(patterns, jnp.float32),
        sides,
    )
