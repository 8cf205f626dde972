"""Telling a cut in a video from motion, a change of light, or something that passes in front."""

from typing import Any

import cv2
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Real

from jfacecascade._xla import look_up
from jfacecascade.image.pixels import halve, to_grey_on_host
from jfacecascade.tracker.settings import TrackerSettings

CELLS = 24  # along each side of a thumbnail
SAMPLES = 4 * CELLS
Thumbnail = Float[Array, "24 24"]


def scene_samples(image: Real[Any, "H W *rgb"]) -> Real[Any, "96 96"]:
    """A grid of pixels: by OpenCV from a NumPy image, else by JAX from a grey one."""
    if isinstance(image, np.ndarray):
        return to_grey_on_host(cv2.resize(image, (SAMPLES,) * 2, interpolation=cv2.INTER_NEAREST))
    rows, columns = (np.arange(SAMPLES) * side // SAMPLES for side in image.shape)
    return look_up(image, rows[:, None] * image.shape[1] + columns)


def thumbnail(samples: Real[Array, "96 96"]) -> Thumbnail:
    return halve(halve(samples.astype(float)))


def is_blank(picture: Thumbnail, settings: TrackerSettings) -> Bool[Array, ""]:
    return picture.std() < settings.blank_levels


def changed_share(
    before: Float[Array, "*K 24 24"], after: Thumbnail, settings: TrackerSettings
) -> Float[Array, "*K"]:
    return jnp.mean(jnp.abs(after - before) > settings.cut_levels, (-2, -1))


def is_cut(before: Thumbnail, after: Thumbnail, settings: TrackerSettings) -> Bool[Array, ""]:
    """Much of the picture has changed, little has stayed, and no pan makes its edges match."""
    changed = changed_share(before, after, settings) > settings.cut_share
    return lax.cond(
        changed,
        lambda: (
            (_still_share(before, after, settings.cut_levels) < settings.cut_still_share)
            & (_likeness(before, after) < settings.cut_likeness)
            & ~is_blank(before, settings)
            & ~is_blank(after, settings)
        ),
        lambda: changed,
    )


def _still_share(before: Thumbnail, after: Thumbnail, levels: float) -> Float[Array, ""]:
    """What something in front of the lens leaves free. A letterbox's bars outlast a cut too."""
    bars = (jnp.ptp(after, 0) < 1) | (jnp.ptp(after, 1) < 1)[:, None]
    still = (jnp.abs(after - before) < levels / 2) & ~(bars & (after < 2 * levels))
    # Single cells agree by chance, and their neighbours with them seldom.
    return lax.reduce_window(still, True, lax.bitwise_and, (3, 3), (1, 1), "SAME").mean()


def _likeness(before: Thumbnail, after: Thumbnail) -> Float[Array, ""]:
    old, new = (
        jnp.stack([(p[1:] - p[:-1])[:, 1:], (p[:, 1:] - p[:, :-1])[1:]]) for p in (before, after)
    )
    # The cap keeps a few strong edges, such as a letterbox's, from deciding.
    old, new, inner = jnp.clip(old, -20, 20), jnp.clip(new, -20, 20)[:, 2:-2, 2:-2], CELLS - 5
    shifted = jnp.stack([old[:, y : y + inner, x : x + inner] for y in range(5) for x in range(5)])
    norms = jnp.sqrt(jnp.sum(shifted**2, (1, 2, 3)) * jnp.sum(new**2) + 1e-6)
    return jnp.max(jnp.sum(shifted * new, (1, 2, 3)) / norms)
