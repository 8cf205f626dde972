"""A pytree as one vector, since each array into or out of a compiled call costs time."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float


class Flattening[Tree]:
    """For trees with the shapes and types of `like`, or stacks of them; NumPy or JAX alike."""

    def __init__(self, like: Tree) -> None:
        leaves, self._structure = jax.tree.flatten(like)
        self._columns, self.size = [], 0
        for leaf in leaves:
            span = slice(self.size, self.size + math.prod(leaf.shape))
            self._columns.append((span, leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype)))
            self.size = span.stop

    def flatten(self, tree: Tree) -> Float[Any, "*stack N"]:
        leaves = jax.tree.leaves(tree)
        stack = leaves[0].shape[: leaves[0].ndim - len(self._columns[0][1])]
        xp: Any = jnp if any(isinstance(leaf, jax.Array) for leaf in leaves) else np
        return xp.concatenate(
            [
                leaf.reshape(*stack, span.stop - span.start).astype(np.float32)
                for leaf, (span, _, _) in zip(leaves, self._columns, strict=True)
            ],
            -1,
        )

    def unflatten(self, vectors: Float[Any, "*stack N"]) -> Tree:
        stack = vectors.shape[:-1]
        return jax.tree.unflatten(
            self._structure,
            [
                vectors[..., span].reshape(stack + shape).astype(kind)
                for span, shape, kind in self._columns
            ],
        )
