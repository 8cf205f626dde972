"""What 68 points do not show: irises, gaze and most expressions. It follows the cascade."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jfacecascade._xla import matmul, tensordot
from jfacecascade.geometry.frames import Frame, roll_of
from jfacecascade.geometry.layouts import EYES
from jfacecascade.geometry.rotations import rotate, unit
from jfacecascade.head.expressions import LOOKS, NAMES, OF_THE_FACE, FaceNetwork, both_sides, looks
from jfacecascade.head.eyes import LIDS, EyeNetwork
from jfacecascade.head.mesh import Surface
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.head.weak_perspective import Fit, project
from jfacecascade.image.crops import Crop
from jfacecascade.pytree import Struct

CORNERS = np.array([[36, 39], [42, 45]])
_ORDER = np.array([(*OF_THE_FACE, *both_sides(*LIDS), *LOOKS).index(name) for name in NAMES])


class Details(Struct):
    """Of one face. The subject's right eye comes first."""

    iris: Float[Array, "2 2"]  # in pixels, from the middle between the eye's corners
    iris_radius: Float[Array, "2"]
    gaze: Float[Array, "3"]  # a unit vector, in the axes of `Fit.rotation`
    expression: Float[Array, "53"]


def no_details() -> Details:
    return Details(jnp.zeros((2, 2)), jnp.zeros(2), jnp.zeros(3), jnp.zeros(len(NAMES)))


def eye_middles(landmarks: Float[Array, "68 2"]) -> Float[Array, "2 2"]:
    return (landmarks[CORNERS[:, 0]] + landmarks[CORNERS[:, 1]]) / 2


def millimetre_frame(fit: Fit) -> tuple[Frame, Float[Array, "3"]]:
    """The frame in which a head is upright, and the way that its nose points there."""
    frame = Frame(fit.offset, fit.scale * unit(fit.rotation[1::-1, 1] + jnp.array([1e-6, 0.0])))
    return frame, rotate(roll_of(frame), fit.rotation[:, 2])


def offsets_from_mean(
    shape_model: ShapeModel, fit: Fit, landmarks: Float[Array, "68 2"]
) -> Float[Array, "68 2"]:
    return millimetre_frame(fit)[0].vectors_from_pixels(landmarks - project(fit, shape_model.mean))


class DetailModel(Struct, kind="detail model"):
    eyes: EyeNetwork
    face: FaceNetwork
    modes: Float[Array, "53 68 3"]  # how far each expression moves each landmark, in millimetres
    surface: Surface

    def __call__(
        self,
        shape_model: ShapeModel,
        crop: Crop,
        landmarks: Float[Array, "68 2"],
        visibility: Float[Array, "68"],
        fit: Fit,
    ) -> Details:
        (frame, nose), middles = millimetre_frame(fit), eye_middles(landmarks)
        eyes = jax.vmap(
            lambda middle, is_left: self.eyes(crop, frame.replace(origin=middle), is_left, nose)
        )(middles, np.array([False, True]))
        # Eyes that are hidden or shut say nothing: they are taken to be open, and to follow the nose.
        seen = visibility[np.array(EYES)].mean(1)
        lids = jax.nn.sigmoid(eyes.lids) * jnp.minimum(2.5 * seen, 1)[:, None]
        shown = (seen * (1 - lids[:, 0])) ** 2
        gaze = rotate(roll_of(frame).T, unit(jnp.sum(shown[:, None] * eyes.gaze, 0) + 0.02 * nose))
        offsets = offsets_from_mean(shape_model, fit, landmarks)
        parts = (
            jax.nn.sigmoid(self.face(crop, frame, landmarks, offsets, visibility, nose)),
            lids[::-1].T.ravel(),
            looks(rotate(fit.rotation.T, gaze)),
        )
        return Details(eyes.iris - middles, eyes.radius, gaze, jnp.concatenate(parts)[_ORDER])

    def expressed(self, shape_model: ShapeModel, expression: Float[Array, "53"]) -> ShapeModel:
        """The model of heads with that expression, which has only the identity modes left."""
        count = shape_model.identity_count
        return shape_model.replace(
            mean=shape_model.mean + tensordot(expression, self.modes, 1),
            basis=shape_model.basis[:count],
            spread=shape_model.spread[:count],
            expression_names=(),
        )

    def seen(self, visibility: Float[Array, "68"]) -> Float[Array, "53"]:
        """For each expression, the visibility of the points that it moves most."""
        moved = jnp.sum(self.modes**2, -1) ** 2
        return matmul(moved / moved.sum(1, keepdims=True), visibility)
