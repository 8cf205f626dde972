"""Spreading work over the local devices, and over the processes of `jax.distributed`."""

import functools
import io
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils

from jfacecascade._xla import per_device


def mesh_of(devices: Sequence[jax.Device]) -> jax.sharding.Mesh:
    return jax.sharding.Mesh(np.array(devices), ("faces",))


@functools.cache
def over_devices(function: Callable, shared: int, devices: tuple[jax.Device, ...]) -> Callable:
    """`function`, jitted, with each device given its own rows of all but the first `shared` arguments.

    The devices never wait for each other, so several threads may call it at once.
    """
    if len(devices) > 1:
        function = per_device(function, mesh_of(devices), jax.P("faces"), shared)
    return jax.jit(function)


def own_share[Item](items: Sequence[Item]) -> Sequence[Item]:
    """This process's run of the items. The processes' runs follow each other and cover them once."""
    me, count = jax.process_index(), jax.process_count()
    return items[len(items) * me // count : len(items) * (me + 1) // count]


def gathered[Tree](tree: Tree) -> list[Tree]:
    """Every process's pytree of arrays, of any shapes but one structure. All processes must call it."""
    if jax.process_count() == 1:
        return [tree]
    leaves, structure = jax.tree.flatten(tree)
    np.savez(packed := io.BytesIO(), *leaves)
    sizes = multihost_utils.process_allgather(np.array(divmod(packed.tell(), 2**30))) @ np.array(
        [2**30, 1]
    )
    padded = np.frombuffer(packed.getvalue().ljust(sizes.max(), b"\0"), np.uint8)
    rows = multihost_utils.process_allgather(padded)
    files = (
        np.load(io.BytesIO(row[:size].tobytes())) for row, size in zip(rows, sizes, strict=True)
    )
    return [jax.tree.unflatten(structure, list(file.values())) for file in files]
