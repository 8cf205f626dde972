"""Hands and hair to paste over faces, drawn where no cut-outs of real ones may be used."""

import cv2
import numpy as np

SIDE = 128


def _mottled(rng, across, down):
    return cv2.resize(
        np.float32(rng.normal(size=(down, across))), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC
    )


def _stroke(points, width):
    mask = np.zeros((SIDE, SIDE), np.uint8)
    cv2.polylines(mask, [np.int32(4 * points)], False, 255, max(round(width), 1), cv2.LINE_AA, 2)
    return mask


def _sprite(grey, alpha):
    return np.dstack([grey.clip(0, 255), cv2.GaussianBlur(alpha, (3, 3), 0)]).astype(np.uint8)


def hand(rng):
    """A palm or fist and some fingers, each lit as a rounded body."""
    width, spread, reach = rng.uniform(11, 19), rng.uniform(0, 0.2), rng.uniform(18, 62)
    parts = []
    for finger in np.arange(4) - 1.5:
        angles = finger * spread + rng.normal(0, 0.04) + np.arange(3) * rng.normal(0, 0.1)
        length = reach if rng.random() < 0.8 else 14
        steps = (
            np.column_stack([np.sin(angles), -np.cos(angles)])
            * length
            * (1 - 0.08 * abs(finger))
            / 3
        )
        parts.append(_stroke(np.vstack([(64 + finger * width, 76), steps]).cumsum(0), width))
    parts.append(
        _stroke(np.array([(64 + width, 104), rng.uniform((100, 60), (116, 96))]), 1.1 * width)
    )
    parts.append(_stroke(np.array([(64, 96), (64, 100)]), min(3.6 * width, 54)))
    grey, alpha = np.full((SIDE, SIDE), 0.6), np.zeros((SIDE, SIDE), np.uint8)
    light, relief = rng.normal(0, 0.5, 2), rng.uniform(0.25, 0.7)
    for mask in parts:
        depth = cv2.distanceTransform(np.uint8(mask > 127), cv2.DIST_L2, 3)
        height = cv2.GaussianBlur(np.sqrt(depth / depth.max()), (5, 5), 0)
        shade = 1 - relief * (1 - height) + np.tensordot(light, np.gradient(height), 1)
        # The palm joins the fingers without an edge.
        share = np.where((alpha > 127) & (mask is parts[-1]), height**4, mask / 255)
        grey, alpha = grey + share * (shade - grey), np.maximum(alpha, mask)
    skin = 1 + 0.05 * _mottled(rng, 9, 9) + 0.025 * _mottled(rng, 24, 48)
    rim = rng.integers(8, 30)
    return _sprite(170 * grey * skin, alpha)[rim // 2 : -rim, rim // 2 + 8 : -rim]


def hair(rng):
    """A fringe or a lock, of strands that thin out toward their ends."""
    along, count = np.linspace(0, 1, 8), rng.integers(40, 260)
    width = rng.uniform(12, 52)
    sweep = rng.normal(0, 14)
    wave = rng.uniform(0, 4) * (rng.random() < 0.4)
    tone, gloss, ragged = rng.uniform(15, 180), rng.uniform(0.1, 0.45), rng.uniform(0.05, 0.5)
    grey, alpha = np.full((SIDE, SIDE), tone, np.float32), np.zeros((SIDE, SIDE), np.uint8)
    for start in rng.uniform(-width, width, count):
        own = along * (1 - ragged * rng.random() - 0.08 * np.sin(start / 5) ** 2)
        across = (
            64
            + start
            + (sweep + rng.normal(0, 4)) * (own**2 - 0.4)
            + wave * np.sin(14 * own + start / 9)
        )
        mask = _stroke(np.column_stack([across, 4 + 120 * own]), rng.choice([1, 1, 2, 3]))
        grey += mask / 255 * (tone * np.exp(rng.normal(0, gloss)) - grey)
        alpha = np.maximum(alpha, mask)
    return _sprite(grey * (1 + 0.15 * _mottled(rng, 4, 4)), alpha)
