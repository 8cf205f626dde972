"""What a descriptor is given, and what it gives back."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jfacecascade.geometry.frames import Frame
from jfacecascade.geometry.rotations import unit
from jfacecascade.head.weak_perspective import Fit
from jfacecascade.image.crops import Crop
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
    views: tuple[Float[Array, "_ _"], ...] = ()  # its `Features.views`
    memory: Float[Array, "D _"] | None = None  # and its `Features.memory`


class Features(Struct):
    """Φ(x, I): a descriptor per landmark, which visibility weighs, and values for the whole face."""

    local: Float[Array, "D K"]
    context: Float[Array, "G"]
    frame: Frame  # the landmarks' update is in these units
    # What the next stage may reuse: pictures of the frame, and any values per landmark.
    views: tuple[Float[Array, "_ _"], ...] = ()
    memory: Float[Array, "D _"] | None = None


class Descriptor(Struct):
    """Subclass this to put your own features in the cascade: array fields are weights."""

    @property
    def whole_face(self) -> bool:
        """Whether it looks at the frame alone, and so needs the mean shape as its start."""
        return False

    def __call__(self, crop: Crop, state: State) -> Features:
        raise NotImplementedError


def head_frame(
    landmarks: Float[Array, "D 2"], rotation: Float[Array, "3 3"], scale: Float[Array, ""]
) -> Frame:
    """The frame in which a head is centred, upright and of standard size."""
    up, centre = rotation[:2, 1], (landmarks.min(0) + landmarks.max(0)) / 2
    return Frame(centre, scale * FACE_UNIT_MM * unit(up[::-1] + jnp.array([1e-6, 0.0])))


def upright_frame(state: State) -> Frame:
    return head_frame(state.landmarks, state.fit.rotation, state.fit.scale)
