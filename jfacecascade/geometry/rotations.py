"""Rotations in the head's axes: x image right, y up, z toward the camera."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def rotate(
    matrix: Float[Array, "M 3"], points: Float[Array, "*batch 3"]
) -> Float[Array, "*batch M"]:
    """`matrix @ point` for each point, at full precision on every backend."""
    return sum(
        (matrix[:, axis] * points[..., axis, None] for axis in (1, 2)),
        matrix[:, 0] * points[..., :1],
    )


def compose(second: Float[Array, "3 3"], first: Float[Array, "3 3"]) -> Float[Array, "3 3"]:
    """The rotation `second @ first`."""
    return rotate(first.T, second)


def unit(vector: Float[Array, "*batch N"]) -> Float[Array, "*batch N"]:
    """The vector at length 1. Zero stays zero, with a finite gradient."""
    return vector / jnp.sqrt(jnp.sum(vector**2, -1, keepdims=True) + 1e-20)


def rotation_from_step(step: Float[Array, "3"]) -> Float[Array, "3 3"]:
    """The Cayley map: a true rotation for any step, and the rotation vector's for small ones."""
    x, y, z = half = step / 2
    square = jnp.sum(half**2)
    cross = jnp.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])
    return ((1 - square) * jnp.eye(3) + 2 * half[:, None] * half + 2 * cross) / (1 + square)


def rotation_from_rows(rows: Float[Array, "2 3"]) -> Float[Array, "3 3"]:
    """The rotation whose first two rows lie nearest to the directions of two independent rows."""
    first, second = unit(rows)
    between, across = unit(first + second), unit(first - second)
    x, y = (between + across) / jnp.sqrt(2.0), (between - across) / jnp.sqrt(2.0)
    return jnp.stack([x, y, jnp.cross(x, y)])


def rotation_from_pose(pose: Float[ArrayLike, "3"]) -> Float[Array, "3 3"]:
    """Pitch, yaw and roll in degrees as a matrix: SciPy's `from_euler("XYZ", -pose)`."""
    angles = -jnp.radians(jnp.asarray(pose))
    (sx, sy, sz), (cx, cy, cz) = jnp.sin(angles), jnp.cos(angles)
    return jnp.array(
        [
            [cy * cz, -cy * sz, sy],
            [cx * sz + sx * sy * cz, cx * cz - sx * sy * sz, -sx * cy],
            [sx * sz - cx * sy * cz, sx * cz + cx * sy * sz, cx * cy],
        ]
    )


def pose_from_rotation(rotation: Float[Array, "*batch 3 3"]) -> Float[Array, "*batch 3"]:
    """Pitch, yaw and roll in degrees.

    Every rotation has two such triples. This is the one that a head would take: yaw runs on past
    90° and roll up to ±180°, where the other would turn the remaining two angles over.
    """
    r = rotation
    # It has the greater cos pitch + cos yaw + cos roll / 2. The other has the sum's negative.
    side = jnp.where(r[..., 2, 2] + (1 - r[..., 0, 2] ** 2) + r[..., 0, 0] / 2 < 0, -1.0, 1.0)
    pitch = jnp.arctan2(-side * r[..., 1, 2], side * r[..., 2, 2] + 1e-12)
    yaw = jnp.arctan2(r[..., 0, 2], side * jnp.sqrt(r[..., 0, 0] ** 2 + r[..., 0, 1] ** 2 + 1e-20))
    # Roll comes from what the pitch leaves, so the triple stays the same rotation at yaw ±90°.
    sin, cos = jnp.sin(pitch), jnp.cos(pitch)
    roll = jnp.arctan2(
        cos * r[..., 1, 0] + sin * r[..., 2, 0], cos * r[..., 1, 1] + sin * r[..., 2, 1]
    )
    return -jnp.degrees(jnp.stack([pitch, yaw, roll], -1))


def geodesic_degrees(
    first: Float[Array, "*batch 3 3"], second: Float[Array, "*batch 3 3"]
) -> Float[Array, "*batch"]:
    """The angle of the turn that takes one rotation to the other."""
    chord = jnp.sqrt(jnp.sum((first - second) ** 2, (-2, -1)) / 8 + 1e-20)
    return 2 * jnp.degrees(jnp.arcsin(jnp.minimum(chord, 1)))


def wrapped(degrees: Float[Any, "*angles"]) -> Float[Any, "*angles"]:
    """From -180 to 180, for NumPy and JAX arrays alike."""
    return (degrees + 180) % 360 - 180
