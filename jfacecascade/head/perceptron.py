"""The small networks that read eyes and expressions, and the patches that they take."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jfacecascade._xla import matmul
from jfacecascade.geometry.frames import Frame
from jfacecascade.image.crops import Crop
from jfacecascade.image.pixels import to_grey
from jfacecascade.image.sampling import sample_view
from jfacecascade.pytree import Struct


class Perceptron(Struct, kind="perceptron"):
    hidden: tuple[Float[Array, "_ _"], ...]  # the last row of each matrix is its bias
    output: Float[Array, "_ _"]

    def __call__(self, *inputs: Float[Array, "..."]) -> tuple[Float[Array, "O"], Float[Array, "H"]]:
        """The output, and the last hidden layer."""
        values = jnp.concatenate([part.ravel() for part in inputs])
        for matrix in self.hidden:
            values = jax.nn.relu(_affine(values, matrix))
        return _affine(values, self.output), values


def _affine(values: Float[Array, "I"], matrix: Float[Array, "I+1 O"]) -> Float[Array, "O"]:
    return matmul(jnp.append(values, 1), matrix)


def init_perceptron(rng: np.random.Generator, *widths: int) -> Perceptron:
    *hidden, output = (
        np.vstack([rng.normal(0, rows**-0.5, (rows, columns)), np.zeros(columns)])
        for rows, columns in itertools.pairwise(widths)
    )
    return Perceptron(tuple(jnp.asarray(own) for own in hidden), jnp.asarray(0 * output))


def grey_patch(crop: Crop, frame: Frame, side: int, pixel_mm: float) -> Float[Array, "side side"]:
    """In a frame whose unit is a millimetre."""
    return to_grey(sample_view(crop, frame, side, 1 / pixel_mm))


def normalised(patch: Float[Array, "H W"]) -> Float[Array, "H W"]:
    centred = patch - patch.mean()
    return centred * lax.rsqrt(jnp.mean(centred**2) + 16.0)
