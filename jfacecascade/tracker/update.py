"""One step of the tracker, as a pure function: predict, detect, observe, associate, correct."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Real

from jfacecascade.detector.network import Detector
from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import box_of
from jfacecascade.image.crops import Crop, crop_face
from jfacecascade.image.pixels import to_grey, to_levels
from jfacecascade.tracker.association import associate
from jfacecascade.tracker.correction import correct
from jfacecascade.tracker.detection import fitted, new_starts, search
from jfacecascade.tracker.observations import observe
from jfacecascade.tracker.prediction import Start, predict_tracks
from jfacecascade.tracker.rows import for_chosen, row_of, update_rows, zero_rows
from jfacecascade.tracker.scene_cuts import scene_samples
from jfacecascade.tracker.state import TrackerState


def update_tracker(
    model: Estimator,
    detector: Detector,
    state: TrackerState,
    image: Real[ArrayLike, "H W *rgb"],
    time: Float[ArrayLike, ""],
    camera: Camera | None = None,
) -> tuple[TrackerState, Faces]:
    """Take in the frame shown at `time` seconds. Gives a row per slot; `valid` marks the faces seen.

    Example:
        step = functools.partial(jfc.update_tracker, model, jfc.load("detector"))
        _, faces = jax.lax.scan(lambda s, x: step(s, *x), jfc.init_tracker(model), (frames, times))
    """
    image, time = jnp.asarray(image), jnp.asarray(time, state.time.dtype)
    chex.assert_shape(image, (None, None) if image.ndim == 2 else (None, None, 3))
    image = to_levels(image)
    grey, size = to_grey(image), jnp.array(image.shape[1::-1], float)
    slots, expected = predict_tracks(
        state.slots,
        state.tracks,
        scene_samples(grey),
        time - state.time,
        size,
        model.has_score,
        state.settings,
    )

    @jax.jit
    def detect() -> Any:
        picture, canvas = fitted(grey)
        found = search(detector, picture, canvas.zoom, canvas.max_faces)
        return new_starts(expected, found, slots.max_faces)

    nothing = jax.tree.map(jnp.zeros_like, detect.eval_shape())
    detected, passed_over = lax.cond(slots.since_detection == 0, detect, lambda: nothing)

    def crop_at(_: Array, start: Start) -> Crop:
        source = image if model.cropping.colour else grey
        return crop_face(source, box_of(start.frame), model.cropping)

    state = state.replace(slots=slots, time=time)
    return take_in(model, camera, state, expected, detected, passed_over, crop_at)


def take_in(
    model: Estimator,
    camera: Camera | None,
    state: TrackerState,
    expected: Start,
    detected: Start,
    passed_over: Int[Array, ""],
    crop_at: Callable[[Array, Start], Crop],
) -> tuple[TrackerState, Faces]:
    """The step from the predicted state on. `crop_at(index, start)` is all that it sees of the frame."""
    starts = jax.tree.map(lambda *both: jnp.concatenate(both), expected, detected)
    moment, settings, count = state.slots.moment, state.settings, len(expected.wanted)

    def observe_start(index: Array) -> Any:
        start, estimate = row_of(starts, index), row_of(state.estimates, index % count)
        crop = crop_at(index, start)
        return observe(model, crop, camera, start, estimate, moment.seconds, settings)

    observations = for_chosen(starts.wanted, observe_start)
    slots, matches = associate(
        state.slots, state.tracks.gallery, expected, observations[0], passed_over, settings
    )

    @jax.jit
    def correct_slot(slot: Array, before: Any) -> Any:
        match = row_of(matches, slot)
        (track, estimate), (candidate, seen) = before, row_of(observations, match.candidate)
        return correct(model, camera, track, estimate, match, candidate, seen, moment, settings)

    before, first = (state.tracks, state.estimates), jnp.int32(0)
    faces = zero_rows(count, correct_slot.eval_shape(first, row_of(before, first))[2])
    tracks, estimates, faces = update_rows(
        slots.followed,
        lambda slot, row: correct_slot(slot, row[:2]),
        (*before, faces.replace(track=faces.track - 1)),
    )
    return state.replace(slots=slots, tracks=tracks, estimates=estimates), faces
