"""Choosing among overlapping detections, alone and with the cascade's score."""

import math
from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Float

from jfacecascade.geometry.boxes import overlap

MIN_SCORE = 0.3  # a detection to which the cascade gives less is dropped
CANDIDATE = 0.15  # the confidence from which a detection is put to the cascade
# The cascade's score counts for this much beside the confidence, and their log odds must sum to
# EVIDENCE. Both were chosen on validation scenes.
SCORE_WEIGHT, EVIDENCE = 0.5, 0.6
THRESHOLD = 0.87  # the confidence that a detection needs by itself
SAME_FACE = 0.45  # boxes that share more than this part of the smaller one are merged
# A box with less than this share of another's area may be an eye in a face, or a face in a false
# box. It goes only if the larger one has the CERTAIN confidence.
MERE_PART, CERTAIN = 0.3, 0.998


def belief(confidence: Float[Any, "*#K"], score: Float[Any, "*#K"] | None) -> Float[Any, "*#K"]:
    """A detection's confidence joined with the cascade's score, if there is one; 0 if it is too low."""
    if score is None:
        return confidence * (confidence > THRESHOLD)
    # In products of odds, which need no logarithm and so suit NumPy and JAX arrays alike.
    support = confidence * score**SCORE_WEIGHT
    against = (1 - confidence) * (1 - score) ** SCORE_WEIGHT * math.exp(EVIDENCE)
    return support / (support + against + 1e-30) * (support >= against)


def are_faces(
    boxes: Float[Any, "K 4"],
    confidence: Float[Any, "K"],
    score: Float[Any, "K"] | None,
    min_score: Any = MIN_SCORE,
) -> Bool[Any, "K"]:
    """Which of one image's candidates to keep."""
    strength = belief(confidence, score) * (True if score is None else score >= min_score)
    return (strength > 0) & ~outdone(boxes, strength) if len(boxes) > 1 else strength > 0


def rules_out(
    face: Float[Array, "*#K 4"], confidence: Float[Array, "*#K"], other: Float[Array, "*#K 4"]
) -> Bool[Array, "*#K"]:
    """Whether a face leaves no room for the other box."""
    area, other_area = face[..., 2] * face[..., 3], other[..., 2] * other[..., 3]
    too_small = (other_area < MERE_PART * area) & (confidence < CERTAIN)
    return _same_place(face, other) & (area > MERE_PART * other_area) & ~too_small


def _same_place(first: Float[Any, "*#K 4"], second: Float[Any, "*#K 4"]) -> Bool[Any, "*#K"]:
    smaller = (first[..., 2] * first[..., 3]).clip(max=second[..., 2] * second[..., 3])
    return overlap(first, second) > SAME_FACE * smaller


def outdone(boxes: Float[Any, "K 4"], strength: Float[Any, "K"]) -> Bool[Any, "K"]:
    """Whether a stronger box, or an equal and earlier one, is in its place. For NumPy and JAX alike."""
    earlier = np.tri(len(boxes), k=-1, dtype=bool)
    stronger = (strength > strength[:, None]) | ((strength == strength[:, None]) & earlier)
    return (stronger & _same_place(boxes[:, None], boxes[None])).any(1)
