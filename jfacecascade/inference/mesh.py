"""`mesh`: the faces' surfaces."""

import functools

import jax
import jax.numpy as jnp

from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces
from jfacecascade.head.mesh import Mesh, Surface, vertices_of
from jfacecascade.head.weak_perspective import project


def surface_of(model: Estimator) -> Surface:
    if model.detail_model is None:
        raise InputError('this checkpoint has no mesh; use one such as "default"')
    return model.detail_model.surface


@jax.jit
def mesh(model: Estimator, faces: Faces) -> Mesh:
    """Each face's surface, which lies on its visible landmarks. It is pure and differentiable.

    Example:
        mesh = jfc.mesh(model, jfc.predict(model, images))
        triangles_in_the_image = mesh.pixels[0][mesh.triangles]
    """
    surface = surface_of(model)
    if faces.gaze is None:
        raise InputError("these faces are from another checkpoint, which has no mesh")
    of_one = functools.partial(vertices_of, surface, model.shape_model)
    vertices = (jax.vmap(of_one) if faces.valid.ndim else of_one)(faces)
    return Mesh(vertices, project(faces, vertices), jnp.asarray(surface.triangles), surface.uv)
