"""A filter for one face's landmarks over time: firm where they only tremble, and loose where they move."""

import math

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jfacecascade.geometry.rotations import unit
from jfacecascade.head.details import Details
from jfacecascade.pytree import Struct
from jfacecascade.tracker.settings import DEFAULTS, TrackerSettings

NOISE_SECONDS = 1 / 30  # the time between frames at which the settings' noise figures hold


class Motion(Struct):
    points: Float[Array, "D 2"]
    velocity: Float[Array, "D 2"]  # of the head as a whole at each point, in pixels per second


def _similarity_part(
    points: Float[Array, "D 2"], moves: Float[Array, "D 2"], weights: Float[Array, "D"]
) -> Float[Array, "D 2"]:
    """The shift, turn and growth of the points that explain most of their moves."""
    share = (weights / weights.sum())[:, None]
    outward = points - jnp.sum(share * points, 0)
    around = outward[:, ::-1] * jnp.array([-1.0, 1.0])
    spread = jnp.sum(share * outward**2) + 1e-6
    growth, turn = (jnp.sum(share * field * moves) / spread for field in (outward, around))
    return jnp.sum(share * moves, 0) + growth * outward + turn * around


def _gain(surprise: Array, seconds: Array, settling_seconds: float) -> Array:
    """How much of a change to follow, given its square over that of the noise."""
    return -jnp.expm1(-seconds * (1 / settling_seconds + surprise / NOISE_SECONDS))


def follow(
    motion: Motion,
    seen: Float[Array, "D 2"],
    error: Float[Array, "D"],
    seconds: Float[Array, ""],
    settings: TrackerSettings = DEFAULTS,
) -> Motion:
    """Move toward the points `seen` that much later, each with its expected `error` in pixels.

    The head's motion is extrapolated, so steady motion leaves no lag. What the points do beyond
    that is followed point by point, so a blink is kept while the rest of the face is held.
    """
    expected, weights = motion.points + motion.velocity * seconds, error**-2
    head = _similarity_part(seen, seen - expected, weights)
    own = seen - expected - head
    head_gain = _gain(
        jnp.mean(weights * jnp.sum(head**2, 1)) / settings.head_noise**2,
        seconds,
        settings.settling_seconds,
    )
    own_gain = _gain(
        weights * jnp.sum(own**2, 1) / settings.point_noise**2, seconds, settings.settling_seconds
    )
    return Motion(
        expected + head_gain * head + own_gain[:, None] * own,
        motion.velocity + head_gain**2 * head / (seconds + settings.velocity_seconds),
    )


def follow_details(
    before: Details,
    seen: Details,
    face_side: Float[Array, ""],
    seconds: Float[Array, ""],
    settings: TrackerSettings = DEFAULTS,
) -> Details:
    """The same for each iris, the gaze and each expression. An iris rides on its eye's corners."""

    def followed(old: Array, new: Array, noise: ArrayLike, together: bool = False) -> Array:
        surprise = ((new - old) / noise) ** 2
        surprise = surprise.sum(-1, keepdims=True) if together else surprise
        return old + _gain(surprise, seconds, settings.settling_seconds) * (new - old)

    pixels = settings.iris_noise * face_side
    return Details(
        followed(before.iris, seen.iris, pixels, together=True),
        followed(before.iris_radius, seen.iris_radius, pixels),
        unit(followed(before.gaze, seen.gaze, math.radians(settings.gaze_noise), together=True)),
        followed(before.expression, seen.expression, settings.expression_noise),
    )
