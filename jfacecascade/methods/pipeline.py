"""Frames to boxes to crops to faces, as one pure function."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Real

from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.crops import to_grey
from jfacecascade.methods.detector import THRESHOLD, Detector, find_faces
from jfacecascade.methods.faces import AnyModel, Faces, analyse_face
from jfacecascade.methods.mapping import map_rows

CANDIDATE = 0.4  # the confidence from which a detection is put to the cascade
# The cascade's score counts for this much beside the confidence, and their log odds must sum to
# EVIDENCE. Both were chosen on validation scenes.
SCORE_WEIGHT, EVIDENCE = 0.7, 2.1


def is_face(confidence: Array | np.ndarray, score: Array | None) -> Array | np.ndarray:
    """Whether to keep a detection, given the cascade's score for it if the model has one."""
    if score is None:
        return confidence > THRESHOLD
    # In products of odds, which need no logarithm and so suit NumPy and JAX arrays alike.
    against = (1 - confidence) * (1 - score) ** SCORE_WEIGHT * math.exp(EVIDENCE)
    return confidence * score**SCORE_WEIGHT >= against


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
        found = find_faces(detector, grey, max_faces, CANDIDATE)
        faces = jax.vmap(analyse_face, (None, None, 0, None))(model, grey, found.box, camera)
        return faces.replace(
            image_index=faces.image_index + index,
            valid=faces.valid & found.valid & is_face(found.confidence, faces.score),
        )

    faces = map_rows(one_frame, (detector, model, camera), jnp.asarray(frames))
    return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), faces)
