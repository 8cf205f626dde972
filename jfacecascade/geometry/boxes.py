"""Boxes as x, y, width, height, for NumPy and JAX arrays alike."""

from typing import Any

from jaxtyping import Float


def overlap(first: Float[Any, "*batch 4"], second: Float[Any, "*batch 4"]) -> Float[Any, "*batch"]:
    """The area that boxes share, for NumPy and JAX arrays alike."""
    starts = first[..., :2].clip(min=second[..., :2])
    ends = (first[..., :2] + first[..., 2:]).clip(max=second[..., :2] + second[..., 2:])
    sides = (ends - starts).clip(min=0)
    return sides[..., 0] * sides[..., 1]


def iou(first: Float[Any, "*batch 4"], second: Float[Any, "*batch 4"]) -> Float[Any, "*batch"]:
    """The area that boxes share, over the area that they cover together."""
    shared = overlap(first, second)
    return shared / (first[..., 2] * first[..., 3] + second[..., 2] * second[..., 3] - shared)
