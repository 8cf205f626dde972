"""Boxes as x, y, width, height, for NumPy and JAX arrays alike."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

SMALLEST_SIDE = 2.0  # pixels


def overlap(
    first: Float[Any, "*#batch 4"], second: Float[Any, "*#batch 4"]
) -> Float[Any, "*#batch"]:
    """The area that boxes share, for NumPy and JAX arrays alike."""
    starts = first[..., :2].clip(min=second[..., :2])
    ends = (first[..., :2] + first[..., 2:]).clip(max=second[..., :2] + second[..., 2:])
    sides = (ends - starts).clip(min=0)
    return sides[..., 0] * sides[..., 1]


def iou(first: Float[Any, "*#batch 4"], second: Float[Any, "*#batch 4"]) -> Float[Any, "*#batch"]:
    """The area that boxes share, over the area that they cover together."""
    shared = overlap(first, second)
    return shared / (first[..., 2] * first[..., 3] + second[..., 2] * second[..., 3] - shared)


def can_hold_face(
    box: Float[Any, "*#batch 4"], image_size: Float[Any, "*#batch 2"]
) -> Bool[Any, "*#batch"]:
    """False for a box that is wholly outside the image, or is tiny, as one normalised to 0-1 is."""
    start, size = box[..., :2], box[..., 2:]
    return ((size > SMALLEST_SIDE) & (start + size > 0) & (start < image_size - 0.5)).all(-1)


def boxes_around(points: Float[np.ndarray, "*faces D 2"]) -> Float[np.ndarray, "*faces 4"]:
    """Around the points that are not NaN, on the host. NaN if there are none."""
    low, high = (pick.reduce(points, -2, initial=np.nan) for pick in (np.fmin, np.fmax))
    return np.concatenate([low, high - low], -1)
