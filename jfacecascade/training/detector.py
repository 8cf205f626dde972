"""Training the detector on small windows of scenes whose faces have boxes."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, UInt8

from jfacecascade.detector.network import (
    LARGEST_FACE,
    SMALLEST_FACE,
    STRIDE,
    TYPICAL_FACE,
    CloseLook,
    Detector,
    cell_boxes,
    cell_centres,
    look_closely,
    score_cells,
)
from jfacecascade.detector.search import SAME_PLACE
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.geometry.boxes import iou
from jfacecascade.geometry.frames import rotation_2d
from jfacecascade.inference.detect import detect_one
from jfacecascade.training.augment import relight
from jfacecascade.training.descent import Schedule, descend, optimiser_for
from jfacecascade.training.occluders import Occluders, occlude, pick

WINDOW = 80
MOST_FACES = 12  # per window


@dataclasses.dataclass(frozen=True)
class Scene:
    pyramid: Sequence[UInt8[np.ndarray, "_ _"]]
    boxes: Float[np.ndarray, "K 4"]
    sure: Bool[np.ndarray, "K"]  # the other boxes count as neither face nor background
    # An earlier detector's `mistakes`; windows are drawn there more often.
    lures: Sequence[Float[np.ndarray, "4"]] = ()


def make_scene(
    grey: UInt8[np.ndarray, "H W"], boxes: Float[np.ndarray, "K 4"], sure: Bool[np.ndarray, "K"]
) -> Scene:
    pyramid = [grey]
    while min(pyramid[-1].shape) >= 32:
        pyramid.append(cv2.resize(pyramid[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return Scene(pyramid, boxes, sure)


def mistakes(detector: Detector, scene: Scene) -> Float[np.ndarray, "K 4"]:
    """The faces that the detector doubts though they are large enough, then its false ones, worst first."""
    boxes, confidence = detect_one(detector, scene.pyramid[0], threshold=0.1)
    overlaps = box_iou(boxes, scene.boxes)
    doubted = np.max((overlaps > 0.3) * confidence[:, None], 0, initial=0) < 0.9
    doubted &= scene.sure & (scene.boxes[:, 2:].prod(1) > (2 * SMALLEST_FACE) ** 2)
    return np.concatenate([scene.boxes[doubted], boxes[(overlaps < 0.15).all(1)]])


def sample_window(
    rng: np.random.Generator, scene: Scene, on_face: bool, occluders: Occluders
) -> tuple[UInt8[np.ndarray, "S S"], Float[np.ndarray, "M 5"]]:
    """A window, and for the faces in it: centre, width, height, and whether the label is sure."""
    centres, sizes = scene.boxes[:, :2] + scene.boxes[:, 2:] / 2, scene.boxes[:, 2:]
    sides, sure = np.sqrt(sizes[:, 0] * sizes[:, 1]), scene.sure.nonzero()[0]
    height, width = scene.pyramid[0].shape
    side, at = (
        SMALLEST_FACE * (LARGEST_FACE / SMALLEST_FACE) ** rng.random(),
        rng.uniform(0.25, 0.75, 2) * WINDOW,
    )
    if on_face := on_face and len(sure) > 0:
        face = pick(rng, sure)
        target, zoom = centres[face], min(side / sides[face], 1.3)
    elif scene.lures and rng.random() < 0.7:
        lure = pick(rng, scene.lures)
        target, zoom = lure[:2] + lure[2:] / 2, min(side / math.sqrt(lure[2] * lure[3]), 1.3)
    elif sides.max(initial=0) > 70 and rng.random() < 0.25:  # an eye in a close-up is no face
        face = sides.argmax()
        target = centres[face] + rng.uniform(-0.35, 0.35, 2) * sizes[face]
        zoom = min(rng.uniform(85, 260) / sides[face], 2)
    else:
        target = rng.uniform(0, (width, height))
        zoom = min(math.exp(rng.uniform(0, 2.2)) * 60 / min(height, width), 1.3)
    roll = rng.uniform(-50, 50) if rng.random() < 0.15 else rng.normal(0, 6)
    linear = zoom * rotation_2d(roll) * [rng.choice([-1, 1]), 1]
    shift = at - linear @ target
    level = min(max(int(-math.log2(zoom) + 0.3), 0), len(scene.pyramid) - 1)
    matrix = np.column_stack([linear * 2**level, shift + linear @ np.full(2, (2**level - 1) / 2)])
    pixels = cv2.warpAffine(scene.pyramid[level], matrix, (WINDOW, WINDOW))
    if rng.random() < (0.3 if on_face and len(sure) < 3 else 0.05):
        occlude(
            rng,
            occluders,
            pixels,
            at + rng.normal(0, 4, (4, 2)),
            at,
            zoom * sides[face] if on_face else 30,
            roll,
        )
    pixels = relight(rng, pixels, 60, 0.08)
    if rng.random() < 0.1:
        pixels = cv2.convertScaleAbs(pixels, alpha=rng.uniform(0.2, 0.6))  # a dim scene
    if on_face and rng.random() < 0.12:  # the image ends at the face, or cuts it
        np.rot90(pixels, int(rng.integers(4)))[: int(WINDOW * rng.uniform(0.15, 0.35))] = 0

    sure_here = scene.sure
    if not on_face and rng.random() < 0.2:
        sure_here = np.zeros_like(scene.sure)
        # A whole image is this small at the top of its pyramid, and must not pass for a face.
        for turns, depth in enumerate(rng.integers(0, int(0.37 * WINDOW), 4)):
            np.rot90(pixels, turns)[:depth] = 0

    faces = np.column_stack([centres @ linear.T + shift, sizes * zoom, sure_here])
    faces = faces[
        np.argsort(np.abs(faces[:, :2] - WINDOW / 2).max(1) - 1e3 * (faces[:, 3] > 12))[:MOST_FACES]
    ]
    padded = np.tile(np.array([-1e3, -1e3, 1, 1, 0], np.float32), (MOST_FACES, 1))
    padded[: len(faces)] = faces
    return pixels, padded


def scan_loss(cells: Float[Array, "h w 5"], faces: Float[Array, "M 5"]) -> Float[Array, ""]:
    """Focal loss on every cell that is surely face or background, and the error of the faces' boxes."""
    cells, centres = cells.reshape(-1, 5), cell_centres(WINDOW, WINDOW).reshape(-1, 1, 2)
    offsets, sides = faces[:, :2] - centres, jnp.sqrt(faces[:, 2] * faces[:, 3])
    distances = jnp.linalg.norm(offsets, axis=-1)
    wanted = (faces[:, 4] > 0) & (sides >= SMALLEST_FACE) & (sides <= LARGEST_FACE)
    central = wanted & (distances < jnp.maximum(0.2 * sides, 0.75 * STRIDE))
    near = (
        (distances < 0.45 * sides) & (sides > 0.6 * SMALLEST_FACE) & (sides < 1.45 * LARGEST_FACE)
    )
    positive, face = central.any(1), jnp.argmin(distances / sides + 1e3 * ~wanted, 1)
    # Cells near a face may fire or not, but if they do, their box must be that face's.
    answering = jnp.where(positive, 1, 0.3 * (near & wanted).any(1))
    target = jnp.concatenate(
        [offsets[jnp.arange(len(face)), face] / STRIDE, jnp.log(faces[face, 2:4] / TYPICAL_FACE)], 1
    )
    box_error = jnp.sum(jnp.abs(cells[:, 1:] - target) * jnp.array([0.3, 0.3, 0.8, 0.8]), 1)
    focal = optax.sigmoid_focal_loss(cells[:, 0], positive.astype(float), gamma=1.5)
    return jnp.sum(jnp.where(positive, 0.6, ~near.any(1)) * focal + 0.4 * answering * box_error)


def close_look_loss(
    network: CloseLook,
    window: Float[Array, "S S"],
    cells: Float[Array, "h w 5"],
    faces: Float[Array, "M 5"],
) -> Float[Array, ""]:
    """Cross-entropy on the scan's two best proposals, and the error of their boxes if they are faces."""
    cells = jax.lax.stop_gradient(cells.reshape(-1, 5))
    boxes = cell_boxes(cells, cell_centres(WINDOW, WINDOW).reshape(-1, 2))
    best = jnp.argmax(cells[:, 0])
    chosen = jnp.stack(
        [best, jnp.argmax(cells[:, 0] - 1e3 * (iou(boxes[best], boxes) > SAME_PLACE))]
    )
    evidence, found = jax.vmap(look_closely, (None, None, 0))(network, window, boxes[chosen])

    true = jnp.concatenate([faces[:, :2] - faces[:, 2:4] / 2, faces[:, 2:4]], 1)
    overlaps = iou(boxes[chosen, None], true)
    match, nearest = overlaps.max(1), overlaps.argmax(1)
    on_face = (match > 0.3) & (faces[nearest, 4] > 0)
    surprise = optax.sigmoid_binary_cross_entropy(
        cells[chosen, 0] + evidence, on_face.astype(float)
    )
    misses = (
        jnp.concatenate([found[:, :2] + found[:, 2:] / 2, found[:, 2:]], 1) - faces[nearest, :4]
    )
    box_error = jnp.sum(jnp.abs(misses) * jnp.array([1, 1, 0.6, 0.6]), 1) / faces[nearest, 3]
    return jnp.sum((on_face | (match < 0.2)) * surprise + 2 * on_face * box_error)


def train_detector(
    detector: Detector,
    sources: Sequence[tuple[Sequence[Scene], float, float]],
    occluders: Occluders,
    schedule: Schedule,
    resume_from: Path | None = None,
    report: Callable[[int, Detector], None] | None = None,
) -> Detector:
    """Each source is its scenes, its share of windows on a face, and its share of windows anywhere."""
    shares = np.array([source[1:] for source in sources]).ravel()

    def make_batch(rng: np.random.Generator, size: int) -> tuple[np.ndarray, ...]:
        windows = []
        for choice in rng.choice(len(shares), size, p=shares / shares.sum()).tolist():
            scenes = sources[choice // 2][0]
            windows.append(sample_window(rng, pick(rng, scenes), choice % 2 == 0, occluders))
        return tuple(map(np.stack, zip(*windows, strict=True)))

    def loss(weights: Detector, batch: tuple[Array, Array]) -> Float[Array, ""]:
        windows, faces = batch[0].astype(float), batch[1]
        cells = score_cells(weights.scan, windows)
        close = jax.vmap(close_look_loss, (None, 0, 0, 0))(
            weights.close_look, windows, cells, faces
        )
        return jnp.mean(jax.vmap(scan_loss)(cells, faces) + close)

    optimiser = optimiser_for(schedule, lambda path: "kernel" in path and "head" not in path)

    def describe() -> dict[str, Any]:
        return {"data": sources, "occluders": occluders}

    return descend(
        loss, detector, make_batch, optimiser, schedule, resume_from, report, describe=describe
    )
