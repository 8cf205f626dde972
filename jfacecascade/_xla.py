"""Keeping XLA from recomputing values inside loops over pixels."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float, Int

Result = TypeVar("Result")


def fenced(compute: Callable[[], Result]) -> Result:
    """`compute()`, with what it reads and what it gives each worked out just once.

    XLA's CPU compiler fuses cheap arithmetic into its consumers, where it runs again for every
    pixel that reads it, five times slower in all. It sees through an optimisation barrier, but
    not through a branch whose condition is behind one.
    """
    traced = jax.jit(compute, inline=True)
    zeros = functools.partial(jax.tree.map, jnp.zeros_like, traced.eval_shape())
    return lax.platform_dependent(
        cpu=lambda: lax.cond(lax.optimization_barrier(jnp.array(True)), traced, zeros),
        default=traced,
    )


def map_rows(function: Callable[..., Result], shared: Any, *rows: Array) -> Result:
    """`function(shared, index, *row)` for each row, stacked. The first array sets the sharding."""
    mapped = jax.vmap(function, (None, 0, *[0] * len(rows)))
    arguments, sharding = (
        (jnp.arange(len(rows[0]), dtype=jnp.int32), *rows),
        jax.typeof(rows[0]).sharding,
    )
    if sharding.mesh.explicit_axes:
        # Branches and look-ups have no rules for explicit axes, so each device works by itself.
        by_row = jax.P(*sharding.spec[:1])
        specs = (jax.P(), *[by_row] * len(arguments))
        placed = (
            jax.sharding.reshard(argument, jax.NamedSharding(sharding.mesh, spec))
            for argument, spec in zip((shared, *arguments), specs, strict=True)
        )
        return jax.shard_map(
            mapped, mesh=sharding.mesh, in_specs=specs, out_specs=by_row, check_vma=False
        )(*placed)
    # The compiler shards a choice like its condition before it drops it. Without that, a result
    # that depends on no image would be copied to every device.
    condition = rows[0][:, *[0] * (rows[0].ndim - 1)] > 0
    return jax.tree.map(
        lambda field: jnp.where(condition, field.T, field.T).T, mapped(shared, *arguments)
    )


def look_up(table: Array, index: Int[Array, "*shape"]) -> Array:
    """The flattened table's entries at indices that are known to lie inside it."""
    return jnp.ravel(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def solve_positive_definite(
    matrix: Float[Array, "N N"], wanted: Float[Array, "N"]
) -> Float[Array, "N"]:
    """By Cholesky, and on a CPU one face after the other.

    There jaxlib's batched LAPACK calls wait inside XLA's thread pool, and deadlock once as many
    programs run at a time as there are cores.
    """

    def solve(matrix: Array, wanted: Array) -> Array:
        return cho_solve(cho_factor(matrix, lower=True), wanted)

    return lax.custom_linear_solve(
        lambda vector: jnp.sum(matrix * vector, 1),
        wanted,
        lambda _, vector: lax.platform_dependent(
            matrix, vector, cpu=sequential_vmap(solve), default=solve
        ),
        symmetric=True,
    )
