"""Which observation continues which track."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jfacecascade.geometry.frames import Frame
from jfacecascade.tracker.observations import (
    Observation,
    separations,
)
from jfacecascade.tracker.state import Track

LOOK_WEIGHT, WORST_MATCH = 1.5, 1.6


def associate(
    tracks: Track, alive: Bool[Array, "K"], expected: Frame, observations: Observation
) -> Int[Array, "K"]:
    """Each track's observation or -1, by place, size and look; the best pairs are settled first."""
    apart, ratio = separations(expected, observations.frame)
    unlike = 1 - jnp.sum(tracks.look[:, None] * observations.look, -1)
    # A hidden part of a face says nothing about who it is.
    costs = (
        apart / (0.7 + 2 * tracks.unseen[:, None])
        + ratio
        + LOOK_WEIGHT * unlike * observations.quality
    )
    costs = jnp.where(alive[:, None] & (observations.quality > 0), costs, jnp.inf)

    def settle(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        own, costs = carry
        track, observation = jnp.divmod(jnp.argmin(costs).astype(jnp.int32), costs.shape[1])
        return own.at[track].set(observation), costs.at[track].set(jnp.inf).at[:, observation].set(
            jnp.inf
        )

    start = jnp.full(len(alive), -1, jnp.int32), costs
    return lax.while_loop(lambda carry: carry[1].min() < WORST_MATCH, settle, start)[0]


def with_new_faces(
    own: Int[Array, "K"],
    alive: Bool[Array, "K"],
    unseen: Float[Array, "K"],
    fresh: Bool[Array, "2*K"],
) -> tuple[Int[Array, "K"], Bool[Array, "K"]]:
    """Give the observations that are left over the free slots, then those of the longest lost."""
    indices = jnp.arange(len(fresh), dtype=jnp.int32)
    left = fresh & ~jnp.any(own[:, None] == indices, 0)
    wait = jnp.where(own >= 0, jnp.inf, jnp.where(alive, -unseen, -1e9))
    earlier = jnp.tri(len(wait), k=-1, dtype=bool)
    turn = jnp.sum(jnp.where(earlier, wait <= wait[:, None], wait < wait[:, None]), 1)
    taken = left & (jnp.cumsum(left) - 1 == turn[:, None]) & (own < 0)[:, None]
    return jnp.where(taken.any(1), taken.argmax(1).astype(jnp.int32), own), taken.any(1)
