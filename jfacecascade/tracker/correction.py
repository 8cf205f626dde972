"""Taking a face's observation into its track, and giving the face as it then stands."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jfacecascade.descriptors.features import State
from jfacecascade.faces import Faces, face_from
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import box_of
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.head.weak_perspective import fit_pose_shape
from jfacecascade.tracker.appearance import remember
from jfacecascade.tracker.association import Match
from jfacecascade.tracker.observations import Candidate, Measurement
from jfacecascade.tracker.settings import TrackerSettings
from jfacecascade.tracker.smoothing import Motion, follow
from jfacecascade.tracker.state import Estimate, Moment, Track

FIRST_WEIGHT = 0.01  # in seconds: a first observation has no time before it to count for


def correct(
    shape_model: ShapeModel,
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
    motion = jax.tree.map(
        lambda smooth, fresh: jnp.where(match.unbroken & same_pixels, smooth, fresh),
        follow(estimate.motion, seen.landmarks, error, moment.seconds, settings),
        Motion(seen.landmarks, 0 * seen.landmarks),
    )
    speed = jnp.linalg.norm(motion.velocity, axis=1).mean() / frame.size
    reusable = (error.mean() < settings.max_error * frame.size) | (speed < settings.still_speed)
    identity = seen.fit.coefficients[: shape_model.identity_count]
    estimate = Estimate(
        motion,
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
    face = _face_of(shape_model, camera, track, estimate, seen)
    return track, estimate, face.replace(track=match.number)


def _face_of(
    model: ShapeModel, camera: Camera | None, track: Track, estimate: Estimate, seen: Measurement
) -> Faces:
    """The smoothed points, with pose and expression fitted to the track's own head."""
    points = estimate.motion.points
    # The paper's basis mixes expression into every mode, so none of it can be held.
    hold = ~model.is_expression & bool(model.expression_names)
    coefficients = seen.fit.coefficients.at[: model.identity_count].set(estimate.identity)
    shift = jnp.tensordot(coefficients - seen.fit.coefficients, model.modes, 1, precision="highest")
    start = seen.fit.replace(coefficients=coefficients, landmarks_3d=seen.fit.landmarks_3d + shift)
    fit = fit_pose_shape(model, points, seen.visibility, start, hold=hold)
    state = State(box_of(track.frame), track.frame, points, seen.visibility, fit, jnp.zeros(0))
    return face_from(model, state, seen.assessment, camera, track.moment.image_size, hold)
