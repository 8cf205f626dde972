"""Pixel values and halving, the same with OpenCV on the host and with JAX on the device."""

from typing import Any

import cv2
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Real, UInt8

from jfacecascade._xla import kernel

LUMA = (9798, 19235, 3735)  # OpenCV's weights for red, green and blue, out of 2**15


def to_levels(image: Real[Any, "H W *rgb"]) -> Real[Any, "H W *rgb"]:
    return image if image.dtype == np.uint8 else image.astype(float)


def to_grey(image: Real[Array, "H W *rgb"]) -> Real[Array, "H W"]:
    """Luma of an RGB image, rounded as OpenCV does if the image is uint8."""
    return image if image.ndim == 2 else _luma(image)


@kernel
def _luma(image: Real[Array, "H W 3"]) -> Real[Array, "H W"]:
    exact = image.dtype == jnp.uint8
    wide = image.astype(jnp.int32) if exact else image
    luma = LUMA[0] * wide[..., 0] + LUMA[1] * wide[..., 1] + LUMA[2] * wide[..., 2]
    return ((luma + 2**14) >> 15).astype(jnp.uint8) if exact else luma / 2**15


def to_colour(image: Real[Any, "H W *rgb"]) -> Real[Any, "H W 3"]:
    return image if image.ndim == 3 else image[..., None].repeat(3, 2)


def to_grey_on_host(
    image: UInt8[np.ndarray, "H W *rgb"], room: UInt8[np.ndarray, "H W"] | None = None
) -> UInt8[np.ndarray, "H W"]:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY, room) if image.ndim == 3 else image  # type: ignore[return-value]


@kernel
def halve(image: Real[Array, "H W *rgb"]) -> Real[Array, "h w *rgb"]:
    """Means of 2 × 2 blocks, rounded as OpenCV does if the image is uint8."""
    exact = image.dtype == jnp.uint8
    even = jnp.pad(image, [(0, side % 2 * (axis < 2)) for axis, side in enumerate(image.shape)])
    wide = even.astype(jnp.uint16) if exact else even
    total = wide[::2, ::2] + wide[1::2, ::2] + wide[::2, 1::2] + wide[1::2, 1::2]
    return ((total + 2) >> 2).astype(jnp.uint8) if exact else total / 4


def halve_on_host(image: UInt8[np.ndarray, "H W *rgb"]) -> UInt8[np.ndarray, "h w *rgb"]:
    below, beside = len(image) % 2, image.shape[1] % 2
    even = (
        cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_CONSTANT)
        if below or beside
        else image
    )
    return cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # type: ignore[return-value]
