"""Ridge regression over a stream of samples, in which any target may be missing (eq. 4 and 7)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jfacecascade.pytree import Struct

ROW_BLOCK = 128  # rows are padded to a multiple of this, so few shapes are compiled


class Moments(Struct):
    """All that least squares needs of the samples so far. Its size does not depend on their number.

    Inputs are shifted by `centre` first: float32 sums of raw products would lose their variance.
    """

    centre: Float[Array, "F"]
    gram: Float[Array, "F F"]
    cross: Float[Array, "F D T"]
    # Per point, the part of `gram` that it has no label for.
    missing: dict[int, Float[Array, "F F"]]


@jax.jit
def _products(left: Float[Array, "N A"], right: Float[Array, "N *B"]) -> Float[Array, "A *B"]:
    return jnp.tensordot(left, right, (0, 0), precision="highest")


def no_samples(typical: Float[np.ndarray, "N F"], target_shape: tuple[int, ...]) -> Moments:
    """Moments of nothing, centred on some typical inputs."""
    width = typical.shape[1]
    centre = jnp.append(typical[:, :-1].mean(0), 0)
    return Moments(centre, jnp.zeros((width, width)), jnp.zeros((width, *target_shape)), {})


def add_samples(
    moments: Moments,
    inputs: Float[np.ndarray, "N F"],
    targets: Float[np.ndarray, "N D T"],
    labelled: Bool[np.ndarray, "N D"],
    weights: Float[np.ndarray, "N"],
) -> Moments:
    """Add weighted samples. The last input must be the constant 1. `labelled` is the paper's C."""
    roots = np.sqrt(weights, dtype=np.float32)
    rows = (inputs - np.asarray(moments.centre)) * roots[:, None]
    gram = _products(rows, rows)
    cross = _products(rows, np.where(labelled[..., None], targets, 0) * roots[:, None, None])
    missing = dict(moments.missing)
    for point in np.flatnonzero(~labelled.all(0)).tolist():
        absent = rows[~labelled[:, point]]
        absent = np.pad(absent, [(0, -len(absent) % ROW_BLOCK), (0, 0)])
        missing[point] = missing.get(point, 0) + _products(absent, absent)
    return Moments(moments.centre, moments.gram + gram, moments.cross + cross, missing)


@jax.jit
def _ridge(
    gram: Float[Array, "F F"], cross: Float[Array, "F M"], scale: Array, penalty: Array
) -> Float[Array, "F M"]:
    system = gram * scale * scale[:, None] + jnp.diag(penalty)
    with jax.default_matmul_precision("highest"):
        # The default cut-off would drop most directions of a wide float32 system, silently.
        return jnp.linalg.lstsq(system, cross * scale[:, None], rcond=1e-9)[0] * scale[:, None]


def solve(
    moments: Moments, ridge: float | Float[np.ndarray, "F"], least_spread: float = 0.0
) -> Float[Array, "F _"]:
    """The map from inputs to targets, each point regressed on the samples that label it.

    Minimises the weighted mean squared error plus ridge × (coefficient × its input's standard
    deviation)². The constant is not penalised; a point with no label at all maps to zero.
    A deviation counts as at least `least_spread`, or an input that is nearly dead in these samples
    would get a huge coefficient, and wreck the answer where it comes alive.
    """
    width, count, _ = moments.cross.shape
    total = moments.gram[-1, -1]
    variance = jnp.diagonal(moments.gram) / total - (moments.gram[-1] / total) ** 2
    # An input that never varies says nothing, and its rounding noise must not be blown up.
    scale = jnp.where(
        variance > 1e-9, jax.lax.rsqrt(jnp.maximum(variance, max(least_spread**2, 1e-9))), 0
    ).at[-1].set(1) / jnp.sqrt(total)
    penalty = jnp.broadcast_to(jnp.asarray(ridge, jnp.float32), width).at[-1].set(1e-6)

    maps = jnp.zeros_like(moments.cross)
    if len(moments.missing) < count:
        maps = _ridge(moments.gram, moments.cross.reshape(width, -1), scale, penalty).reshape(
            maps.shape
        )
    for point, absent in moments.missing.items():
        maps = maps.at[:, point].set(
            _ridge(moments.gram - absent, moments.cross[:, point], scale, penalty)
        )
    maps = maps.reshape(width, -1)
    return maps.at[-1].add(-jnp.matmul(moments.centre, maps, precision="highest"))
