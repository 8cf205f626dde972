"""The faces in one frame of a video: where the tracks expect them, and where the detector finds more."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Real

from jfacecascade.descriptors.features import upright_frame
from jfacecascade.detector.network import Detector
from jfacecascade.detector.search import Detections, find_candidates
from jfacecascade.detector.suppression import CANDIDATE, belief
from jfacecascade.estimator import Assessment, Estimator
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import Frame, box_of, frame_from_box
from jfacecascade.geometry.rotations import unit
from jfacecascade.head.weak_perspective import Fit
from jfacecascade.image.crops import crop_face
from jfacecascade.image.pixels import halve
from jfacecascade.image.sampling import sample_view
from jfacecascade.pytree import Struct
from jfacecascade.tracker.keyframes import observe_again

Row = TypeVar("Row")
LOOK_SIDE = 12
SAME_FACE, SAME_SIZE = 0.35, 0.7  # closer than this in face sides, and in log size, is one face
SURPRISE = 0.06  # in face sides; a face this far from where it was expected gets a new keyframe
# The least score and share of visible points with which a face is followed, and is taken up.
TO_KEEP, TO_TAKE_UP = (0.5, 0.2), (0.8, 0.35)


class Observation(Struct):
    """What a checkpoint made of one place in the frame."""

    quality: Float[Array, ""]  # 0 for no face
    frame: Frame
    landmarks: Float[Array, "D 2"]
    visibility: Float[Array, "D"]
    fit: Fit
    assessment: Assessment | None
    look: Float[Array, "L"]  # a small upright picture of the face, of mean 0 and length 1
    keyframe: Float[Array, "N"]
    reused: Bool[Array, ""]  # whether the keyframe is from an earlier frame


def for_chosen(
    chosen: Bool[Array, "K"],
    compute: Callable[[Array, Array], tuple[Row, Any]],
    hasty: Bool[Array, "K"] | bool = False,
) -> Row:
    """`compute(row, hasty)` stacked over the rows, which are zero and cost nothing where not chosen.

    It also says whether its haste was in vain; then it is called again without.
    """
    once = jax.jit(compute, inline=True)

    def fill(carry: Any) -> Any:
        left, hasty, rows = carry
        row = jnp.argmax(left).astype(jnp.int32)
        own, again = once(row, hasty[row])
        rows = jax.tree.map(lambda all, one: all.at[row].set(one), rows, own)
        return left.at[row].set(again), hasty.at[row].set(False), rows

    shapes, _ = once.eval_shape(jnp.int32(0), chosen[0])
    empty = jax.tree.map(lambda one: jnp.zeros((len(chosen), *one.shape), one.dtype), shapes)
    start = chosen, jnp.broadcast_to(hasty, chosen.shape), empty
    return lax.while_loop(lambda carry: carry[0].any(), fill, start)[2]


def row_of(rows: Row, index: Array) -> Row:
    return jax.tree.map(lambda field: field[index], rows)


def sizes(frames: Frame) -> Float[Array, "K"]:
    return jnp.sqrt(jnp.sum(frames.axis**2, -1) + 1e-6)


def separations(first: Frame, second: Frame) -> tuple[Float[Array, "A B"], Float[Array, "A B"]]:
    """How far apart faces are in sides of the larger, and the log ratio of their sizes."""
    own, other = sizes(first)[:, None], sizes(second)
    distances = jnp.linalg.norm(first.origin[:, None] - second.origin, axis=-1)
    return distances / jnp.maximum(own, other), jnp.abs(jnp.log(own / other))


def detect_in_frame(detector: Detector, grey: Real[Array, "H W"], slots: int) -> Detections:
    """At the size that keeps faces of 40 px, or of 1/50 of a very large frame."""
    step = 1
    while max(grey.shape) > (400 if step == 1 else 1024):
        grey, step = halve(grey), 2 * step
    found = find_candidates(detector, grey, slots, CANDIDATE)
    return found.replace(box=found.box * step + (step - 1) / 2 * jnp.array([1, 1, 0, 0]))


def observe_faces(
    model: Estimator,
    grey: Real[Array, "H W"],
    camera: Camera | None,
    expected: Frame,
    tried: Bool[Array, "K"],
    followed: Bool[Array, "K"],
    keyframes: Float[Array, "K N"],
    expected_points: Float[Array, "K D 2"],
    recent: Bool[Array, "K"],
    found: Detections,
) -> Observation:
    """2 K observations, no two of one face: from the `tried` frames, then from the detections.

    A detection on a face that is `followed` from the last frame is not looked at again. The
    `recent` keyframes are reused.
    """
    boxed = jax.vmap(frame_from_box)(found.box)
    apart, ratio = separations(boxed, expected)
    new = found.valid & ~jnp.any(followed & (apart < SAME_FACE) & (ratio < SAME_SIZE), 1)
    starts = jax.tree.map(lambda *both: jnp.concatenate(both), expected, boxed)

    continuing = jnp.pad(followed, (0, len(followed)))

    def sight(index: Array, reuse: Array) -> tuple[Observation, Array]:
        start = row_of(starts, index)
        crop, slot = crop_face(grey, box_of(start)), index % len(keyframes)
        state, assessment, keyframe = observe_again(
            model, crop, camera, start, keyframes[slot], expected_points[slot], reuse
        )
        score = jax.nn.sigmoid(assessment.score) if assessment else None
        good = (index < len(tried)) | (belief(found.confidence[index - len(tried)], score) > 0)
        seen = state.visibility.mean()
        least = jnp.where(continuing[index], jnp.array(TO_KEEP), jnp.array(TO_TAKE_UP))
        good &= (seen > least[1]) & (True if score is None else score > least[0])
        frame = upright_frame(state)
        look = halve(halve(sample_view(crop, frame, 4 * LOOK_SIDE, 4.4 * LOOK_SIDE))).ravel()
        observation = Observation(
            jnp.where(good, seen * (1 if score is None else score), 0),
            frame,
            state.landmarks,
            state.visibility,
            state.fit,
            assessment,
            unit(look - look.mean()),
            keyframe,
            reuse,
        )
        miss = jnp.sum((frame.origin - start.origin) ** 2 + (frame.axis - start.axis) ** 2 / 4)
        return observation, reuse & ~(good & (miss < (SURPRISE * frame.size) ** 2))

    observations = for_chosen(
        jnp.concatenate([tried, new]), sight, jnp.pad(recent & (keyframes.size > 0), (0, len(new)))
    )
    apart, ratio = separations(observations.frame, observations.frame)
    # Of two observations of one face, the one that continues a track counts as the better.
    rank = observations.quality * (1 + 0.3 * continuing)
    rank -= 1e-5 * jnp.arange(len(rank))
    beaten = jnp.any((apart < SAME_FACE) & (ratio < SAME_SIZE) & (rank > rank[:, None]), 1)
    return observations.replace(quality=observations.quality * ~beaten)
