"""What the cascade makes of one place in a frame."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jfacecascade.descriptors.features import State, upright_frame
from jfacecascade.detector.suppression import belief
from jfacecascade.estimator import Assessment, Estimator
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import Frame
from jfacecascade.head.details import Details
from jfacecascade.head.weak_perspective import Fit
from jfacecascade.image.crops import Crop
from jfacecascade.pytree import Struct
from jfacecascade.tracker.appearance import Appearance, appearance_of
from jfacecascade.tracker.keyframes import observe_again
from jfacecascade.tracker.prediction import Start
from jfacecascade.tracker.settings import TrackerSettings
from jfacecascade.tracker.state import Estimate


class Candidate(Struct):
    """The part of an observation by which it is matched to a track."""

    quality: Float[Array, ""]  # score × visible share; 0 for no face
    followed: Bool[Array, ""]  # whether it began where a followed face was expected
    frame: Frame
    appearance: Appearance


class Measurement(Struct):
    """The part that goes into the track's estimate."""

    landmarks: Float[Array, "D 2"]
    visibility: Float[Array, "D"]
    fit: Fit
    assessment: Assessment | None
    details: Details | None
    keyframe: Float[Array, "N"]
    keyframe_age: Float[Array, ""]  # in seconds


class _Attempt(Struct):
    state: State
    assessment: Assessment | None
    keyframe: Float[Array, "N"]
    reused: Bool[Array, ""]  # whether the keyframe is from an earlier frame

    @property
    def score(self) -> Float[Array, ""]:
        return jax.nn.sigmoid(self.assessment.score) if self.assessment else jnp.ones(())


def _is_face(attempt: _Attempt, start: Start, settings: TrackerSettings) -> Bool[Array, ""]:
    believed = belief(start.confidence, attempt.score if attempt.assessment else None) > 0
    visible = attempt.state.visibility.mean() > settings.min_visible
    return believed & visible & (attempt.score >= settings.min_score)


def _best_attempt(
    attempt: Callable[[Array], _Attempt], start: Start, settings: TrackerSettings
) -> _Attempt:
    """A face that is not as expected is tried again without its keyframe.

    It is a loop so that the cascade is compiled once.
    """

    def try_next(carry: Any) -> Any:
        new = attempt(carry[1])
        frame, expected = upright_frame(new.state), start.frame
        miss = jnp.sum(
            (frame.origin - expected.origin) ** 2 + (frame.axis - expected.axis) ** 2 / 4
        )
        near = miss < (settings.max_surprise * frame.size) ** 2
        return new.reused & ~(near & _is_face(new, start, settings)), jnp.array(False), new

    yes = jnp.array(True)
    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(attempt, yes))
    return lax.while_loop(lambda carry: carry[0], try_next, (yes, yes, nothing))[-1]


def observe(
    model: Estimator,
    crop: Crop,
    camera: Camera | None,
    start: Start,
    estimate: Estimate,
    seconds: Float[Array, ""],
    settings: TrackerSettings,
) -> tuple[Candidate, Measurement]:
    """The face at `start`. If it is followed, `estimate` is its own, from `seconds` before."""
    points = estimate.motion.points + estimate.motion.velocity * seconds
    age = estimate.keyframe_age + seconds
    close = start.followed & (seconds < settings.max_frame_seconds) & model.starts_coarsely
    speed = jnp.linalg.norm(estimate.motion.velocity, axis=1).mean() / start.frame.size

    @jax.jit
    def attempt(first: Bool[Array, ""]) -> _Attempt:
        reuse = first & close & (age < settings.keyframe_seconds)
        memory = settings.keyframe_memory * (first & close & (speed < settings.still_speed))
        state, assessment, keyframe = observe_again(
            model, crop, camera, start.frame, estimate.keyframe, points, reuse, memory
        )
        return _Attempt(state.replace(views=(), memory=None), assessment, keyframe, reuse)

    best = _best_attempt(attempt, start, settings)
    state, visible = best.state, best.state.visibility.mean()
    clear = (best.score >= settings.start_score) & (visible > settings.start_visible)
    good = (
        _is_face(best, start, settings)
        & (start.followed | clear)
        & jnp.isfinite(state.landmarks).all()
    )
    candidate = Candidate(
        jnp.where(good, best.score * visible, 0),
        start.followed,
        upright_frame(state),
        appearance_of(model.shape_model, crop, state),
    )
    return candidate, Measurement(
        state.landmarks,
        state.visibility,
        state.fit,
        best.assessment,
        model.details(crop, state),
        best.keyframe,
        age * best.reused,
    )
