"""Following faces through a video: pure `init` and `update` over an explicit state."""

import chex
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Real

from jfacecascade.descriptors.features import State
from jfacecascade.detector.network import Detector
from jfacecascade.detector.search import Detections
from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces, face_from
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import box_of
from jfacecascade.geometry.rotations import unit
from jfacecascade.head.weak_perspective import fit_pose_shape
from jfacecascade.image.pixels import to_grey, to_levels
from jfacecascade.tracker import scene_cuts
from jfacecascade.tracker.association import associate, with_new_faces
from jfacecascade.tracker.observations import (
    Observation,
    detect_in_frame,
    for_chosen,
    observe_faces,
    row_of,
    separations,
)
from jfacecascade.tracker.smoothing import Motion, follow
from jfacecascade.tracker.state import Track, TrackerState

DETECT_SECONDS = 0.5  # between looks for new faces while none is lost
# A whole-face stage's answer is reused for the first of these times, if frames are within the second.
KEYFRAME_SECONDS, CLOSE_SECONDS = 0.2, 0.06
# A wrong one would stick to a moving face, so not beyond both this mean expected error and this
# speed, in face sides. A still face is steadier with it.
DOUBT, STILL_SPEED = 0.021, 0.2
PATIENCE_SECONDS = 2.0  # a lost face keeps its number this long
# A lost face drifts on as it moved over the first of these times, for the second.
DRIFT_SECONDS, COAST_SECONDS = 0.4, 1.0
LOOK_SECONDS, IDENTITY_SECONDS = 0.7, 30.0  # the memory for a face's picture, and for its shape
CLEAR_QUALITY = 0.75
PLAIN_ERROR = 0.015  # of a face's side, for checkpoints without an expected error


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
    grey = to_grey(to_levels(image))
    size, slots = jnp.array(grey.shape[::-1], float), len(state.followed)
    seconds, scene = jnp.maximum(time - state.time, 1e-3), scene_cuts.thumbnail(grey)

    tracks = state.tracks.replace(unseen=state.tracks.unseen + seconds)
    alive = (tracks.number >= 0) & (state.followed | (tracks.unseen < PATIENCE_SECONDS))
    alive &= ~scene_cuts.is_cut(state.scene, scene)
    followed, coasted = state.followed & alive, jnp.minimum(tracks.unseen, COAST_SECONDS)[:, None]
    moved = jnp.where(followed[:, None], tracks.motion.velocity.mean(1), tracks.drift) * coasted
    expected = tracks.frame.replace(origin=tracks.frame.origin + moved)

    # Without a score only the detector can tell that a face is still there.
    scored = model.has_score
    due = (state.since_detection + seconds >= DETECT_SECONDS) & ~followed.all()
    due |= ~followed.any() | (alive & ~followed).any() | (not scored)
    nothing = Detections(jnp.zeros((slots, 4)), jnp.zeros(slots), jnp.zeros(slots, bool))
    found = lax.cond(due, lambda: detect_in_frame(detector, grey, slots), lambda: nothing)
    points = tracks.motion.points + tracks.motion.velocity * seconds
    recent = (
        followed & (tracks.keyframe_age + seconds < KEYFRAME_SECONDS) & (seconds < CLOSE_SECONDS)
    )
    observations = observe_faces(
        model,
        grey,
        camera,
        expected,
        alive & scored,
        followed & scored,
        tracks.keyframe,
        points,
        recent,
        found,
    )

    own = associate(tracks, alive, expected, observations)
    # Beside a known face, a half-hidden one is more likely that face than a newcomer.
    beside = jnp.any(alive[:, None] & (separations(expected, observations.frame)[0] < 0.8), 0)
    fresh = observations.quality > CLEAR_QUALITY * beside
    own, born = with_new_faces(own, alive, tracks.unseen, fresh)
    seen, numbers = own >= 0, state.next_number + jnp.cumsum(born, dtype=jnp.int32) - 1
    tracks = tracks.replace(number=jnp.where(born, numbers, jnp.where(alive, tracks.number, -1)))

    def advance(slot: Array, _: Array) -> tuple[tuple[Track, Faces], bool]:
        track, observation = row_of(tracks, slot), row_of(observations, own[slot])
        track = _advanced(track, observation, born[slot], followed[slot] & ~born[slot], seconds)
        return (track, _face_of(model, track, observation, camera, size)), False

    advanced, faces = for_chosen(seen, advance)
    tracks = jax.tree.map(lambda new, old: jnp.where(seen, new.T, old.T).T, advanced, tracks)
    state = TrackerState(
        tracks,
        seen,
        numbers[-1] + 1,
        time,
        jnp.where(due, 0, state.since_detection + seconds),
        jnp.where(scene_cuts.is_blank(scene), state.scene, scene),
    )
    return state, faces.replace(track=jnp.where(seen, tracks.number, -1))


def _advanced(
    track: Track, seen: Observation, born: Array, unbroken: Array, seconds: Array
) -> Track:
    """The track after a observation. Its averages start out as plain means, and then forget."""
    weight = jnp.where(born, 1e-2, seconds * seen.quality**3)
    age = jnp.where(born, 0, track.age) + weight

    def blended(old: Array, new: Array, memory: float) -> Array:
        return old + (new - old) * jnp.minimum(weight / jnp.minimum(age, memory), 1)

    error = jnp.full(len(seen.landmarks), PLAIN_ERROR * seen.frame.size)
    error = jnp.exp(seen.assessment.log_error) if seen.assessment else error
    motion = jax.tree.map(
        lambda smooth, fresh: jnp.where(unbroken, smooth, fresh),
        follow(track.motion, seen.landmarks, error, seconds),
        Motion(seen.landmarks, 0 * seen.landmarks),
    )
    drift = jnp.where(born, 0, (seen.frame.origin - track.frame.origin) / track.unseen)
    keyframe_age = jnp.where(seen.reused, track.keyframe_age + seconds, 0)
    speed = jnp.linalg.norm(motion.velocity, axis=1).mean()
    reusable = (error.mean() < DOUBT * seen.frame.size) | (speed < STILL_SPEED * seen.frame.size)
    return Track(
        track.number,
        jnp.zeros(()),
        age,
        seen.frame,
        blended(track.drift, drift, DRIFT_SECONDS),
        motion,
        unit(blended(track.look, seen.look, LOOK_SECONDS)),
        blended(track.identity, seen.fit.coefficients[: len(track.identity)], IDENTITY_SECONDS),
        seen.keyframe,
        jnp.where(reusable, keyframe_age, KEYFRAME_SECONDS),
    )


def _face_of(
    model: Estimator, track: Track, seen: Observation, camera: Camera | None, size: Array
) -> Faces:
    """The smoothed points, with pose and expression fitted to the track's own head."""
    shape_model, points = model.shape_model, track.motion.points
    # The paper's basis mixes expression into every mode, so none of it can be held.
    hold = ~shape_model.is_expression & bool(shape_model.expression_names)
    coefficients = seen.fit.coefficients.at[: len(track.identity)].set(track.identity)
    shift = jnp.tensordot(
        coefficients - seen.fit.coefficients, shape_model.modes, 1, precision="highest"
    )
    start = seen.fit.replace(coefficients=coefficients, landmarks_3d=seen.fit.landmarks_3d + shift)
    fit = fit_pose_shape(shape_model, points, seen.visibility, start, hold=hold)
    state = State(box_of(seen.frame), seen.frame, points, seen.visibility, fit, jnp.zeros(0))
    return face_from(shape_model, state, seen.assessment, camera, size, hold)
