"""Pixel values and halving, the same with OpenCV on the host and with JAX on the device."""

from typing import Any

import cv2
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Real, UInt8

from jfacecascade._xla import kernel
from jfacecascade.errors import InputError

LUMA = (9798, 19235, 3735)  # OpenCV's weights for red, green and blue, out of 2**15
# ImageNet's normalisation of levels from 0 to 1, for red, green and blue; and the range it gives.
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)
IMAGENET_RANGE = (-2.118, 2.64)


def as_batch(images: Real[Any, "*shape"]) -> Real[Any, "N H W *rgb"]:
    """Images of shape (N, H, W) or (N, H, W, 3). A single channel loses its axis."""
    shape = images.shape
    if len(shape) == 4 and shape[3] in (1, 3):
        return images[..., 0] if shape[3] == 1 else images
    if len(shape) == 3 and shape[2] > 4:
        return images
    if len(shape) == 4 and shape[1] in (1, 3):
        remedy = "move the channels last with images.transpose(0, 2, 3, 1)"
    elif len(shape) in (2, 3):
        remedy = "for a single image pass image[None]"
    else:
        remedy = "it must be (N, H, W), or (N, H, W, C) with one channel or RGB"
    raise InputError(f"images has the shape {shape}; {remedy}")


def to_levels(image: Real[Any, "H W *rgb"]) -> Real[Any, "H W *rgb"]:
    """Pixels from 0 to 255, for NumPy and JAX arrays alike. uint8 stays as it is.

    Other images are taken to run from 0 to 1, from -1 to 1, over ImageNet's range or from 0 to 255,
    whichever their extremes suggest. Where they overshoot that range, it is widened to hold them.
    A wrong guess changes only brightness and contrast, to which the models are nearly blind.
    """
    if image.dtype == np.uint8:
        return image
    xp: Any = np if isinstance(image, np.ndarray) else jnp
    image = image.astype(np.float32 if xp is np else float)
    finite = xp.where(xp.isfinite(image), image, 0)
    low, high = finite.min(), finite.max()
    small, centred = xp.maximum(-low, high) < 8, low < -0.3
    imagenet = small & ((low < -1.5) | (high > 1.7))
    start = xp.where(imagenet, IMAGENET_RANGE[0], -1.0 * (small & centred)).astype(image.dtype)
    end = xp.where(imagenet, IMAGENET_RANGE[1], xp.where(small, 1.0, 255.0)).astype(image.dtype)
    low, high = xp.where(low < start, low, start), xp.where(high > end, high, end)
    mean, spread = (
        own if image.ndim == 3 else own.mean() for own in (IMAGENET_MEAN, IMAGENET_SPREAD)
    )
    darkest = xp.where(imagenet, 255 * (start * spread + mean), 0)
    span = xp.where(imagenet, 255 * (end - start) * spread, 255)
    return darkest + (image - low) * (span / (high - low))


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
