"""Video frames made of labelled photos under known motion, for measuring the tracker."""

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from jfacecascade.geometry.frames import rotation_2d


@dataclasses.dataclass(frozen=True)
class Actor:
    """A photo, with its face put at (x, y), `side` pixels high or wide, and turned by `roll` degrees."""

    photo: UInt8[np.ndarray, "H W 3"]
    points: Float[np.ndarray, "D 2"]
    x: float
    y: float
    side: float = 160.0
    roll: float = 0.0

    def at(self, x: float, y: float, side: float | None = None, roll: float = 0.0) -> "Actor":
        return dataclasses.replace(self, x=x, y=y, side=side or self.side, roll=roll)

    @property
    def matrix(self) -> Float[np.ndarray, "2 3"]:
        low, high = self.points.min(0), self.points.max(0)
        linear = self.side / (high - low).max() * rotation_2d(self.roll)
        return np.column_stack([linear, (self.x, self.y) - linear @ (low + high) / 2])

    @property
    def truth(self) -> Float[np.ndarray, "D 2"]:
        return self.points @ self.matrix[:, :2].T + self.matrix[:, 2]


def render(
    background: UInt8[np.ndarray, "H W 3"],
    actors: Sequence[Actor],
    rng: np.random.Generator,
    noise: float = 4.0,
) -> UInt8[np.ndarray, "H W 3"]:
    """The actors' heads as ovals, each in front of those before it, with a sensor's noise."""
    frame: np.ndarray = background
    for actor in actors:
        head = cv2.warpAffine(
            actor.photo, actor.matrix, frame.shape[1::-1], borderMode=cv2.BORDER_REPLICATE
        )
        oval = np.zeros(frame.shape[:2], np.float32)
        cv2.ellipse(
            oval,
            (
                (actor.x, actor.y - 0.1 * actor.side),
                (1.35 * actor.side, 1.7 * actor.side),
                actor.roll,
            ),
            1,
            -1,
        )
        share = cv2.blur(oval, (9, 9))
        frame = cv2.blendLinear(head, frame, share, 1 - share)
    grain = noise * rng.standard_normal(frame.shape[:2], np.float32)[..., None]
    return (frame + grain + 0.5).clip(0, 255).astype(np.uint8)
