"""Where the tracks are expected in a new frame, and whether the detector must run."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from jfacecascade.geometry.frames import Frame
from jfacecascade.pytree import Struct
from jfacecascade.tracker import scene_cuts
from jfacecascade.tracker.settings import TrackerSettings
from jfacecascade.tracker.state import Moment, Slots, Track


class Start(Struct):
    """A place at which the cascade looks for a face."""

    wanted: Bool[Array, ""]
    frame: Frame
    confidence: Float[Array, ""]  # the detector's; 1 where a track is expected
    followed: Bool[Array, ""]  # whether that track was seen in the last frame


def nearby(slots: Slots, settings: TrackerSettings) -> Bool[Array, "K"]:
    """The tracks that may be matched by their place."""
    recent = slots.followed | (slots.unseen < settings.search_seconds)
    return (slots.number >= 0) & ~slots.cut_off & recent


def seconds_to_detection(slots: Slots, settings: TrackerSettings) -> Float[Array, ""]:
    """How long the detector may rest: not at all while a face is lost, or none is there."""
    settled = slots.followed.any() & ~jnp.any(nearby(slots, settings) & ~slots.followed)
    return jnp.where(settled, settings.detect_seconds - slots.since_detection, 0)


def predict_tracks(
    slots: Slots,
    tracks: Track,
    samples: Real[Array, "96 96"],
    seconds: Float[Array, ""],
    image_size: Float[Array, "2"],
    scored: bool,
    settings: TrackerSettings,
) -> tuple[Slots, Start]:
    """The slots `seconds` later, in the frame of these `scene_samples`, and a start for each.

    Without a model that is `scored`, only the detector can tell that a face is still there.
    """
    seconds, scene = jnp.maximum(seconds, 1e-3), scene_cuts.thumbnail(samples)
    unseen = slots.unseen + seconds
    alive = (slots.number >= 0) & (slots.followed | (unseen < settings.memory_seconds))
    # What looked like a cut was a cover, or a look away, if a track's own scene comes back.
    changed = scene_cuts.changed_share(tracks.moment.scene, scene, settings)
    cut_off = slots.cut_off | scene_cuts.is_cut(slots.moment.scene, scene, settings)
    cut_off &= changed > settings.cut_share / 2
    resized = (image_size != slots.moment.image_size).any()
    scene = jnp.where(scene_cuts.is_blank(scene, settings), slots.moment.scene, scene)
    slots = slots.replace(
        number=jnp.where(alive, slots.number, -1),
        age=slots.age + seconds,
        unseen=unseen,
        followed=slots.followed & ~cut_off,
        cut_off=cut_off,
        moment=Moment(seconds, image_size, scene),
    )

    near, followed = nearby(slots, settings), slots.followed
    due = (seconds >= seconds_to_detection(slots, settings)) | resized | (not scored)
    speed = jnp.where(followed[:, None], tracks.velocity, tracks.drift)
    origin = tracks.frame.origin + speed * jnp.minimum(unseen, settings.coast_seconds)[:, None]
    zoom = image_size / jnp.maximum(tracks.moment.image_size, 1)
    expected = Frame(origin * zoom, tracks.frame.axis * zoom.min(1, keepdims=True))
    starts = Start(
        wanted=near & scored,
        frame=expected,
        confidence=jnp.ones(len(near)),
        followed=followed & scored & ~resized,
    )
    return slots.replace(since_detection=jnp.where(due, 0, slots.since_detection + seconds)), starts
