"""What the tracker remembers from frame to frame."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.geometry.frames import Frame
from jfacecascade.head.details import Details, no_details
from jfacecascade.pytree import Struct, static
from jfacecascade.tracker.appearance import LENGTH, VIEWS, Gallery
from jfacecascade.tracker.keyframes import keyframe_size
from jfacecascade.tracker.scene_cuts import CELLS
from jfacecascade.tracker.settings import DEFAULTS, TrackerSettings
from jfacecascade.tracker.smoothing import Motion

MOST_FACES = 256


class Moment(Struct):
    """What all the faces of one frame share."""

    seconds: Float[Array, ""]  # since the frame before
    image_size: Float[Array, "2"]
    scene: Float[Array, "24 24"]  # a thumbnail of the last frame that was not blank


class Track(Struct):
    """What a face is found again by, as of the last frame that showed it."""

    frame: Frame
    velocity: Float[Array, "2"]  # pixels per second
    drift: Float[Array, "2"]  # the same over a longer time
    evidence: Float[Array, ""]  # seconds of observations, each weighted by its quality
    gallery: Gallery
    moment: Moment


class Estimate(Struct):
    """A face's points and shape, filtered over time."""

    motion: Motion
    details: Details | None
    identity: Float[Array, "I"]
    keyframe: Float[Array, "N"]
    keyframe_age: Float[Array, ""]  # in seconds


class Slots(Struct):
    """Which track is in each of K slots, and how it stands."""

    number: Int[Array, "K"]  # -1 for a free slot
    age: Float[Array, "K"]  # seconds since its first observation,
    unseen: Float[Array, "K"]  # and since its last
    followed: Bool[Array, "K"]  # seen in the last frame
    cut_off: Bool[Array, "K"]  # a cut has taken its scene away
    next_number: Int[Array, ""]
    max_faces: Int[Array, ""]  # at one time
    left_out: Int[Array, ""]  # the faces that the last frame had beyond those
    since_detection: Float[Array, ""]  # in seconds; 0 while the detector is due
    moment: Moment


class TrackerState(Struct):
    """All that `update_tracker` remembers. Tracks and estimates are stacked, one for each slot."""

    slots: Slots
    tracks: Track
    estimates: Estimate
    time: Float[Array, ""]  # of the last frame
    settings: TrackerSettings = static()

    @property
    def left_out(self) -> Int[Array, ""]:
        """How many faces were found in the last frame and not given, for want of slots."""
        return self.slots.left_out


def _zeros(*shape: int, kind: Any = float) -> Any:
    return np.zeros(shape, kind)


def _no_moment() -> Moment:
    return Moment(_zeros(), _zeros(2) + 1, _zeros(CELLS, CELLS))


def no_track() -> Track:
    gallery = Gallery(_zeros(VIEWS, LENGTH), _zeros(VIEWS), _zeros(VIEWS, 3), _zeros(VIEWS))
    return Track(Frame(_zeros(2), _zeros(2)), _zeros(2), _zeros(2), _zeros(), gallery, _no_moment())


def no_estimate(model: Estimator) -> Estimate:
    points = jnp.zeros((len(model.layout), 2))
    identity = jnp.zeros(model.shape_model.identity_count)
    return Estimate(
        Motion(points, points),
        no_details() if model.detail_model else None,
        identity,
        jnp.zeros(keyframe_size(model), jnp.float32),
        jnp.zeros(()),
    )


def free_slots(count: int, max_faces: int) -> Slots:
    if not 1 <= max_faces <= MOST_FACES:
        raise InputError(f"max_faces must be from 1 to {MOST_FACES}")
    return Slots(
        number=_zeros(count, kind=np.int32) - 1,
        age=_zeros(count),
        unseen=_zeros(count),
        followed=_zeros(count, kind=bool),
        cut_off=_zeros(count, kind=bool),
        next_number=_zeros(kind=np.int32),
        max_faces=_zeros(kind=np.int32) + np.int32(max_faces),
        left_out=_zeros(kind=np.int32),
        since_detection=_zeros(),
        moment=_no_moment(),
    )


def init_tracker(
    model: Estimator, max_faces: int = 16, settings: TrackerSettings = DEFAULTS
) -> TrackerState:
    """A tracker that has seen nothing. Empty slots cost little time, except under `vmap`."""
    slots = jax.tree.map(jnp.asarray, free_slots(max_faces, max_faces))
    tracks, estimates = jax.tree.map(
        lambda one: jnp.broadcast_to(one, (max_faces, *one.shape)), (no_track(), no_estimate(model))
    )
    return TrackerState(slots, tracks, estimates, jnp.zeros(()), settings)
