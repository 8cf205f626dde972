"""OpenCV's camera model: x right, y down and z away from the camera, with lens distortion."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jfacecascade.errors import InputError
from jfacecascade.geometry.rotations import rotation_from_step, unit
from jfacecascade.pytree import Struct

SOURCES = ("assumed", "given", "calibration", "exif")
ASSUMED_FIELD_OF_VIEW = 60.0  # degrees, across the image's longer side
DISTORTION_TERMS = 12
FACING_CAMERA = (1.0, -1.0, -1.0)  # a frontal head's axes in the camera's


class Camera(Struct, kind="camera"):
    """Intrinsics in pixels. In `Faces`, each field has a row per face."""

    focal: Float[Array, "2"]
    centre: Float[Array, "2"]
    distortion: Float[Array, "12"]  # OpenCV's k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4
    source: Int[Array, ""]  # an index into `SOURCES`

    @property
    def known(self) -> Array:
        return self.source != SOURCES.index("assumed")

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        """One camera's matrix, as OpenCV takes it."""
        (fx, fy), (cx, cy) = np.asarray(self.focal, float), np.asarray(self.centre, float)
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    def project(self, points: Float[ArrayLike, "*batch 3"]) -> Float[Array, "*batch 2"]:
        """The pixels of points in the camera's frame, as `cv2.projectPoints` gives them."""
        points = jnp.asarray(points)
        rays = points[..., :2] / points[..., 2:]
        gain, shift = self._bend(rays)
        return (rays * gain + shift) * self.focal + self.centre

    def rays(self, pixels: Float[ArrayLike, "*batch 2"]) -> Float[Array, "*batch 2"]:
        """x / z and y / z of what is seen at some pixels."""
        bent = (jnp.asarray(pixels) - self.centre) / self.focal

        if isinstance(self.distortion, np.ndarray) and not self.distortion.any():
            return bent

        def closer(_: int, rays: Array) -> Array:
            gain, shift = self._bend(rays)
            return (bent - shift) / jnp.maximum(gain, 0.2)  # beyond its range a lens model folds

        return lax.fori_loop(0, 12, closer, bent)

    def _bend(self, rays: Float[Array, "*batch 2"]) -> tuple[Array, Array]:
        """The radial gain, and the tangential and prism shift."""
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = jnp.asarray(self.distortion)
        x, y = rays[..., 0], rays[..., 1]
        r2 = x * x + y * y
        gain = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        across = 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + r2 * s2)
        down = 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + r2 * s4)
        return gain[..., None], jnp.stack([across, down], -1)


def make_camera(focal: Any, centre: Any, distortion: Any = (), source: str = "given") -> Camera:
    """A camera from its focal length (one, or x and y) and principal point, and OpenCV's coefficients."""
    terms = np.trim_zeros(np.ravel(distortion).astype(np.float32), "b")
    if len(terms) > DISTORTION_TERMS:
        raise InputError("tilted-sensor models are not supported")
    fields = (
        np.full(2, focal, np.float32),
        np.asarray(centre, np.float32),
        np.pad(terms, (0, DISTORTION_TERMS - len(terms))),
        np.int32(SOURCES.index(source)),
    )
    return Camera(*fields)  # type: ignore[arg-type]


def assumed_camera(image_size: Float[Any, "2"]) -> Camera:
    """The camera of an image (width, height) of which nothing else is known. NumPy or JAX alike."""
    focal = image_size.max() / (2 * math.tan(math.radians(ASSUMED_FIELD_OF_VIEW / 2)))
    return make_camera(1, (0, 0), source="assumed").replace(
        focal=focal * np.ones(2, np.float32), centre=(image_size - 1) / 2
    )


def line_of_sight(position: Float[Array, "3"]) -> Float[Array, "3 3"]:
    """The rotation, in the camera's frame, of a head at `position` whose `pose` is zero."""
    x, y, z = unit(position)
    return rotation_from_step(jnp.array([-y, x, 0.0]) * 2 / (1 + z)) * jnp.array(FACING_CAMERA)
