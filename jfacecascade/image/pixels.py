"""Grey levels and halving, the same with OpenCV on the host and with JAX on the device."""

import cv2
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Real, UInt8

LUMA = (9798, 19235, 3735)  # OpenCV's weights for red, green and blue, out of 2**15


def to_grey(image: Real[Array, "H W *rgb"]) -> Real[Array, "H W"]:
    """Luma of an RGB image, rounded as OpenCV does if the image is uint8."""
    if image.ndim == 2:
        return image
    exact = image.dtype == jnp.uint8
    wide = image.astype(jnp.int32) if exact else image
    luma = LUMA[0] * wide[..., 0] + LUMA[1] * wide[..., 1] + LUMA[2] * wide[..., 2]
    return ((luma + 2**14) >> 15).astype(jnp.uint8) if exact else luma / 2**15


def to_grey_on_host(
    image: UInt8[np.ndarray, "H W *rgb"], room: UInt8[np.ndarray, "H W"] | None = None
) -> UInt8[np.ndarray, "H W"]:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY, room) if image.ndim == 3 else image  # type: ignore[return-value]


def halve(image: Real[Array, "H W"]) -> Real[Array, "h w"]:
    """Means of 2 × 2 blocks, rounded as OpenCV does if the image is uint8."""
    exact = image.dtype == jnp.uint8
    even = jnp.pad(image, [(0, side % 2) for side in image.shape])
    wide = even.astype(jnp.uint16) if exact else even
    total = wide[::2, ::2] + wide[1::2, ::2] + wide[::2, 1::2] + wide[1::2, 1::2]
    return ((total + 2) >> 2).astype(jnp.uint8) if exact else total / 4
