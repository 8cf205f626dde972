"""What a descriptor is given, and what it gives back."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jfacecascade.geometry.crops import Crop
from jfacecascade.geometry.frames import Frame
from jfacecascade.geometry.rotations import unit
from jfacecascade.parts.shape_fit import Fit
from jfacecascade.pytree import Struct

FACE_UNIT_MM = 160.0  # about the side of a detector's box around a mean head


class State(Struct):
    """The cascade's estimate for one face, in image pixels."""

    box: Float[Array, "4"]
    frame: Frame  # the face units in which the last stage worked
    landmarks: Float[Array, "D 2"]
    visibility: Float[Array, "D"]
    fit: Fit
    context: Float[Array, "G"]  # the last stage's `Features.context`
    views: tuple[Float[Array, "_ _"], ...] = ()  # and its `Features.views`


class Features(Struct):
    """Φ(x, I): a descriptor per landmark, which visibility weighs, and values for the whole face."""

    local: Float[Array, "D K"]
    context: Float[Array, "G"]
    frame: Frame  # the landmarks' update is in these units
    views: tuple[
        Float[Array, "_ _"], ...
    ] = ()  # pictures of the frame that the next stage may reuse


class Descriptor(Struct):
    """Subclass this to put your own features in the cascade: array fields are weights."""

    @property
    def whole_face(self) -> bool:
        """Whether it looks at the frame alone, and so needs the mean shape as its start."""
        return False

    def __call__(self, crop: Crop, state: State) -> Features:
        raise NotImplementedError


def upright_frame(state: State) -> Frame:
    """The frame in which the estimated head is centred, upright and of standard size."""
    up = state.fit.rotation[:2, 1]
    centre = (state.landmarks.min(0) + state.landmarks.max(0)) / 2
    return Frame(centre, state.fit.scale * FACE_UNIT_MM * unit(up[::-1] + jnp.array([1e-6, 0.0])))
