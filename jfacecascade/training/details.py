"""Training the networks for eyes and expressions, on faces for which the cascade has already run."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, UInt8

from jfacecascade.geometry.frames import Frame, turn
from jfacecascade.head.expressions import FaceNetwork
from jfacecascade.head.eyes import EyeNetwork
from jfacecascade.image.crops import Crop
from jfacecascade.pytree import Struct
from jfacecascade.training.descent import Schedule, descend, optimiser_for

NOISES = 9 + 2 * 68


class EyeSamples(Struct):
    """Windows around eyes, with what `EyeNetwork` takes and should give. NaN is not known."""

    pixels: UInt8[Array, "N S S"]
    frame: Frame
    is_left: Bool[Array, "N"]
    nose: Float[Array, "N 3"]
    iris: Float[Array, "N 2"]
    radius: Float[Array, "N"]
    gaze: Float[Array, "N 3"]
    lids: Float[Array, "N 3"]


class FaceSamples(Struct):
    """The same for `FaceNetwork`. Each expression's truth has a weight."""

    pixels: UInt8[Array, "N S S"]
    frame: Frame
    landmarks: Float[Array, "N 68 2"]
    offsets: Float[Array, "N 68 2"]
    visibility: Float[Array, "N 68"]
    nose: Float[Array, "N 3"]
    expression: Float[Array, "N 39"]
    weights: Float[Array, "N 39"]


def _strayed(sample: Any, noise: Float[Array, "_"]) -> tuple[Crop, Frame, Float[Array, "3"]]:
    """The crop, the frame and the nose's direction, off by about as much as the cascade's are."""
    frame = sample.frame
    axis = turn(frame.axis, jnp.array([1, 0]) + 0.06 * noise[2:4])
    crop = Crop(sample.pixels, jnp.zeros(2), jnp.ones(()), jnp.zeros(2))
    return crop, Frame(frame.to_pixels(0.9 * noise[:2]), axis), sample.nose + 0.03 * noise[4:7]


def _relit(pixels: UInt8[Array, "S S"], noise: Float[Array, "_"]) -> Float[Array, "S S"]:
    """With another tone curve, slope of light and grain, since each window is seen many times."""
    levels, side = pixels / 255, len(pixels)
    ticks, grain = jnp.linspace(-1, 1, side), noise[8 : 8 + side] * noise[-side:, None]
    light = 1 + 0.3 * (jnp.tanh(noise[0]) * ticks + jnp.tanh(noise[1]) * ticks[:, None])
    levels += 0.6 * jnp.tanh(noise[2]) * levels * (1 - levels)
    return 255 * jnp.exp(0.4 * noise[3] - 0.2) * light * levels + 1.5 * noise[4] * grain


def _where_known(truth: Array, loss: Callable[[Array], Array]) -> Float[Array, ""]:
    each = loss(jnp.nan_to_num(truth))
    return jnp.sum(each * jnp.isfinite(truth if each.shape == truth.shape else truth[..., 0]))


def _distance(first: Array, second: Array, floor: float) -> Float[Array, ""]:
    return jnp.sqrt(jnp.sum((first - second) ** 2) + floor**2)


def eye_loss(network: EyeNetwork, sample: EyeSamples, noise: Float[Array, "_"]) -> Float[Array, ""]:
    (crop, frame, nose), mm = _strayed(sample, noise), sample.frame.size
    eye = network(crop.replace(pixels=_relit(crop.pixels, noise[9:])), frame, sample.is_left, nose)

    def iris_loss(truth: Array) -> Array:
        return (_distance(eye.iris, truth, 0.1) + 0.4 * _distance(eye.first_guess, truth, 0.1)) / mm

    def lids_loss(truth: Array) -> Array:
        return np.array([2, 1, 1]) * optax.sigmoid_binary_cross_entropy(eye.lids, truth)

    return (
        _where_known(sample.iris, iris_loss)
        + _where_known(sample.radius, lambda truth: 0.5 * jnp.abs(eye.radius - truth) / mm)
        + _where_known(sample.gaze, lambda truth: 8 * _distance(eye.gaze, truth, 0.01))
        + _where_known(sample.lids, lids_loss)
    )


def face_loss(
    network: FaceNetwork, sample: FaceSamples, noise: Float[Array, "_"]
) -> Float[Array, ""]:
    crop, frame, nose = _strayed(sample, noise)
    strays = 0.45 * noise[9:].reshape(68, 2) + 0.6 * noise[7:9]
    landmarks = sample.landmarks + frame.vectors_to_pixels(strays)
    log_odds = network(crop, frame, landmarks, sample.offsets + strays, sample.visibility, nose)
    return jnp.sum(sample.weights * optax.sigmoid_binary_cross_entropy(log_odds, sample.expression))


def train_network[Network](
    network: Network,
    loss: Callable[[Network, Any, Array], Array],
    sets: Sequence[tuple[Any, float]],
    schedule: Schedule,
) -> Network:
    """On some sets of samples, each with its share. It takes minutes, and keeps no progress."""
    samples = jax.tree.map(lambda *fields: np.concatenate(fields), *(own for own, _ in sets))
    bounds = np.cumsum(
        np.concatenate([np.full(len(own.nose), share / len(own.nose)) for own, share in sets])
    )

    def make_batch(rng: np.random.Generator, size: int) -> tuple[Any, np.ndarray]:
        rows = np.searchsorted(bounds, rng.random(size) * bounds[-1])
        noise = rng.standard_normal((size, NOISES), np.float32)
        return jax.tree.map(lambda field: field[rows], samples), noise

    return descend(
        lambda weights, batch: jax.vmap(loss, (None, 0, 0))(weights, *batch).mean(),
        network,
        make_batch,
        optimiser_for(schedule, lambda path: ".hidden" in path),
        schedule,
    )
