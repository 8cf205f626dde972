"""Which candidate continues which track, and which starts a new one."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jfacecascade.detector.suppression import outdone
from jfacecascade.geometry.frames import Frame
from jfacecascade.pytree import Struct
from jfacecascade.tracker.appearance import Gallery, compare
from jfacecascade.tracker.detection import cores, sizes
from jfacecascade.tracker.observations import Candidate
from jfacecascade.tracker.prediction import Start, nearby
from jfacecascade.tracker.rows import for_chosen, row_of
from jfacecascade.tracker.settings import TrackerSettings
from jfacecascade.tracker.state import Slots

BESIDE = 0.8  # in face sides


class Match(Struct):
    """What becomes of a slot in this frame."""

    candidate: Int[Array, ""]  # -1 for none
    number: Int[Array, ""]
    born: Bool[Array, ""]
    unbroken: Bool[Array, ""]  # it was seen in the frame before as well
    unseen: Float[Array, ""]  # seconds since it was last seen


def associate(
    slots: Slots,
    galleries: Gallery,
    expected: Start,
    candidates: Candidate,
    passed_over: Int[Array, ""],
    settings: TrackerSettings,
) -> tuple[Slots, Match]:
    """Match by place and appearance, then by appearance alone; the rest are newcomers.

    `passed_over` counts the detections that never became candidates, for want of slots.
    """
    # Of two candidates for one face, the one that continues a track counts as the better.
    beaten = outdone(cores(candidates.frame), candidates.quality * (1 + 0.3 * candidates.followed))
    quality = jnp.where(beaten, 0, candidates.quality)
    looks = for_chosen(
        quality > 0,
        lambda index: compare(
            galleries, slots.unseen, row_of(candidates.appearance, index), settings
        ),
    )
    unlike, near = 1 - looks.likeness.T, nearby(slots, settings)[:, None]
    apart, ratio = _separations(expected.frame, candidates.frame)
    # A lost face may have gone further, and a hidden part of a face says nothing about who it is.
    costs = apart / (0.7 + 2 * slots.unseen[:, None]) + ratio
    costs += settings.appearance_weight * unlike * quality
    present = (slots.number >= 0) & ~slots.cut_off
    waiting = (present & (slots.unseen < settings.return_seconds))[:, None] & (apart < BESIDE)
    own = _best_pairs(costs, (near | waiting) & looks.possible.T & (costs < settings.max_cost))

    # Someone who comes back may be recognised only after some frames, under a new number. Two
    # tracks that were ever seen together are two people, however alike.
    age = jnp.sum(own * slots.age[:, None], 0)
    lost = present & ~own.any(1)
    before = (slots.unseen[:, None] > age) & (age < settings.recognition_seconds)
    back = _best_pairs(unlike, lost[:, None] & before & looks.recognised.T)
    alive = (slots.number >= 0) & ~(own & back.any(0)).any(1)
    own = back | (own & ~back.any(0))

    beside = jnp.any(near & (apart < BESIDE), 0)
    faces = own.any(0) | (quality > settings.clear_quality * beside)
    held = jnp.any(own & slots.followed[:, None], 0)
    rank = faces * sizes(candidates.frame) * jnp.where(held, settings.size_margin, 1)
    kept = faces & (_turns(-rank) < slots.max_faces)
    own &= kept
    new = _seated(kept & ~own.any(0), ~own.any(1), jnp.where(alive, slots.unseen, jnp.inf))

    born, own = new.any(1), own | new
    numbers = slots.next_number + jnp.cumsum(born, dtype=jnp.int32) - 1
    seen, number = own.any(1), jnp.where(born, numbers, jnp.where(alive, slots.number, -1))
    chosen = jnp.where(seen, own.argmax(1), -1).astype(jnp.int32)
    matches = Match(chosen, number, born, slots.followed & ~born, slots.unseen)
    return slots.replace(
        number=number,
        age=jnp.where(born, 0, slots.age),
        unseen=jnp.where(seen, 0, slots.unseen),
        followed=seen,
        cut_off=slots.cut_off & ~seen,
        next_number=numbers[-1] + 1,
        left_out=(passed_over + jnp.sum(faces & ~kept)).astype(jnp.int32),
    ), matches


def _separations(first: Frame, second: Frame) -> tuple[Float[Array, "A B"], Float[Array, "A B"]]:
    """How far apart faces are in sides of the larger, and the log ratio of their sizes."""
    own, other = sizes(first)[:, None], sizes(second)
    distances = jnp.linalg.norm(first.origin[:, None] - second.origin, axis=-1)
    return distances / jnp.maximum(own, other), jnp.abs(jnp.log(own) - jnp.log(other))


def _best_pairs(costs: Float[Array, "K J"], allowed: Bool[Array, "K J"]) -> Bool[Array, "K J"]:
    """At most one pair in each row and column. The cheapest are settled first."""
    rows, columns = jnp.indices(costs.shape, sparse=True)

    def settle(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        pairs, costs = carry
        row, column = jnp.divmod(jnp.argmin(costs), costs.shape[1])
        taken = (rows == row) | (columns == column)
        return pairs | ((rows == row) & (columns == column)), jnp.where(taken, jnp.inf, costs)

    start = jnp.zeros_like(allowed), jnp.where(allowed, costs, jnp.inf)
    return lax.while_loop(lambda carry: carry[1].min() < jnp.inf, settle, start)[0]


def _turns(values: Float[Array, "N"]) -> Int[Array, "N"]:
    """Each value's place in a stable sort."""
    earlier = jnp.tri(len(values), k=-1, dtype=bool)
    return jnp.sum(jnp.where(earlier, values <= values[:, None], values < values[:, None]), 1)


def _seated(
    newcomers: Bool[Array, "J"], vacant: Bool[Array, "K"], idle: Float[Array, "K"]
) -> Bool[Array, "K J"]:
    """Give the newcomers the vacant slots that have been idle longest."""
    turn = _turns(jnp.where(vacant, -idle, jnp.inf))
    return newcomers & vacant[:, None] & (jnp.cumsum(newcomers) - 1 == turn[:, None])
