"""The face's surface: ICT-FaceKit's, with its expressions, drawn smoothly onto a face's landmarks."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jfacecascade.geometry.layouts import IBUG68
from jfacecascade.head.shape_model import ShapeModel, deform
from jfacecascade.head.weak_perspective import Y_UP, project
from jfacecascade.pytree import Struct

ON_OUTLINE = np.isin(np.arange(68), IBUG68.group("jaw")) & (np.arange(68) != 8)


class Surface(Struct, kind="surface"):
    """The mean face, in the head's own frame and in millimetres."""

    neutral: Float[Array, "V 3"]
    expressions: Float[Array, "E V 3"]
    anchors: Int[Array, "68"]  # each landmark's vertex
    following: Float[Array, "V 68"]  # how far each vertex moves with each of those
    triangles: Int[Array, "T 3"]
    uv: Float[Array, "V 2"]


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
    wanted += jnp.matmul(trusted, face.rotation[:2], precision="highest")
    shape = surface.neutral + jnp.tensordot(
        face.expression, surface.expressions, 1, precision="highest"
    )
    return shape + jnp.matmul(
        surface.following, wanted - shape[surface.anchors], precision="highest"
    )
