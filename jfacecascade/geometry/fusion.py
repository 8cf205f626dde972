"""Keeping XLA from recomputing values inside loops over pixels."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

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
