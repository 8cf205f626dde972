"""Landmarks of made-up heads under known poses, for measuring the fit."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jfacecascade.geometry.rotations import rotation_from_pose
from jfacecascade.parts.features import FACE_UNIT_MM
from jfacecascade.parts.shape_fit import Y_UP
from jfacecascade.parts.shape_model import GRAZING, ShapeModel, deform, facing


class SyntheticFaces(NamedTuple):
    landmarks: Float[np.ndarray, "N D 2"]
    visibility: Float[np.ndarray, "N D"]
    pose: Float[np.ndarray, "N 3"]
    rotation: Float[np.ndarray, "N 3 3"]


def synthetic_faces(
    heads: ShapeModel,
    rng: np.random.Generator,
    count: int,
    side: float = 200.0,
    max_yaw: float = 90.0,
    noise: float = 1.0,
    corruption: float = 20.0,
) -> SyntheticFaces:
    """Random heads of `side` pixels. Points get `noise` pixels of error, and hidden ones `corruption`."""
    pose = rng.uniform(-1, 1, (count, 3)) * (20, max_yaw, 20)
    rotation = jax.vmap(rotation_from_pose)(pose)
    shape = (count, len(heads.spread))
    expressions = rng.uniform(0, 0.7, shape) * (rng.random(shape) < 0.25)
    coefficients = jnp.where(heads.is_expression, expressions, rng.normal(size=shape))
    points = np.asarray(jax.vmap(deform, (None, 0, 0))(heads, coefficients, rotation))
    visible = np.asarray(jax.vmap(facing, (None, 0))(heads, rotation)) >= GRAZING
    pixels = (points @ np.asarray(rotation).mT)[..., :2] * Y_UP * side / FACE_UNIT_MM + side
    pixels += rng.normal(size=pixels.shape) * np.where(visible, noise, corruption)[..., None]
    return SyntheticFaces(
        pixels.astype(np.float32), visible.astype(np.float32), pose, np.asarray(rotation)
    )
