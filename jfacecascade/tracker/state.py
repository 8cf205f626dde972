"""What the tracker remembers from frame to frame."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jfacecascade.estimator import Estimator
from jfacecascade.geometry.frames import Frame
from jfacecascade.pytree import Struct
from jfacecascade.tracker import scene_cuts
from jfacecascade.tracker.keyframes import no_keyframe
from jfacecascade.tracker.observations import LOOK_SIDE
from jfacecascade.tracker.smoothing import Motion


class Track(Struct):
    """One face over time. The tracker holds K of them, stacked."""

    number: Int[Array, ""]  # -1 for a free slot
    unseen: Float[Array, ""]  # seconds since its last observation
    age: Float[Array, ""]  # seconds of observations, each weighted by its quality
    frame: Frame  # at the last observation
    drift: Float[Array, "2"]  # pixels per second
    motion: Motion
    look: Float[Array, "L"]
    identity: Float[Array, "I"]
    keyframe: Float[Array, "N"]
    keyframe_age: Float[Array, ""]  # in seconds


class TrackerState(Struct):
    tracks: Track
    followed: Bool[Array, "K"]  # seen in the last frame
    next_number: Int[Array, ""]
    time: Float[Array, ""]  # of the last frame
    since_detection: Float[Array, ""]
    scene: Float[Array, "24 24"]  # the last frame that was not blank


def init_tracker(model: Estimator, max_faces: int = 8) -> TrackerState:
    """A tracker that has seen nothing. Empty slots cost next to no time, except under `vmap`."""

    def zeros(*shape: int) -> Array:
        return jnp.zeros((max_faces, *shape))

    tracks = Track(
        jnp.full(max_faces, -1, jnp.int32),
        zeros(),
        zeros(),
        Frame(zeros(2), zeros(2)),
        zeros(2),
        Motion(zeros(len(model.layout), 2), zeros(len(model.layout), 2)),
        zeros(LOOK_SIDE**2),
        zeros(model.shape_model.identity_count),
        zeros(len(no_keyframe(model))),
        zeros(),
    )
    scene = jnp.zeros((scene_cuts.CELLS,) * 2)
    return TrackerState(tracks, zeros() > 0, jnp.int32(0), jnp.zeros(()), jnp.ones(()), scene)
