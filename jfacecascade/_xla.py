"""Operations whose plain form a compiler gets wrong or makes slow. Each name says what is computed."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, ArrayLike, Float, Int, UInt8

# Faces at a time: as many as stay in a core's cache, and as many as fill an accelerator.
CPU_FACES, ACCELERATOR_FACES = 16, 4096


def kernel[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """The same function, with what it reads and what it gives each worked out just once.

    XLA's CPU compiler fuses cheap arithmetic into its consumers, where it runs again for every
    pixel that reads it, five times slower in all. It sees through an optimisation barrier, but
    not through a branch whose condition is behind one.
    """

    @functools.wraps(function)
    def fenced(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        traced = jax.jit(lambda: function(*arguments, **options), inline=True)
        zeros = functools.partial(jax.tree.map, jnp.zeros_like, traced.eval_shape())
        return lax.platform_dependent(
            cpu=lambda: lax.cond(lax.optimization_barrier(jnp.array(True)), traced, zeros),
            default=traced,
        )

    return fenced


def traced_once[**Arguments, Result](
    *static: int,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """For a part that recurs in a program: all calls with the same shapes share one trace.

    The compiled code stays the same. `static` gives the places of the arguments that are no arrays.
    """
    return functools.partial(jax.jit, static_argnums=static)  # type: ignore[return-value]


def _in_full_precision(product: Callable[..., Array], *static: int) -> Callable[..., Array]:
    """Even the TensorFloat-32 of a GPU would move some landmarks by over 0.05% of the box side.

    A CPU never rounds the operands, and asked not to, it multiplies a vector by a matrix seven times slower.
    """

    @traced_once(*static)
    def precise(*arguments: Any) -> Array:
        return lax.platform_dependent(
            cpu=lambda: product(*arguments, precision="default"),
            default=lambda: product(*arguments, precision="highest"),
        )

    return precise


matmul = _in_full_precision(jnp.matmul)
tensordot = _in_full_precision(jnp.tensordot, 2)
einsum = _in_full_precision(jnp.einsum, 0)


def convolve(
    maps: Float[Array, "N H W I"], weights: Float[Array, "S S I O"], stride: int
) -> Float[Array, "N h w O"]:
    """With "SAME" padding. On a CPU, XLA's own is slower in its gradient, and with a stride by far."""
    side, (height, width) = len(weights), maps.shape[1:3]
    rims = lax.padtype_to_pads((height, width), (side, side), (stride, stride), "SAME")
    padded = jnp.pad(maps, [(0, 0), *rims, (0, 0)])
    shifted = [
        padded[:, y : y + height : stride, x : x + width : stride]
        for y, x in np.ndindex(side, side)
    ]
    return matmul(jnp.concatenate(shifted, -1), weights.reshape(-1, weights.shape[3]))


def look_up(table: ArrayLike, index: Int[ArrayLike, "*shape"]) -> Array:
    """The flattened table's entries at indices that are known to lie inside it."""
    return jnp.ravel(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def as_index(whole: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
    """Whole numbers under 2**23 as integers; NaN gives 0."""
    # Past 2**23 a float's low bits are the integer; XLA's own conversion is not vectorised.
    shifted = jnp.nan_to_num(whole).astype(jnp.float32) + 2.0**23
    return lax.bitcast_convert_type(shifted, jnp.int32) & (2**23 - 1)


def pack_bytes(four: Sequence[UInt8[Array, "*shape"]]) -> Int[Array, "*shape"]:
    """Four arrays of bytes in one, so that a single look-up fetches all four."""
    a, b, c, d = (part.astype(jnp.int32) for part in four)
    return a | b << 8 | c << 16 | d << 24


def unpack_bytes(packed: Int[Array, "*shape"]) -> list[Int[Array, "*shape"]]:
    return [packed >> 8 * byte & 255 for byte in range(4)]


def normal_equations(
    jacobian: Float[Array, "N M"], errors: Float[Array, "M"], weights: Float[Array, "M"]
) -> tuple[Float[Array, "N N"], Float[Array, "N"]]:
    """J W Jᵀ and J W e."""
    count = len(jacobian)
    # A product of whole vector registers is faster than a smaller, ragged one.
    rows = jnp.concatenate([jacobian, jnp.tile(errors, (8 - count % 8, 1))])
    products = kernel(lambda: matmul(rows * weights, rows.T))()
    return products[:count, :count], products[:count, count]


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


def per_device[Result](
    function: Callable[..., Result], mesh: jax.sharding.Mesh, by_row: Any, shared: int
) -> Callable[..., Result]:
    """`function` on each device's own rows of all but the first `shared` arguments.

    Branches and look-ups have no sharding rules, and this way no device waits for another.
    """

    def mapped(*arguments: Any) -> Result:
        specs = (jax.P(),) * shared + (by_row,) * (len(arguments) - shared)
        if mesh.explicit_axes:
            shardings = tuple(jax.NamedSharding(mesh, spec) for spec in specs)
            arguments = tuple(map(jax.sharding.reshard, arguments, shardings))
        return jax.shard_map(
            function, mesh=mesh, in_specs=specs, out_specs=by_row, check_vma=False
        )(*arguments)

    return mapped


def _in_chunks[Result](
    mapped: Callable[..., Result], most: int, devices: int, shared: Any, *rows: Array
) -> Result:
    """`mapped(shared, *rows)`, on at most `most` of each device's rows at a time."""
    own = len(rows[0]) // devices
    if own <= most:
        return mapped(shared, *rows)
    count = -(-own // most)
    size = -(-own // count)
    # The last chunk overlaps the one before it, since a shorter one would be compiled apart.
    starts = np.minimum(size * np.arange(count), own - size)
    chunk = np.arange(own) // size

    def one_chunk(start: Array) -> Result:
        by_device = (field.reshape(devices, own, *field.shape[1:]) for field in rows)
        return mapped(
            shared,
            *(lax.collapse(lax.dynamic_slice_in_dim(f, start, size, 1), 0, 2) for f in by_device),
        )

    def in_order(field: Array) -> Array:
        by_device = field.reshape(count, devices, size, *field.shape[2:]).swapaxes(0, 1)
        return lax.collapse(by_device[:, chunk, np.arange(own) - starts[chunk]], 0, 2)

    return jax.tree.map(in_order, lax.map(one_chunk, starts))


def map_rows[Result](
    function: Callable[..., Result], shared: Any, *rows: Array, faces_per_row: int = 1
) -> Result:
    """`function(shared, index, *row)` for each row, stacked and sharded as the first array is."""
    at_once = CPU_FACES if jax.default_backend() == "cpu" else ACCELERATOR_FACES
    each = jax.vmap(function, (None, 0, *[0] * len(rows)))
    mapped = functools.partial(_in_chunks, each, max(at_once // faces_per_row, 1))
    arguments = shared, jnp.arange(len(rows[0]), dtype=jnp.int32), *rows
    sharding = jax.typeof(rows[0]).sharding
    if sharding.mesh.explicit_axes:
        by_row = jax.P(*sharding.spec[:1])
        return per_device(functools.partial(mapped, 1), sharding.mesh, by_row, 1)(*arguments)
    devices = math.gcd(max(sharding.mesh.size, 1), len(rows[0]))
    # The compiler shards a choice like its condition before it drops it. Without that, a result
    # that depends on no image would be copied to every device.
    condition = rows[0][:, *[0] * (rows[0].ndim - 1)] > 0
    return jax.tree.map(
        lambda field: jnp.where(condition, field.T, field.T).T, mapped(devices, *arguments)
    )
