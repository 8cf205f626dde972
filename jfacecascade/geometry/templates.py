"""Where the published templates for aligned faces put a crop."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from jfacecascade.errors import InputError
from jfacecascade.geometry.layouts import EYES, Layout

# A crop is two complex numbers, x + iy: its centre, and its top edge from left to right.
Square = tuple[Any, Any]
# The eyes' centres, the nose's tip and the mouth's corners, image left first.
FIVE = (*EYES, [30], [48], [54])
ARCFACE = np.array(
    [
        38.2946 + 51.6963j,
        73.5318 + 51.5014j,
        56.0252 + 71.7366j,
        41.5493 + 92.3655j,
        70.7299 + 92.2041j,
    ]
)


def _arcface(points: Any) -> Square:
    """The similarity that takes the points nearest to the template's, in the crop's pixels."""
    middle = points.mean(-1)
    around = points - middle[..., None]
    to_crop = (around.conj() * ARCFACE).sum(-1) / (around.conj() * around).sum(-1)
    return middle + (55.5 + 55.5j - ARCFACE.mean()) / to_crop, 112 / to_crop


def _ffhq(points: Any) -> Square:
    eyes, across = points[..., :2].mean(-1), points[..., 1] - points[..., 0]
    down = points[..., 3:].mean(-1) - eyes
    direction, wide, high = across - 1j * down, 4 * abs(across), 3.6 * abs(down)
    return eyes + 0.1 * down, direction / abs(direction) * (wide + (high > wide) * (high - wide))


@dataclasses.dataclass(frozen=True)
class Template:
    square: Callable[[Any], Square]
    size: int  # as published
    reflects: bool  # whether the image is mirrored at its edges, or black beyond them
    needs: tuple[int, ...] = (0, 1, 2, 3, 4)

    def weights(self, layout: Layout) -> Float[np.ndarray, "5 D"]:
        """The five points as means of a layout's."""
        members = layout.members(*FIVE) > 0.7
        if not members[list(self.needs)].any(1).all():
            raise InputError(
                "these landmarks cannot be aligned: they lack an eye, the nose's tip or a corner of the mouth"
            )
        return (members / np.maximum(members.sum(1, keepdims=True), 1)).astype(np.float32)

    def place(self, layout: Layout, landmarks: Float[Any, "*faces D 2"]) -> Square:
        """Each face's crop, for NumPy and JAX arrays alike."""
        points = landmarks[..., 0] + 1j * landmarks[..., 1]
        return self.square((self.weights(layout) * points[..., None, :]).sum(-1))


TEMPLATES = {
    "arcface": Template(_arcface, 112, False),
    "ffhq": Template(_ffhq, 1024, True, (0, 1, 3, 4)),
}
