"""Frames to boxes to crops to faces, as one pure function."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.crops import to_grey
from jfacecascade.methods.detector import THRESHOLD, Detector, find_candidates, outdone
from jfacecascade.methods.faces import AnyModel, Faces, analyse_face
from jfacecascade.methods.mapping import map_rows

CANDIDATE = 0.5  # the confidence from which a detection is put to the cascade
# The cascade's score counts for this much beside the confidence, and their log odds must sum to
# EVIDENCE. Both were chosen on validation scenes.
SCORE_WEIGHT, EVIDENCE = 0.7, 1.8


def belief(confidence: Float[Any, "*K"], score: Float[Any, "*K"] | None) -> Float[Any, "*K"]:
    """A detection's confidence joined with the cascade's score, if there is one; 0 if it is too low."""
    if score is None:
        return confidence * (confidence > THRESHOLD)
    # In products of odds, which need no logarithm and so suit NumPy and JAX arrays alike.
    support = confidence * score**SCORE_WEIGHT
    against = (1 - confidence) * (1 - score) ** SCORE_WEIGHT * math.exp(EVIDENCE)
    return support / (support + against + 1e-30) * (support >= against)


def are_faces(
    boxes: Float[Any, "K 4"], confidence: Float[Any, "K"], score: Float[Any, "K"] | None
) -> Bool[Any, "K"]:
    """Which of one image's candidates to keep."""
    strength = belief(confidence, score)
    return (strength > 0) & ~outdone(boxes, strength) if len(boxes) > 1 else strength > 0


@functools.partial(jax.jit, static_argnames="max_faces")
def detect_and_apply(
    detector: Detector,
    model: AnyModel,
    frames: Real[ArrayLike, "N H W *rgb"],
    max_faces: int = 4,
    camera: Camera | None = None,
) -> Faces:
    """N × `max_faces` rows, frame after frame; `valid` marks those that hold a face. Stays on the device."""

    def one_frame(shared: Any, index: Array, frame: Array) -> Faces:
        detector, model, camera = shared
        grey = to_grey(frame)
        found = find_candidates(detector, grey, max_faces, CANDIDATE)
        faces = jax.vmap(analyse_face, (None, None, 0, None))(model, grey, found.box, camera)
        return faces.replace(
            image_index=faces.image_index + index,
            valid=faces.valid & are_faces(found.box, found.confidence, faces.score),
        )

    faces = map_rows(one_frame, (detector, model, camera), jnp.asarray(frames))
    return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), faces)
