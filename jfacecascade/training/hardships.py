"""What photos for training seldom have: sunglasses, bars, helmets, things in the mouth, and backlight."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from jfacecascade.training.occluders import filling

Mask = UInt8[np.ndarray, "H W"]
Parts = Float[np.ndarray, "3 2"]  # the two eyes and the mouth
Axes = Float[np.ndarray, "2 2"]  # from face units to pixels
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def _fill(mask: Mask, outline: Float[np.ndarray, "P 2"], value: int = 255) -> None:
    cv2.fillPoly(mask, [(outline * 4).astype(np.int32)], value, cv2.LINE_AA, 2)


def _stroke(mask: Mask, lines: Float[np.ndarray, "L P 2"], width: float) -> None:
    cv2.polylines(mask, list(np.int32(lines * 4)), False, 255, max(round(width), 1), cv2.LINE_AA, 2)  # type: ignore[call-overload]


def _glasses(rng: np.random.Generator, mask: Mask, parts: Parts, axes: Axes) -> None:
    """Lenses from clear to black, in a frame."""
    right, left, _ = parts
    width = np.clip(np.linalg.norm(left - right) / np.linalg.norm(axes[0]), 0.15, 0.45)
    size = rng.uniform((0.38 * width, 0.08), (0.5 * width, 0.16))
    lens = np.sign(_CIRCLE) * np.abs(_CIRCLE) ** rng.uniform(0.5, 1) * size
    rims = parts[:2, None] + (lens + (0, rng.normal(0.015, 0.015))) @ axes.T
    darkness = 255 if rng.random() < 0.5 else rng.integers(20, 255)
    for rim in rims:
        _fill(mask, rim, int(darkness))
    bridge = right + np.array([[[-0.6], [-0.42]], [[0.42], [0.58]], [[1.42], [1.6]]]) * (
        left - right
    )
    _stroke(mask, np.append(rims, rims[:, :1], 1), thickness := rng.uniform(0.6, 3))
    _stroke(mask, bridge, thickness)


def _bars(rng: np.random.Generator, mask: Mask, parts: Parts, axes: Axes) -> None:
    """A fence, a net or a helmet's cage."""
    along = np.linspace(-0.9, 0.9, 7)
    gap, width = rng.uniform(0.14, 0.5), rng.uniform(0.1, 1) ** 2
    for turn in (
        rng.normal(rng.choice([0, 0, 0.8, 1.57]), 0.12) + np.arange(rng.integers(1, 3)) * 1.57
    ):
        across = (
            np.arange(-0.9 + gap * rng.random(), 0.9, gap)[:, None] + rng.normal(0, 0.12) * along**2
        )
        lines = (along + 1j * across) * np.exp(1j * turn)
        _stroke(
            mask, parts.mean(0) + np.dstack([lines.real, lines.imag]) @ axes.T, 1 + 22 * gap * width
        )


def _helmet(rng: np.random.Generator, mask: Mask, parts: Parts, axes: Axes) -> None:
    """A helmet, hood or scarf with an opening around the eyes, and often the mouth."""
    eyes, low = parts[:2].mean(0), rng.uniform(0.2, 0.85)
    high = rng.uniform(0.07, 0.25)
    _fill(mask, eyes + (_CIRCLE * rng.uniform(0.6, 0.85, 2) + (0, 0.1)) @ axes.T)
    opening = (
        np.sign(_CIRCLE) * np.abs(_CIRCLE) ** 0.7 * (rng.uniform(0.33, 0.48), (low + high) / 2)
    )
    _fill(mask, eyes + (opening + (0, (low - high) / 2)) @ axes.T, 0)


def _mouthful(rng: np.random.Generator, mask: Mask, parts: Parts, axes: Axes) -> None:
    """A cigarette, a straw, a microphone or food."""
    start, angle = parts[2] + axes @ rng.normal(0, (0.06, 0.02)), rng.uniform(-0.4, 3.5)
    tip = start + axes @ (np.cos(angle), np.sin(angle)) * rng.uniform(0.2, 0.8)
    _stroke(mask, np.array([[start, tip]]), rng.uniform(1.5, 4) ** 2)
    if rng.random() < 0.5:
        _fill(mask, start + (tip - start) * 0.15 + _CIRCLE * rng.uniform(0.06, 0.19, 2) @ axes.T)


def put_on_gear(
    rng: np.random.Generator,
    textures: Sequence[np.ndarray],
    pixels: UInt8[np.ndarray, "H W *rgb"],
    parts: Parts,
    axes: Axes,
) -> Mask:
    """Draw one thing on the face. Gives how much each pixel is covered."""
    draw = (_glasses, _bars, _helmet, _mouthful)[rng.choice(4, p=(0.3, 0.25, 0.2, 0.25))]
    mask = np.zeros(pixels.shape[:2], np.uint8)
    draw(rng, mask, parts, axes)
    gain = rng.uniform(0, 0.5) if draw is _glasses else rng.uniform(0.2, 1.5)
    paint = cv2.convertScaleAbs(cv2.resize(filling(rng, textures), mask.shape[::-1]), alpha=gain)
    paint = paint if paint.ndim == pixels.ndim else cv2.merge([paint] * 3)
    share = mask * np.float32(1 / 255)
    pixels[:] = cv2.blendLinear(paint, pixels, share, 1 - share)
    # An eye can still be seen through a tinted lens.
    return cv2.subtract(mask, 70) if draw is _glasses else mask  # type: ignore[call-overload, return-value]


def backlit(
    rng: np.random.Generator,
    pixels: UInt8[np.ndarray, "H W *rgb"],
    outline: Float[np.ndarray, "P 2"],
    axes: Axes,
) -> UInt8[np.ndarray, "H W *rgb"]:
    """A dark head on a bright ground. The edge of the shade strays, so that it gives no outline away."""
    middle = outline.mean(0)
    around = middle + (outline - middle) * rng.uniform(1.05, 1.5, 2) + axes @ rng.normal(0, 0.05, 2)
    mask = np.zeros(pixels.shape[:2], np.uint8)
    _fill(mask, cv2.convexHull(np.float32([*around, *(around - 0.3 * axes[:, 1])]))[:, 0])  # type: ignore[arg-type, call-overload]
    share = cv2.blur(mask, (int(rng.integers(5, 30)),) * 2) * np.float32(1 / 255)
    dark = cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.08, 0.4), beta=rng.uniform(0, 25))
    bright = cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.6, 2), beta=rng.uniform(20, 160))
    return cv2.blendLinear(dark, bright, share, 1 - share)  # type: ignore[return-value]
