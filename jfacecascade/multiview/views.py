"""The directions from which the multi-view method has a model of the face."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jfacecascade.geometry.layouts import Layout
from jfacecascade.pytree import metadata


@metadata("views")
class Views:
    """A model for each yaw. If `mirrored`, each also serves the opposite yaw, on the mirror image."""

    yaws: tuple[float, ...] = (0.0,)  # degrees
    mirrored: bool = False

    @property
    def sides(self) -> tuple[bool, ...]:
        """For each picture that is searched, whether it is the mirror image."""
        return (False, True) if self.mirrored else (False,)

    @property
    def signed_yaws(self) -> Float[np.ndarray, "sides views"]:
        return np.outer([-1 if side else 1 for side in self.sides], self.yaws)

    def nearest(self, yaw: Float[ArrayLike, ""]) -> tuple[Int[Array, ""], Int[Array, ""]]:
        """The side and the view that serve a yaw."""
        return jnp.divmod(jnp.argmin(jnp.abs(self.signed_yaws - yaw)), len(self.yaws))


def azimuth(rotation: Float[Array, "3 3"]) -> Float[Array, ""]:
    """The yaw, in degrees, of the camera as the head sees it. Roll does not change it."""
    return jnp.degrees(jnp.arctan2(rotation[2, 0], rotation[2, 2]))


def relabelled(layout: Layout, values: Array, mirrored: Bool[ArrayLike, ""]) -> Array:
    """Values per landmark, with left and right swapped if `mirrored`."""
    return jnp.where(mirrored, values[np.array(layout.mirror)], values) if layout.mirror else values


def reflected(
    layout: Layout, points: Float[Array, "D *more 2"], mirrored: Bool[ArrayLike, ""]
) -> Float[Array, "D *more 2"]:
    """Points about a picture's middle as they lie in its mirror image, if `mirrored`."""
    return relabelled(layout, points, mirrored) * jnp.array([jnp.where(mirrored, -1, 1), 1])
