"""Landmarks of made-up heads under known poses, for measuring the fit."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jfacecascade.descriptors.features import FACE_UNIT_MM
from jfacecascade.geometry.cameras import Camera, line_of_sight
from jfacecascade.geometry.rotations import rotation_from_pose
from jfacecascade.head.shape_model import GRAZING, ShapeModel, deform, facing
from jfacecascade.head.weak_perspective import Y_UP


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
    pose, rotation, points = _random_heads(heads, rng, count, max_yaw)
    visible = np.asarray(jax.vmap(facing, (None, 0))(heads, rotation)) >= GRAZING
    pixels = (points @ np.asarray(rotation).mT)[..., :2] * Y_UP * side / FACE_UNIT_MM + side
    pixels += rng.normal(size=pixels.shape) * np.where(visible, noise, corruption)[..., None]
    return SyntheticFaces(
        pixels.astype(np.float32), visible.astype(np.float32), pose, np.asarray(rotation)
    )


class SyntheticViews(NamedTuple):
    landmarks: Float[np.ndarray, "N D 2"]
    visibility: Float[np.ndarray, "N D"]
    rotation: Float[np.ndarray, "N 3 3"]  # in the camera's frame
    translation: Float[np.ndarray, "N 3"]
    seen_rotation: Float[np.ndarray, "N 3 3"]  # relative to the line of sight


def synthetic_views(
    heads: ShapeModel, camera: Camera, rng: np.random.Generator, count: int, noise: float = 1.0
) -> SyntheticViews:
    """Random heads with yaws to 60°, from 0.3 to 2 m away and up to 30° off the camera's axis."""
    _, seen, points = _random_heads(heads, rng, count, 60.0)
    off, around = np.radians(30) * np.sqrt(rng.random(count)), rng.uniform(0, 2 * np.pi, count)
    ways = np.stack([np.sin(off) * np.cos(around), np.sin(off) * np.sin(around), np.cos(off)], 1)
    translation = ways * rng.uniform(300, 2000, (count, 1))
    rotation = np.asarray(jax.vmap(line_of_sight)(translation)) @ seen
    pixels = np.asarray(camera.project(points @ rotation.mT + translation[:, None]))
    visible = np.asarray(jax.vmap(facing, (None, 0))(heads, seen)) >= GRAZING
    pixels = (pixels + rng.normal(0, noise, pixels.shape)).astype(np.float32)
    return SyntheticViews(pixels, visible.astype(np.float32), rotation, translation, seen)


def _random_heads(
    heads: ShapeModel, rng: np.random.Generator, count: int, max_yaw: float
) -> tuple[Float[np.ndarray, "N 3"], Float[Any, "N 3 3"], Float[np.ndarray, "N D 3"]]:
    pose = rng.uniform(-1, 1, (count, 3)) * (20, max_yaw, 20)
    rotation: Any = np.asarray(jax.vmap(rotation_from_pose)(pose))
    shape = (count, len(heads.spread))
    expressions = rng.uniform(0, 0.7, shape) * (rng.random(shape) < 0.25)
    coefficients = jnp.where(heads.is_expression, expressions, rng.normal(size=shape))
    return pose, rotation, np.asarray(jax.vmap(deform, (None, 0, 0))(heads, coefficients, rotation))


def mean_head(model: ShapeModel) -> ShapeModel:
    """The model without its modes."""
    return model.replace(basis=0 * model.basis)
