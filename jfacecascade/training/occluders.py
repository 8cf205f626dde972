"""Things to paste over training faces: real cut-outs, face masks and textured shapes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from jfacecascade.geometry.frames import rotation_2d

Sprite = UInt8[np.ndarray, "_ _ _"]  # grey or RGB, then alpha
SIDE = 96  # of a made-up shape


@dataclasses.dataclass(frozen=True)
class Occluders:
    cutouts: Sequence[Sprite] = ()  # hands, hair, glasses: pasted anywhere
    masks: Sequence[Sprite] = ()  # pasted over the nose and mouth
    textures: Sequence[UInt8[np.ndarray, "H W"]] = ()  # fill made-up shapes


def pick(rng: np.random.Generator, items: Any) -> Any:
    return items[rng.integers(len(items))]


def occlude(
    rng: np.random.Generator,
    occluders: Occluders,
    pixels: UInt8[np.ndarray, "H W *rgb"],
    points: Float[np.ndarray, "P 2"],
    middle: Float[np.ndarray, "2"],
    side: float,
    roll: float,
) -> UInt8[np.ndarray, "H W"]:
    """Paste one or two things near some of a face's points. Gives how much each pixel is covered."""
    cover = np.zeros(pixels.shape[:2], np.uint8)
    skin = cv2.mean(cv2.getRectSubPix(pixels, (int(0.44 * side) + 1,) * 2, middle.tolist()))[0]
    for _ in range(1 + (rng.random() < 0.35)):
        kind = rng.random()
        centre = pick(rng, points) + rng.normal(0, 0.16 * side, 2)
        axes = (
            side
            * rng.uniform(0.4, 1.05)
            * rotation_2d(rng.uniform(-180, 180))
            * [rng.choice([-1, 1]), 1]
        )
        if kind < 0.07 and occluders.masks:
            sprite = pick(rng, occluders.masks)
            centre = middle + side * rotation_2d(roll) @ rng.normal((0, 0.25), 0.04)
            axes = side * rng.uniform(0.75, 1.0) * rotation_2d(roll)
        elif kind < 0.65 and occluders.cutouts:
            sprite = pick(rng, occluders.cutouts)
        else:
            sprite = made_up_shape(rng, occluders.textures or [pixels])
        # Half take the face's own brightness, as a hand does, so that an edge is not the only cue.
        own = sprite[sprite.shape[0] // 2, :, 0].mean() + 8
        gain = (
            min(skin / own, 2.5) * rng.uniform(0.8, 1.2)
            if rng.random() < 0.5
            else rng.uniform(0.4, 1.3)
        )
        paste(pixels, cover, sprite, centre, axes, gain)
    return cover


def cut_out(grey: UInt8[np.ndarray, "H W"], mask: UInt8[np.ndarray, "H W"]) -> list[Sprite]:
    """Each sizeable connected part of a mask, with the pixels under it."""
    mask = cv2.morphologyEx(
        (mask > 127).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)
    )
    _, parts, stats, _ = cv2.connectedComponentsWithStats(mask)
    sprites = []
    for part, (x, y, width, height, area) in enumerate(stats):
        if part and area > 400 and max(width, height) < 300:
            window = np.s_[max(y - 2, 0) : y + height + 2, max(x - 2, 0) : x + width + 2]
            alpha = cv2.GaussianBlur((parts[window] == part).astype(np.uint8) * 255, (3, 3), 0)
            sprites.append(np.dstack([grey[window], alpha]))
    return sprites


def made_up_shape(rng: np.random.Generator, textures: Sequence[np.ndarray]) -> Sprite:
    """A blob, slab, or bundle of fingers or strands, with some filling."""
    alpha = np.zeros((SIDE, SIDE), np.uint8)
    kind = rng.integers(5)
    if kind == 0:
        axes = rng.integers(16, 46, 2).tolist()
        cv2.ellipse(alpha, (SIDE // 2, SIDE // 2), axes, 0, 0, 360, 255, -1, cv2.LINE_AA)
    elif kind == 1:
        corners = cv2.convexHull(rng.integers(2, SIDE - 2, (rng.integers(4, 9), 2), np.int32))
        cv2.fillConvexPoly(alpha, corners, 255, cv2.LINE_AA)
    elif kind == 4:
        alpha[2:-2, rng.integers(2, 60) : -2] = 255
    else:
        count, thickness = (
            (rng.integers(1, 6), rng.integers(7, 15)) if kind == 2 else (rng.integers(8, 40), 1)
        )
        t = np.linspace(0, 1, 6)
        across = (
            rng.uniform(25, 70, (count, 1))
            + rng.normal(0, 10, (count, 1)) * t
            + rng.normal(0, 14) * t**2
        )
        curves = np.stack([across, 8 + t * rng.uniform(45, 80, (count, 1))], -1).astype(np.int32)
        cv2.polylines(alpha, list(curves), False, 255, int(thickness), cv2.LINE_AA)
    return np.dstack([filling(rng, textures), alpha])


def filling(
    rng: np.random.Generator, textures: Sequence[np.ndarray], largest: int = 128
) -> UInt8[np.ndarray, "S S *rgb"]:
    """A piece of some photo, or now and then one flat shade or noise."""
    kind = rng.random()
    if kind < 0.15:
        return np.full((SIDE, SIDE), rng.integers(256), np.uint8)
    texture = rng.integers(0, 256, (SIDE, SIDE), np.uint8) if kind < 0.2 else pick(rng, textures)
    size = int(min(*texture.shape[:2], rng.integers(12, largest)))
    top, left = (rng.integers(side - size + 1) for side in texture.shape[:2])
    return cv2.resize(texture[top : top + size, left : left + size], (SIDE, SIDE))


def paste(
    image: UInt8[np.ndarray, "H W *rgb"],
    cover: UInt8[np.ndarray, "H W"],
    sprite: Sprite,
    centre: Float[np.ndarray, "2"],
    axes: Float[np.ndarray, "2 2"],
    gain: float,
) -> None:
    """Blend a sprite into `image` and its alpha into `cover`. `axes` maps its longer side to pixels."""
    size = np.array(sprite.shape[1::-1])
    linear = axes / size.max()
    reach = np.abs(linear) @ size / 2 + 1
    left, top = np.maximum(centre - reach, 0).astype(int)
    right, bottom = np.minimum(centre + reach, image.shape[1::-1]).astype(int)
    if right > left and bottom > top:
        matrix = np.column_stack([linear, centre - (left, top) - linear @ size / 2])
        *planes, alpha = (
            cv2.warpAffine(plane, matrix, (right - left, bottom - top))
            for plane in cv2.split(sprite)
        )
        # A grey sprite goes on a colour image too.
        picture = cv2.merge(planes * 3 if image.ndim == 3 and len(planes) == 1 else planes)
        window, share = np.s_[top:bottom, left:right], alpha * np.float32(1 / 255)
        image[window] = cv2.blendLinear(
            cv2.convertScaleAbs(picture, alpha=gain), image[window], share, 1 - share
        )
        cover[window] = cv2.max(cover[window], alpha)
