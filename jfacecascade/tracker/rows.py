"""Working on a few rows of a stack, at no cost for the others."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool


def row_of[Row](rows: Row, index: Array) -> Row:
    return jax.tree.map(lambda field: field[index], rows)


def update_rows[Row](
    chosen: Bool[Array, "K"], update: Callable[[Array, Row], Row], rows: Row
) -> Row:
    """The stack with each chosen row replaced by `update(index, row)`."""

    def fill(carry: Any) -> Any:
        left, rows = carry
        index = jnp.argmax(left).astype(jnp.int32)
        new = update(index, row_of(rows, index))
        rows = jax.tree.map(lambda all, one: all.at[index].set(one), rows, new)
        return left.at[index].set(False), rows

    return lax.while_loop(lambda carry: carry[0].any(), fill, (chosen, rows))[1]


def zero_rows[Row](count: int, like: Row) -> Row:
    return jax.tree.map(lambda one: jnp.zeros((count, *one.shape), one.dtype), like)


def for_chosen[Row](chosen: Bool[Array, "K"], compute: Callable[[Array], Row]) -> Row:
    """`compute(index)` stacked over the rows, which are zero where not chosen."""
    once = jax.jit(compute, inline=True)
    empty = zero_rows(len(chosen), once.eval_shape(jnp.int32(0)))
    return update_rows(chosen, lambda index, _: once(index), empty)
