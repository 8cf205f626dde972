"""Face units: a similarity frame in which a face is about one unit wide."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jfacecascade.pytree import Struct


class Frame(Struct):
    """The frame's origin and its x axis, both in image pixels."""

    origin: Float[Array, "2"]
    axis: Float[Array, "2"]

    @property
    def size(self) -> Float[Array, ""]:
        return jnp.sqrt(jnp.sum(self.axis**2))

    def vectors_to_pixels(self, vectors: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
        return turn(self.axis, vectors)

    def vectors_from_pixels(self, vectors: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
        return turn(self.axis * jnp.array([1, -1]) / jnp.sum(self.axis**2), vectors)

    def to_pixels(self, points: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
        return self.origin + self.vectors_to_pixels(points)

    def from_pixels(self, points: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
        return self.vectors_from_pixels(points - self.origin)


def turn(axis: Float[Array, "2"], vectors: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2"]:
    """Rotate and scale vectors so that (1, 0) becomes `axis`."""
    return vectors[..., :1] * axis + vectors[..., 1:] * (axis[::-1] * jnp.array([-1, 1]))


def rotation_2d(degrees: float) -> Float[np.ndarray, "2 2"]:
    """The matrix that turns pixels clockwise, for use on the host."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def frame_from_box(box: Float[Array, "4"], roll: Float[ArrayLike, ""] = 0.0) -> Frame:
    """The frame at the box's centre whose unit is its side, √(width × height). `roll` is in degrees."""
    side, angle = jnp.sqrt(box[2] * box[3]), jnp.radians(roll)
    return Frame(box[:2] + box[2:] / 2, side * jnp.stack([jnp.cos(angle), jnp.sin(angle)]))


def box_of(frame: Frame) -> Float[Array, "4"]:
    return jnp.concatenate([frame.origin - frame.size / 2, jnp.full(2, frame.size)])


def roll_of(frame: Frame) -> Float[Array, "3 3"]:
    """The turn about the line of sight from the image's axes to the frame's."""
    cos, sin = frame.axis / frame.size
    return jnp.array([[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]])
