"""The deformable 3D model of a layout's points (Wu, Gou and Ji, eq. 1), in millimetres."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jfacecascade._xla import tensordot
from jfacecascade.geometry.rotations import rotate
from jfacecascade.pytree import Struct, static

GRAZING = 0.15  # a point that faces the camera less than this is hidden by the head


class ShapeModel(Struct, kind="shape model"):
    """shape = mean + Σ coefficient × mode, plus the slide of outline points along the silhouette.

    The first modes are orthonormal PCA directions, and their coefficients count standard
    deviations. The last `len(expression_names)` are named expressions, weighted from 0 to 1.
    """

    mean: Float[Array, "D 3"]
    basis: Float[Array, "K D 3"]
    spread: Float[Array, "K"]  # the standard deviation of each mode's multiplier
    normals: Float[Array, "D 3"]
    slide: Float[Array, "Y D 3"]  # shifts of the points at yaws spaced evenly from -90° to 90°
    precision: Float[Array, "D"]  # 1 / variance, in mm², of a visible point about the model
    expression_names: tuple[str, ...] = static(default=())

    @property
    def identity_count(self) -> int:
        return self.basis.shape[-3] - len(self.expression_names)

    @property
    def is_expression(self) -> Array:
        return jnp.arange(len(self.spread)) >= self.identity_count

    @property
    def modes(self) -> Float[Array, "K D 3"]:
        """The change of shape per unit of each coefficient."""
        return self.basis * jnp.where(self.is_expression, 1.0, self.spread)[:, None, None]

    @property
    def stiffness(self) -> Float[Array, "K"]:
        """1 / prior variance of each coefficient."""
        return jnp.where(self.is_expression, self.spread**-2, 1.0)


def deform(
    model: ShapeModel, coefficients: Float[Array, "K"], rotation: Float[Array, "3 3"]
) -> Float[Array, "D 3"]:
    """The points in the head's own frame, as labelled on a head seen under `rotation`."""
    view = rotation[2]
    knots = len(model.slide)
    position = (jnp.arctan2(view[0], jnp.maximum(view[2], 1e-6)) / jnp.pi + 0.5) * (knots - 1)
    blend = jnp.maximum(1 - jnp.abs(position - jnp.arange(knots)), 0)
    offsets = jnp.concatenate([model.modes, model.slide])
    return model.mean + tensordot(jnp.concatenate([coefficients, blend]), offsets, 1)


def facing(model: ShapeModel, rotation: Float[Array, "3 3"]) -> Float[Array, "D"]:
    """The cosine between each point's normal and the line to the camera; negative when turned away."""
    return rotate(rotation[2:], model.normals)[:, 0]
