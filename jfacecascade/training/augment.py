"""Training samples: a labelled face, warped, covered, relit and given a jittered box."""

import dataclasses
import math

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from jfacecascade.geometry.frames import rotation_2d
from jfacecascade.training.hardships import backlit, put_on_gear
from jfacecascade.training.occluders import Occluders, filling, occlude, paste

BOX_PER_EXTENT = 1.05  # a typical detector's box side, over the longer side of the points' extent
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)
_NOISE = np.random.default_rng(0).normal(0, 1, (320, 320)).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """How far samples stray from their photos. Spreads are standard deviations."""

    side: int = 160  # of a sample, of which a face takes a little over half
    roll: float = 14.0  # degrees
    wide_roll_share: float = 0.2  # these get any roll up to 55°
    stretch: float = 0.05
    keystone: float = 0.06  # the change in scale from one side of the face to the other
    # Boxes lie between two styles, each a downward shift and a scale: tight, and a detector's.
    box_styles: tuple[tuple[float, float], ...] = ((0.03, 0.98), (-0.14, 0.98))
    # A detector's box leans toward the nose, by up to this share of the points' mean.
    box_lean: float = 0.0
    box_shift: float = 0.065  # of the box side
    box_scale: float = 0.11
    exact_box_share: float = 0.0  # these instead get the box around the points, barely jittered
    occluded_share: float = 0.45
    gear_share: float = 0.0  # with glasses, bars, a helmet or something in the mouth
    backlit_share: float = 0.0
    degraded_share: float = 0.3  # blurred, down to the detail of a 28 px face
    cut_share: float = 0.08  # by the edge of the image
    occluders: Occluders = dataclasses.field(default_factory=Occluders)


@dataclasses.dataclass(frozen=True)
class Portrait:
    """A labelled face with its surroundings."""

    pixels: UInt8[np.ndarray, "H W *rgb"]
    points: Float[np.ndarray, "D 2"]  # NaN where there is no position
    outline: Float[np.ndarray, "P 2"]  # points from brow to chin, around which its box is drawn
    parts: Float[np.ndarray, "3 2"]  # the eyes and the mouth; NaN if the layout lacks them
    mirror: Int[np.ndarray, "_"]  # empty if the layout has none
    matrix: Float[np.ndarray, "3 3"]  # from its image's pixels to its own


@dataclasses.dataclass(frozen=True)
class Sample:
    pixels: UInt8[np.ndarray, "S S *rgb"]
    box: Float[np.ndarray, "4"]
    side: float  # of the box before its jitter
    points: Float[np.ndarray, "D 2"]  # NaN where there is no position
    order: Int[np.ndarray, "D"]  # which of the portrait's points each one was
    covered: Bool[np.ndarray, "D"]  # by something pasted, or outside the image
    matrix: Float[np.ndarray, "3 3"]  # from the image's pixels to the sample's


def extent(points: Float[np.ndarray, "*faces D 2"]) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the size of the box around the points that have a position."""
    low, high = np.fmin.reduce(points, -2), np.fmax.reduce(points, -2)
    return (low + high) / 2, high - low


def augment_face(rng: np.random.Generator, settings: Augmentation, face: Portrait) -> Sample:
    """One random sample of a face."""
    photo = face.pixels
    outline = face.outline
    parts = face.parts
    order = np.arange(len(face.points))
    roll = (
        rng.uniform(-55, 55)
        if rng.random() < settings.wide_roll_share
        else rng.normal(0, settings.roll)
    )
    upright = rotation_2d(roll)
    linear = upright @ (np.eye(2) + rng.normal(0, settings.stretch, (2, 2)) * [[1, 0.5], [0.5, 1]])
    if rng.random() < 0.5 and len(face.mirror):
        linear, order = linear * [-1, 1], face.mirror
    points = face.points[order]
    has_position = np.isfinite(points[:, 0])
    centre, size = extent(outline @ linear.T)
    side = rng.uniform(82, 100) * settings.side / 160
    zoom = side / (BOX_PER_EXTENT * size.max())
    outside = ((points < -0.5) | (points > np.array(photo.shape[1::-1]) - 0.5)).any(1)
    middle, tilt = (settings.side - 1) / 2, rng.normal(0, settings.keystone / side, 2)
    depth = np.append(tilt @ linear, -tilt @ centre) * zoom + (0, 0, 1)
    matrix = np.vstack([np.column_stack([zoom * linear, -zoom * centre]) + middle * depth, depth])

    def warped(places: Float[np.ndarray, "P 2"]) -> Float[np.ndarray, "P 2"]:
        rays = places @ matrix[:, :2].T + matrix[:, 2]
        return rays[:, :2] / rays[:, 2:]

    points, shape = warped(points), (settings.side, settings.side)
    # Tight photos are mostly mirrored at their edges, or the black rim would give the face away.
    rim = cv2.BORDER_CONSTANT if outside.any() or rng.random() < 0.35 else cv2.BORDER_REFLECT
    pixels = cv2.warpPerspective(photo, matrix, shape, borderMode=rim)
    cover = np.zeros(shape, np.uint8)
    if rng.random() < settings.occluded_share:
        placed = points[has_position]
        placed = placed if len(placed) else rng.normal(middle, side / 4, (4, 2))
        cover = occlude(
            rng, settings.occluders, pixels, placed, np.full(2, settings.side / 2), side, roll
        )
    if settings.gear_share and rng.random() < settings.gear_share and np.isfinite(parts).all():
        textures = settings.occluders.textures or [photo]
        cover = np.maximum(cover, put_on_gear(rng, textures, pixels, warped(parts), side * upright))
    if settings.backlit_share and rng.random() < settings.backlit_share:
        pixels = backlit(rng, pixels, warped(outline), side * upright)
    pixels = relight(rng, pixels, side, settings.degraded_share)
    if rng.random() < settings.cut_share:
        turns, cut = int(rng.integers(4)), int(settings.side / 2 - side * rng.uniform(0.15, 0.6))
        np.rot90(pixels, turns)[:cut], np.rot90(cover, turns)[:cut] = 0, 255
    columns, rows = np.fmin(np.fmax(points + 0.5, 0), settings.side - 1).astype(int).T
    covered = ((cover[rows, columns] > 127) | outside) & has_position

    jitter, blend = rng.normal(0, settings.box_shift, 2), rng.random()
    down, scale = np.array([blend, 1 - blend]) @ settings.box_styles
    lean = (outline.mean(0) @ linear.T - centre) @ upright[:, 0] * zoom / side
    jitter += upright @ (settings.box_lean * (1 - blend) * lean, down)
    box_side = side * scale * math.exp(rng.normal(0, settings.box_scale))
    if settings.exact_box_share and rng.random() < settings.exact_box_share:
        jitter = rng.normal(0, 0.012, 2)
        box_side = zoom * math.sqrt(size.prod()) * rng.normal(1, 0.02)
    corner = middle + side * jitter - box_side / 2
    return Sample(
        pixels,
        np.array([*corner, box_side, box_side]),
        side,
        points,
        order,
        covered,
        matrix @ face.matrix,
    )


def augment_background(
    rng: np.random.Generator, settings: Augmentation, portrait: Portrait
) -> Sample:
    """A sample without a face: a box well off the labelled one, around a small part of it, or on it fully covered."""
    photo, occluders = portrait.pixels, settings.occluders
    face, size = extent(portrait.points)
    centre, side = face + rng.normal(0, 0.06 * size), size.max() * rng.uniform(0.9, 1.25)
    covered = rng.random() < 0.25
    while (
        not covered and side > 0.35 * size.max() and np.abs(centre - face).max() < 0.6 * size.max()
    ):
        centre = rng.uniform(0, photo.shape[1::-1])
        side = size.max() * math.exp(rng.uniform(-1.6, 0.3))
    box_side = 0.6 * settings.side
    linear = box_side / side * rotation_2d(rng.normal(0, 12) if covered else rng.uniform(-180, 180))
    matrix = np.column_stack([linear, settings.side / 2 - linear @ centre])
    rim = cv2.BORDER_CONSTANT if covered or rng.random() < 0.6 else cv2.BORDER_REPLICATE
    pixels = cv2.warpAffine(photo, matrix, (settings.side, settings.side), borderMode=rim)
    if covered:
        # A small piece, upside down, since the textures are photos of faces.
        cover = filling(rng, occluders.textures or [photo], 70)[::-1]
        sprite = np.dstack([cover, np.full(cover.shape[:2], 255, np.uint8)])
        axes = np.diag(rng.uniform(90, 170, 2)) * box_side / 96
        paste(
            pixels,
            np.zeros(pixels.shape[:2], np.uint8),
            sprite,
            np.full(2, settings.side / 2),
            axes,
            1.0,
        )
    elif rng.random() < 0.4:
        middle = np.full(2, settings.side / 2)
        occlude(rng, occluders, pixels, middle[None], middle, 110 * box_side / 96, 0)
    pixels = relight(rng, pixels, box_side, 0.3)
    box = np.array([(settings.side - box_side) / 2] * 2 + [box_side] * 2)
    return Sample(
        pixels, box, box_side, np.zeros((0, 2)), np.zeros(0, int), np.zeros(0, bool), np.eye(3)
    )


def relight(
    rng: np.random.Generator,
    pixels: UInt8[np.ndarray, "H W *rgb"],
    face_side: float,
    degraded_share: float,
) -> UInt8[np.ndarray, "H W *rgb"]:
    """Random sharpness, tone curve, uneven light and noise. Black stays black, as beyond an image's edge."""
    height, width = pixels.shape[:2]
    kind = rng.random()
    if kind < degraded_share:
        shrink = min(rng.uniform(28, 80) / face_side, 1)
        small = cv2.resize(
            cv2.GaussianBlur(pixels, (5, 5), 0.35 / shrink), None, fx=shrink, fy=shrink
        )
        # The same factor both ways keeps the picture where the labels are.
        back = np.array([[1, 0, (1 - shrink) / 2], [0, 1, (1 - shrink) / 2]]) / shrink
        pixels = cv2.warpAffine(small, back, (width, height), borderMode=cv2.BORDER_REPLICATE)
    elif kind > 0.7:
        amount = rng.uniform(0.3, 1.2)
        pixels = cv2.addWeighted(
            pixels, 1 + amount, cv2.GaussianBlur(pixels, (3, 3), 0), -amount, 0
        )
    curve = 255 * _LEVELS ** np.float32(math.exp(rng.normal(0, 0.28)))
    light = np.exp(rng.normal(-0.1, 0.25) + rng.normal(0, rng.uniform(0, 0.3), (5, 5))).astype(
        np.float32
    )
    gain = cv2.resize(light, (width, height))
    if rng.random() < 0.25:
        top, left = rng.integers(len(_NOISE) - height + 1), rng.integers(len(_NOISE) - width + 1)
        gain = cv2.scaleAdd(
            _NOISE[top : top + height, left : left + width], rng.uniform(0, 0.06), gain
        )
    if pixels.ndim == 3:
        tint = np.exp(rng.normal(0, 0.06, 3), dtype=np.float32)
        gain = gain[..., None] * tint
    return cv2.convertScaleAbs(cv2.multiply(cv2.LUT(pixels, curve), gain))
