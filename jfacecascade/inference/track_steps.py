"""The tracker's compiled calls for the host, which take crops and canvases and never a frame."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from jfacecascade.detector.suppression import THRESHOLD
from jfacecascade.estimator import Estimator
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import Frame
from jfacecascade.image.crops import Crop, with_blocks
from jfacecascade.inference.predict import as_crop
from jfacecascade.io.trace_cache import kept_jit
from jfacecascade.runtime.packing import Packed, pack
from jfacecascade.tracker import detection
from jfacecascade.tracker.flattening import Flattening
from jfacecascade.tracker.prediction import Start, predict_tracks, seconds_to_detection
from jfacecascade.tracker.settings import TrackerSettings
from jfacecascade.tracker.state import Slots, TrackerState, free_slots, no_estimate, no_track
from jfacecascade.tracker.update import take_in

Table = Float[Array, "_ _"]
# The seconds since the last frame, this one's width and height, and the detections passed over.
Clock = Float[Array, "4"]

TRACK = Flattening(no_track())
_FLAG, _POINT = np.zeros((), bool), np.zeros(2)
START = Flattening(Start(_FLAG, Frame(_POINT, _POINT), np.zeros(()), _FLAG))  # type: ignore[arg-type]


@functools.cache
def slots_flattening(count: int) -> Flattening[Slots]:
    return Flattening(free_slots(count, 1))


def _predicted(
    slots: Float[Array, "N"],
    tracks: Table,
    samples: UInt8[Array, "96 96"],
    clock: Clock,
    scored: bool,
    settings: TrackerSettings,
) -> tuple[Slots, Start]:
    before = slots_flattening(len(tracks)).unflatten(slots), TRACK.unflatten(tracks)
    return predict_tracks(*before, samples, clock[0], clock[1:3], scored, settings)


def _starts(
    slots: Float[Array, "N"],
    tracks: Table,
    samples: UInt8[Array, "96 96"],
    clock: Clock,
    found: Float[Array, "256 6"],
    scored: bool,
    settings: TrackerSettings,
) -> tuple[Table, Int[Array, "2"]]:
    """Where to look, in a frame with detections; how many are passed over, and how many faces there are."""
    after, expected = _predicted(slots, tracks, samples, clock, scored, settings)
    detected, passed_over = detection.new_starts(expected, found, after.max_faces)
    sure = jnp.sum(detected.wanted & (detected.confidence > THRESHOLD))
    counts = jnp.stack([passed_over, passed_over + sure + expected.followed.sum()])
    return jnp.concatenate([START.flatten(expected), START.flatten(detected)]), counts


def _step(
    model: Estimator,
    camera: Camera | None,
    slots: Float[Array, "N"],
    tracks: Table,
    estimates: Table,
    samples: UInt8[Array, "96 96"],
    clock: Clock,
    detected: Float[Array, "P _"],
    crops: UInt8[Array, "C S S *rgb"],
    places: Float[Array, "C 9"],
    settings: TrackerSettings,
) -> tuple[tuple[Array, Table, Table], Packed, Float[Array, "_"]]:
    """The new state, the faces, and an outlook.

    That says whether this frame needed the detector and how long it may now rest; then each
    slot's centre, velocity and side, from which the host cuts the next crops.
    """
    flattening = Flattening(jax.eval_shape(no_estimate, model))
    after, expected = _predicted(slots, tracks, samples, clock, model.has_score, settings)
    state = TrackerState(
        after, TRACK.unflatten(tracks), flattening.unflatten(estimates), clock[0], settings
    )

    def crop_at(index: Array, _: Start) -> Crop:
        return with_blocks(as_crop(crops[index], places[index]))

    starts = expected, START.unflatten(detected), clock[3].astype(jnp.int32)
    state, faces = take_in(model, camera, state, *starts, crop_at)
    flat = (
        slots_flattening(len(tracks)).flatten(state.slots),
        TRACK.flatten(state.tracks),
        flattening.flatten(state.estimates),
    )
    frames, rest = state.tracks.frame, seconds_to_detection(state.slots, settings) * model.has_score
    motion = jnp.column_stack([frames.origin, state.tracks.velocity, detection.sizes(frames)])
    return flat, pack(faces), jnp.hstack([after.since_detection == 0, rest, motion.ravel()])


def _no_estimate(model: Estimator) -> Float[Array, "N"]:
    estimate = no_estimate(model)
    return Flattening(estimate).flatten(estimate)


free_estimate = kept_jit(_no_estimate)
search = kept_jit(detection.search, static=("max_faces",))
starts = kept_jit(_starts, static=("scored", "settings"))
step = kept_jit(_step, static=("settings",))
