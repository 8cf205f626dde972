"""The face's surface: ICT-FaceKit's, with its expressions, drawn smoothly onto a face's landmarks."""

import base64
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jfacecascade._xla import matmul, tensordot
from jfacecascade.geometry.layouts import IBUG68
from jfacecascade.head.shape_model import ShapeModel, deform
from jfacecascade.head.weak_perspective import Y_UP, project
from jfacecascade.pytree import Struct, static

ON_OUTLINE = np.isin(np.arange(68), IBUG68.group("jaw")) & (np.arange(68) != 8)


class Surface(Struct, kind="surface"):
    """The mean face, in the head's own frame and in millimetres."""

    neutral: Float[Array, "V 3"]
    expressions: Float[Array, "E V 3"]
    following: Float[Array, "V 68"]  # how far each vertex moves with each landmark
    uv: Float[Array, "V 2"]
    # Indices are no leaves, so that `jax.grad` and optax take a whole model.
    anchors: tuple[int, ...] = static()  # each landmark's vertex
    corners: str = static(repr=False)  # from `packed`; `jit` compares text faster than tuples

    @property
    def triangles(self) -> Int[np.ndarray, "T 3"]:
        return np.frombuffer(base64.b64decode(self.corners), "<u2").reshape(-1, 3).astype(np.int32)


def packed(triangles: Int[np.ndarray, "T 3"]) -> str:
    return base64.b64encode(triangles.astype("<u2").tobytes()).decode()


class Mesh(Struct, kind="mesh"):
    vertices: Float[Array, "F V 3"]  # in the head's own frame, in millimetres
    pixels: Float[Array, "F V 2"]
    triangles: Int[Array, "T 3"]  # counterclockwise, seen from outside
    uv: Float[Array, "V 2"]  # in ICT-FaceKit's texture, with v up


def vertices_of(surface: Surface, shape_model: ShapeModel, face: Any) -> Float[Array, "V 3"]:
    """For one row of `Faces`. A hidden landmark's vertex stays where the 3D fit has it."""
    missed = (face.landmarks - project(face)) * jnp.array(Y_UP) / face.scale
    trusted = jnp.clip(2 * face.visibility, 0, 1)[:, None] * missed
    # An outline point slides over the cheek as the head turns, and its vertex does not.
    slid = deform(shape_model, 0 * shape_model.spread, face.rotation) - shape_model.mean
    wanted = face.landmarks_3d - ON_OUTLINE[:, None] * slid
    wanted += matmul(trusted, face.rotation[:2])
    shape = surface.neutral + tensordot(face.expression, surface.expressions, 1)
    return shape + matmul(surface.following, wanted - shape[np.array(surface.anchors)])
