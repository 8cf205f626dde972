"""Training the detector on small windows of scenes whose faces have boxes."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, UInt8

from jfacecascade.detector.network import (
    LARGEST_FACE,
    SMALLEST_FACE,
    STRIDE,
    TURNS,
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
from jfacecascade.geometry.rotations import wrapped
from jfacecascade.inference.detect import detect_one
from jfacecascade.training.augment import relight
from jfacecascade.training.descent import Schedule, descend, optimiser_for
from jfacecascade.training.occluders import Occluders, filling, occlude, pick

WINDOW = 80
MOST_FACES = 12  # per window
TURNED_SHARE = 0.22  # of the windows lie on their side or head
# A face belongs to a quarter turn up to the first roll from it, and is foreign to it from the second.
OWN_TURN, OTHER_TURN = 48.0, 70.0
UNIT_LENGTH = 1.6  # which keeps the spread of rectified values from layer to layer
Windows = tuple[UInt8[np.ndarray, "B S S"], Float[np.ndarray, "B M 6"]]
_NO_FACES = np.tile(np.array([-1e3, -1e3, 1, 1, 0, 0], np.float32), (MOST_FACES, 1))
_FROM_MIDDLE = np.linspace(-1, 1, 32, dtype=np.float32) ** 4
_FADE = np.clip(2.2 * (1 - _FROM_MIDDLE - _FROM_MIDDLE[:, None]), 0, 1)


@dataclasses.dataclass(frozen=True)
class Scene:
    pyramid: Sequence[UInt8[np.ndarray, "_ _"]]
    boxes: Float[np.ndarray, "K 4"]
    rolls: Float[np.ndarray, "K"]  # in degrees
    sure: Bool[np.ndarray, "K"]  # the other boxes count as neither face nor background
    # An earlier detector's `mistakes`; windows are drawn there more often.
    lures: Sequence[Float[np.ndarray, "4"]] = ()
    tight: bool = False  # whether it is cut close around one face, and is given surroundings


def make_scene(
    grey: UInt8[np.ndarray, "H W"],
    boxes: Float[np.ndarray, "K 4"],
    rolls: Float[np.ndarray, "K"],
    sure: Bool[np.ndarray, "K"],
) -> Scene:
    pyramid = [grey]
    while min(pyramid[-1].shape) >= 32:
        pyramid.append(cv2.resize(pyramid[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return Scene(pyramid, boxes, rolls, sure)


def mistakes(detector: Detector, scene: Scene) -> Float[np.ndarray, "K 4"]:
    """The faces that the detector doubts though they are large enough, then its false ones, worst first."""
    boxes, confidence, _ = detect_one(detector, scene.pyramid[0], threshold=0.1)
    overlaps = box_iou(boxes, scene.boxes)
    doubted = np.max((overlaps > 0.3) * confidence[:, None], 0, initial=0) < 0.9
    doubted &= scene.sure & (scene.boxes[:, 2:].prod(1) > (2 * SMALLEST_FACE) ** 2)
    return np.concatenate([scene.boxes[doubted], boxes[(overlaps < 0.15).all(1)]])


def _surrounded(
    rng: np.random.Generator,
    pixels: UInt8[np.ndarray, "S S"],
    matrix: Float[np.ndarray, "2 3"],
    shape: tuple[int, ...],
    occluders: Occluders,
) -> UInt8[np.ndarray, "S S"]:
    """The photo of that shape, which `matrix` put into the window, fades at its rim into some texture."""
    rim = matrix @ [[shape[1] / 32, 0, 0], [0, shape[0] / 32, 0], [0, 0, 1]]
    share = cv2.warpAffine(_FADE, rim, (WINDOW, WINDOW))
    ground = cv2.resize(filling(rng, occluders.textures), (WINDOW, WINDOW))
    return cv2.blendLinear(pixels, ground, share, 1 - share)  # type: ignore[return-value]


def sample_window(
    rng: np.random.Generator, scene: Scene, on_face: bool, occluders: Occluders
) -> tuple[UInt8[np.ndarray, "S S"], Float[np.ndarray, "M 6"]]:
    """A window, and for the faces in it: centre, width, height, whether it is sure, and roll."""
    centres, sizes = scene.boxes[:, :2] + scene.boxes[:, 2:] / 2, scene.boxes[:, 2:]
    sides, sure = np.sqrt(sizes[:, 0] * sizes[:, 1]), scene.sure.nonzero()[0]
    height, width = scene.pyramid[0].shape
    side = SMALLEST_FACE * (LARGEST_FACE / SMALLEST_FACE) ** rng.random()
    at = rng.uniform(0.25, 0.75, 2) * WINDOW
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
    linear = zoom * rotation_2d(roll)
    shift = at - linear @ target
    level = min(max(int(-math.log2(zoom) + 0.3), 0), len(scene.pyramid) - 1)
    matrix = np.column_stack([linear * 2**level, shift + linear @ np.full(2, (2**level - 1) / 2)])
    pixels = cv2.warpAffine(scene.pyramid[level], matrix, (WINDOW, WINDOW))
    if scene.tight and rng.random() < 0.7:
        pixels = _surrounded(rng, pixels, matrix, scene.pyramid[level].shape, occluders)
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

    faces = np.column_stack(
        [centres @ linear.T + shift, zoom * sizes, sure_here, roll + scene.rolls]
    )
    faces = faces[
        np.argsort(np.abs(faces[:, :2] - WINDOW / 2).max(1) - 1e3 * (faces[:, 3] > 12))[:MOST_FACES]
    ]
    padded = _NO_FACES.copy()
    padded[: len(faces)] = faces
    return pixels, padded


def mirrored(windows: Windows) -> Windows:
    pixels, faces = windows[0][:, :, ::-1], windows[1].copy()
    faces[..., 0], faces[..., 5] = WINDOW - 1 - faces[..., 0], -faces[..., 5]
    return pixels, faces


def turned(windows: Windows, quarters: Int[np.ndarray, "B"]) -> Windows:
    """Each window with its faces, turned clockwise."""
    pixels, faces = (own.copy() for own in windows)
    for done in range(TURNS - 1):
        rows = quarters > done
        x, y, width, height, sure, roll = np.moveaxis(faces[rows], -1, 0)
        faces[rows] = np.stack([WINDOW - 1 - y, x, height, width, sure, roll + 90], -1)
        pixels[rows] = np.rot90(pixels[rows], -1, (1, 2))
    return pixels, faces


def scan_loss(
    log_odds: Float[Array, "C T"], places: Float[Array, "C 4"], faces: Float[Array, "M 6"]
) -> Float[Array, ""]:
    """Focal loss on every cell that is surely face or background, and the error of the faces' boxes."""
    centres = cell_centres(WINDOW, WINDOW)[:, None]
    apart = jnp.abs(wrapped(faces[:, 5, None] - 90 * np.arange(TURNS)))
    offsets, sides = faces[:, :2] - centres, jnp.sqrt(faces[:, 2] * faces[:, 3])
    distances = jnp.linalg.norm(offsets, axis=-1)
    wanted = (faces[:, 4] > 0) & (sides >= SMALLEST_FACE) & (sides <= LARGEST_FACE)
    central = wanted & (distances < jnp.maximum(0.2 * sides, 0.75 * STRIDE))
    near = (
        (distances < 0.45 * sides) & (sides > 0.6 * SMALLEST_FACE) & (sides < 1.45 * LARGEST_FACE)
    )
    positive = (central[..., None] & (apart < OWN_TURN)).any(1)
    # The roll of a face that is not sure may be anything.
    negative = ~(near[..., None] & ((apart < OTHER_TURN) | (faces[:, 4:5] == 0))).any(1)
    face = jnp.argmin(distances / sides + 1e3 * ~wanted, 1)
    # Cells near a face may fire or not, but if they do, their box must be that face's.
    answering = jnp.where(central.any(1), 1, 0.3 * (near & wanted).any(1))
    target = jnp.concatenate(
        [offsets[jnp.arange(len(face)), face] / STRIDE, jnp.log(faces[face, 2:4] / TYPICAL_FACE)], 1
    )
    box_error = jnp.sum(jnp.abs(places - target) * jnp.array([0.3, 0.3, 0.8, 0.8]), 1)
    focal = optax.sigmoid_focal_loss(log_odds, positive.astype(float), gamma=1.5)
    # Turned faces are rare in training, and must be proposed all the same.
    weights = jnp.where(positive, np.array([0.6] + [1.2] * (TURNS - 1)), negative)
    return jnp.sum(weights * focal) + 0.4 * jnp.sum(answering * box_error)


def proposals(
    log_odds: Float[Array, "C T"], places: Float[Array, "C 4"]
) -> tuple[Float[Array, "2"], Float[Array, "2 4"], Int[Array, "2"]]:
    """The log odds, boxes and quarter turns of the scan's two best in a window."""
    boxes = cell_boxes(places, cell_centres(WINDOW, WINDOW))
    best, way = jnp.divmod(jnp.argmax(log_odds), TURNS)
    alike = (iou(boxes[best], boxes) > SAME_PLACE)[:, None] & (np.arange(TURNS) == way)
    both = jnp.stack([jnp.argmax(log_odds), jnp.argmax(log_odds - 1e3 * alike)])
    chosen, quarters = jnp.divmod(both, TURNS)
    return log_odds[chosen, quarters], boxes[chosen], quarters


def close_look_loss(
    network: CloseLook,
    window: Float[Array, "S S"],
    faces: Float[Array, "M 6"],
    log_odds: Float[Array, ""],
    box: Float[Array, "4"],
    quarters: Int[Array, ""],
) -> Float[Array, ""]:
    """Cross-entropy on a proposal, and the error of its box and roll if it is a face."""
    evidence, found, roll = look_closely(network, window, box, quarters)
    true = jnp.concatenate([faces[:, :2] - faces[:, 2:4] / 2, faces[:, 2:4]], 1)
    overlaps = iou(box, true)
    match, nearest = overlaps.max(), faces[overlaps.argmax()]
    sure, apart = nearest[4] > 0, jnp.abs(wrapped(nearest[5] - 90 * quarters))
    on_face = (match > 0.3) & sure & (apart < OWN_TURN)
    known = on_face | (match < 0.2) | (sure & (apart > OTHER_TURN))
    surprise = optax.sigmoid_binary_cross_entropy(log_odds + evidence, on_face.astype(float))
    misses = jnp.append(found[:2] + found[2:] / 2, found[2:]) - nearest[:4]
    error = jnp.sum(jnp.abs(misses) * jnp.array([1, 1, 0.6, 0.6])) / nearest[2:4].max()
    return known * surprise + 2 * on_face * (error + jnp.abs(wrapped(roll - nearest[5])) / 120)


def standardised(detector: Detector) -> Detector:
    """Each hidden unit's weights get the mean 0 and one length. Left free, nine in ten units go dead."""

    def own(path: Any, kernel: Array) -> Array:
        name = jax.tree_util.keystr(path)
        if not _is_hidden(name) or "stem" in name:
            return kernel
        centred = kernel - kernel.mean((0, 1, 2))
        return UNIT_LENGTH * centred * jax.lax.rsqrt(jnp.sum(centred**2, (0, 1, 2)) + 1e-8)

    return jax.tree.map_with_path(own, detector)


def _is_hidden(path: str) -> bool:
    return "kernel" in path and "head" not in path


def detector_loss(
    detector: Detector, batch: tuple[UInt8[Array, "B S S"], Float[Array, "B M 6"]]
) -> Float[Array, ""]:
    detector, windows, faces = standardised(detector), batch[0].astype(float), batch[1]
    cells = score_cells(detector.scan, windows)
    proposed = jax.vmap(proposals)(*jax.lax.stop_gradient(cells))
    # The weaker half would never get a close look.
    rows, which = jnp.divmod(jax.lax.top_k(proposed[0].ravel(), len(windows))[1], 2)
    close = jax.vmap(functools.partial(close_look_loss, detector.close_look))(
        windows[rows], faces[rows], *(field[rows, which] for field in proposed)
    )
    return jnp.mean(jax.vmap(scan_loss)(*cells, faces) + close)


def train_detector(
    detector: Detector,
    sources: Sequence[tuple[Sequence[Scene], float, float]],
    occluders: Occluders,
    schedule: Schedule,
    resume_from: Path | None = None,
) -> Detector:
    """Each source is its scenes, its share of windows on a face, and its share of windows anywhere."""
    shares = np.array([source[1:] for source in sources]).ravel()

    def make_batch(rng: np.random.Generator, size: int) -> Windows:
        # A window takes as long to make as to learn from, so it serves in a mirror too.
        choices = rng.choice(len(shares), size // 2, p=shares / shares.sum()).tolist()
        made = [
            sample_window(rng, pick(rng, sources[n // 2][0]), n % 2 == 0, occluders)
            for n in choices
        ]
        pixels, faces = map(np.stack, zip(*made, strict=True))
        pixels, faces = map(
            np.concatenate, zip((pixels, faces), mirrored((pixels, faces)), strict=True)
        )
        return turned(
            (pixels, faces), rng.integers(1, TURNS, size) * (rng.random(size) < TURNED_SHARE)
        )

    optimiser = optimiser_for(schedule, _is_hidden)

    def describe() -> dict[str, Any]:
        return {"data": sources, "occluders": occluders}

    return standardised(
        descend(
            detector_loss, detector, make_batch, optimiser, schedule, resume_from, describe=describe
        )
    )
