"""Taking a face's observation into its track, and giving the face as it then stands."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jfacecascade.descriptors.features import State
from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces, face_from
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import box_of
from jfacecascade.tracker.appearance import remember
from jfacecascade.tracker.association import Match
from jfacecascade.tracker.observations import Candidate, Measurement
from jfacecascade.tracker.settings import TrackerSettings
from jfacecascade.tracker.smoothing import Motion, follow, follow_details
from jfacecascade.tracker.state import Estimate, Moment, Track

FIRST_WEIGHT = 0.01  # in seconds: a first observation has no time before it to count for


def correct(
    model: Estimator,
    camera: Camera | None,
    track: Track,
    estimate: Estimate,
    match: Match,
    candidate: Candidate,
    seen: Measurement,
    moment: Moment,
    settings: TrackerSettings,
) -> tuple[Track, Estimate, Faces]:
    """A track and its estimate after an observation, and its row of `Faces`."""
    track = jax.tree.map(lambda field: jnp.where(match.born, 0, field), track)
    weight = jnp.where(match.born, FIRST_WEIGHT, moment.seconds * candidate.quality**3)
    evidence, frame = track.evidence + weight, candidate.frame

    def blended(old: Array, new: Array, memory: float) -> Array:
        """An average that starts out as a plain mean, and then forgets."""
        return old + (new - old) * jnp.minimum(weight / jnp.minimum(evidence, memory), 1)

    error = jnp.full(len(seen.landmarks), settings.plain_error * frame.size)
    error = jnp.exp(seen.assessment.log_error) if seen.assessment else error
    same_pixels = (track.moment.image_size == moment.image_size).all()
    smooth = (
        follow(estimate.motion, seen.landmarks, error, moment.seconds, settings),
        estimate.details
        and seen.details
        and follow_details(estimate.details, seen.details, frame.size, moment.seconds, settings),
    )
    motion, details = jax.tree.map(
        lambda smooth, fresh: jnp.where(match.unbroken & same_pixels, smooth, fresh),
        smooth,
        (Motion(seen.landmarks, 0 * seen.landmarks), seen.details),
    )
    speed = jnp.linalg.norm(motion.velocity, axis=1).mean() / frame.size
    reusable = (error.mean() < settings.max_error * frame.size) | (speed < settings.still_speed)
    identity = seen.fit.coefficients[: model.shape_model.identity_count]
    estimate = Estimate(
        motion,
        details,
        blended(estimate.identity, identity, settings.identity_seconds),
        seen.keyframe,
        jnp.where(reusable, seen.keyframe_age, settings.keyframe_seconds),
    )

    drift = (frame.origin - track.frame.origin) / match.unseen
    steady = same_pixels & (match.unbroken | (match.unseen < settings.search_seconds))
    track = Track(
        frame,
        motion.velocity.mean(0),
        jnp.where(steady, blended(track.drift, drift, settings.drift_seconds), 0),
        evidence,
        remember(track.gallery, candidate.appearance, weight, settings),
        moment,
    )
    state = State(box_of(frame), frame, motion.points, seen.visibility, seen.fit, jnp.zeros(0))
    face = face_from(
        model, state, seen.assessment, details, camera, moment.image_size, estimate.identity
    )
    return track, estimate, face.replace(track=match.number)
