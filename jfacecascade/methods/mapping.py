"""Mapping a function over a batch, so that every result is sharded as the batch is."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

Result = TypeVar("Result")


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
