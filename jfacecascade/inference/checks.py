"""Checks on the arrays that users hand to the host functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from jfacecascade.detector.network import Detector
from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.forks import check_not_forked
from jfacecascade.image.pixels import as_batch, to_levels

LARGEST_COORDINATE = 1e6
LEAST_BOX = np.array([-LARGEST_COORDINATE, -LARGEST_COORDINATE, 1e-3, 1e-3], np.float32)


def checked_model(model: Any) -> Estimator:
    check_not_forked()
    if not isinstance(model, Estimator):
        raise InputError(
            f'the checkpoint must be one for landmarks, such as "default", not a {type(model).__name__}'
        )
    return model


def checked_detector(detector: Any) -> Detector:
    if not isinstance(detector, Detector):
        raise InputError(
            f'the detector must be one such as jfc.load("detector") gives, not a {type(detector).__name__}'
        )
    return detector


def checked_images(images: Any) -> Sequence[UInt8[np.ndarray, "H W *rgb"]]:
    """A list of grey or RGB arrays, or one array of them, as uint8."""
    check_not_forked()
    if hasattr(images, "shape"):
        images = np.asarray(images)
        if images.ndim < 3 or (images.ndim == 3 and images.shape[-1] <= 4):
            raise InputError(f"images has the shape {images.shape} of a single image; pass [image]")
        images = as_batch(images)
    elif isinstance(images, str | bytes) or not hasattr(images, "__iter__"):
        raise InputError(
            f"images must be a list of arrays, not {type(images).__name__}; jfc.read_image reads a file"
        )
    checked = [np.asarray(image) for image in images]
    for index, image in enumerate(checked):
        if image.dtype.kind in "USO":
            raise InputError(f"images[{index}] is no array; jfc.read_image reads a file")
        if image.shape[2:] == (1,):
            image = checked[index] = image[..., 0]
        if image.ndim == 3 and len(image) in (1, 3) and image.shape[2] > 4:
            raise InputError(
                f"images[{index}] has the shape {image.shape}; move the channels last with transpose(1, 2, 0)"
            )
        if image.shape[2:] not in ((), (3,)) or image.ndim < 2 or not image.size:
            raise InputError(
                f"images[{index}] has the shape {image.shape}; it must be (H, W) or (H, W, 3), RGB"
            )
        if image.dtype != np.uint8:
            if image.dtype.kind == "c" or not np.isfinite(image).all():
                raise InputError(f"images[{index}] has pixels that are NaN, infinite or complex")
            checked[index] = (to_levels(image) + 0.5).clip(0, 255).astype(np.uint8)
    return checked


def usable_boxes(boxes: Float[np.ndarray, "K 4"]) -> np.ndarray:
    return np.all((boxes > LEAST_BOX) & (boxes < LARGEST_COORDINATE), 1)


def checked_boxes(boxes: Any, image_count: int) -> list[Float[np.ndarray, "K 4"]]:
    """Each image's boxes as (K, 4)."""
    if not hasattr(boxes, "__len__") or len(boxes) != image_count:
        raise InputError(
            f"boxes must have one entry, of shape (4,) or (K, 4), for each of the {image_count} images"
        )
    checked = []
    for index, given in enumerate(np.asarray(boxes) if hasattr(boxes, "shape") else boxes):
        try:
            own = np.asarray(given, np.float32)
        except (TypeError, ValueError):
            raise InputError(f"boxes[{index}] must be numbers: x, y, width, height") from None
        if own.shape != (0,) and (own.ndim not in (1, 2) or own.shape[-1] != 4):
            raise InputError(f"boxes[{index}] has the shape {own.shape}; it must be (4,) or (K, 4)")
        checked.append(own.reshape(-1, 4))
    if checked and not usable_boxes(np.concatenate(checked)).all():
        index = next(index for index, own in enumerate(checked) if not usable_boxes(own).all())
        raise InputError(
            f"boxes[{index}] is empty, NaN or out of range; a box is x, y, width, height in pixels"
        )
    return checked
