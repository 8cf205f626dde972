"""The iris, gaze and lids of one eye, from two looks: at the whole eye, and then close at its iris."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from jfacecascade.geometry.frames import Frame
from jfacecascade.geometry.rotations import unit
from jfacecascade.head.perceptron import Perceptron, grey_patch, init_perceptron, normalised
from jfacecascade.image.crops import Crop
from jfacecascade.pytree import Struct

LIDS = ("eyeBlink", "eyeSquint", "eyeWide")
WHOLE_SIDE, WHOLE_MM, TRIM = 24, 1.6, 4  # the whole eye's patch, less some rows above and below
CLOSE_SIDE, CLOSE_MM = 16, 1.15
IRIS_MM, ARM_MM = 5.9, 11.5  # its usual radius, and its distance from the eye's pivot


class Eye(Struct):
    iris: Float[Array, "2"]  # in pixels, as is the radius
    radius: Float[Array, ""]
    gaze: Float[Array, "3"]  # a unit vector in the frame's axes, with y up and z toward the camera
    lids: Float[Array, "3"]  # the log odds of `LIDS`
    first_guess: Float[Array, "2"]  # of the iris


class EyeNetwork(Struct, kind="eye network"):
    """It knows right eyes, and sees a left one in a mirror."""

    whole: Perceptron
    close: Perceptron

    def __call__(
        self, crop: Crop, frame: Frame, is_left: Bool[ArrayLike, ""], nose: Float[Array, "3"]
    ) -> Eye:
        """`frame` lies between the eye's corners, upright and in millimetres. The head points along `nose`."""
        mirror = jnp.array([jnp.where(is_left, -1.0, 1.0), 1, 1])

        def look(place: Float[Array, "2"], side: int, pixel_mm: float) -> Float[Array, "side side"]:
            patch = grey_patch(crop, frame.replace(origin=pixel(place)), side, pixel_mm)
            return jnp.where(is_left, patch[:, ::-1], patch)

        def pixel(place: Float[Array, "2"]) -> Float[Array, "2"]:
            return frame.to_pixels(place * mirror[:2])

        nose = nose * mirror
        whole = normalised(look(jnp.zeros(2), WHOLE_SIDE, WHOLE_MM)[TRIM:-TRIM])
        step, seen = self.whole(whole, 6 * nose)
        guess = 3 * step
        values, _ = self.close(normalised(look(guess, CLOSE_SIDE, CLOSE_MM)), seen, 6 * nose, guess)
        step, growth, turn, lids = jnp.split(values, [2, 3, 6])
        iris = guess + step
        gaze = unit(nose + jnp.append(iris * np.array([1, -1]) / ARM_MM, 0) + 0.3 * turn)
        radius = IRIS_MM * frame.size * jnp.exp(0.1 * growth[0])
        return Eye(pixel(iris), radius, gaze * mirror, 2 * lids - 2, pixel(guess))


def init_eye_network(rng: np.random.Generator, width: int = 192) -> EyeNetwork:
    whole = WHOLE_SIDE * (WHOLE_SIDE - 2 * TRIM) + 3
    return EyeNetwork(
        init_perceptron(rng, whole, width, width // 2, 2),
        init_perceptron(rng, CLOSE_SIDE**2 + width // 2 + 5, width, width // 2, 9),
    )


def gaze_angles(gaze: Float[Array, "3"]) -> Float[Array, "2"]:
    """Pitch and yaw in degrees, as a head's whose nose points that way."""
    x, y, z = gaze
    ahead = jnp.where(z < 0, -1, 1)  # yaw runs on past 90°
    pitch = jnp.arctan2(ahead * y, ahead * z + 1e-12)
    return jnp.degrees(jnp.array([pitch, jnp.arctan2(-x, ahead * jnp.sqrt(y**2 + z**2 + 1e-20))]))


def gaze_vectors(angles: Float[np.ndarray, "*faces 2"]) -> Float[np.ndarray, "*faces 3"]:
    """The way back, on the host."""
    pitch, yaw = np.moveaxis(np.radians(angles), -1, 0)
    return np.stack([-np.sin(yaw), np.cos(yaw) * np.sin(pitch), np.cos(yaw) * np.cos(pitch)], -1)
