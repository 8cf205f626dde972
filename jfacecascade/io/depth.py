"""Pixels of more than 8 bits, whose files seldom say how many of them are in use."""

import math

import cv2
import numpy as np
from jaxtyping import Real, UInt8

FEWEST_LEVELS = 16  # a picture left with fewer lies on a pedestal, as a thermal camera's does


def to_8_bits(pixels: Real[np.ndarray, "H W *rgb"]) -> UInt8[np.ndarray, "H W *rgb"]:
    """Scale by the range in use: 0 to 1, or the fewest of 8, 10, 12, ... bits that hold the picture.

    A picture that fits neither, being signed or on a pedestal, is stretched between its extremes.
    """
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    calm = cv2.medianBlur(values, 3)  # a hot or dead pixel says nothing of the range
    low, high = float(calm.min()), float(calm.max())
    if pixels.dtype.kind == "f" and high < 2:
        step = max(high, 1) / 255.99
    else:
        step = 4 ** math.ceil(max(int(max(high, 0)).bit_length() - 8, 0) / 2)
    if high > low and (low < -FEWEST_LEVELS * step or high - low < FEWEST_LEVELS * step):
        values -= low
        step = (high - low) / 255.99
    values /= step
    return values.clip(0, 255, out=values).astype(np.uint8)
