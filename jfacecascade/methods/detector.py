"""The face detector, with fixed-shape output.

A small network scans an image pyramid, and a second one takes a close look at each place it proposes.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from jfacecascade.geometry.crops import halve, to_grey
from jfacecascade.geometry.frames import iou, overlap
from jfacecascade.geometry.fusion import fenced
from jfacecascade.pytree import Struct

STRIDE = 8  # pixels per output cell
SMALLEST_FACE, LARGEST_FACE = 18, 52  # the box sides that the network answers to, at each level
TYPICAL_FACE = 30.0
PROPOSAL = 0.2  # the scan's confidence from which a place gets a close look
LIKELY = 0.7  # from this confidence on, a face rules out the proposals that it covers
THRESHOLD = 0.93  # the confidence that a detection needs by itself
CLOSE_SIDE, CLOSE_FACE = 32, 22.0  # a close look's side, and the box's side in it
CLOSE_REACH = 80  # the side of the part of a level that a close look is taken from
SAME_PLACE = 0.4  # proposals with a greater IoU get one close look
SAME_FACE = 0.45  # boxes that share more than this part of the smaller one are merged
# A box with less than this share of another's area may be an eye in a face, or a face in a false
# box. It goes only if the larger one has the CERTAIN confidence.
MERE_PART, CERTAIN = 0.3, 0.998


class Layer(Struct):
    kernel: Float[Array, "H W I O"]
    bias: Float[Array, "O"]

    def __call__(self, maps: Float[Array, "N H W I"], stride: int = 1) -> Float[Array, "N h w O"]:
        layout = ("NHWC", "HWIO", "NHWC")
        maps = lax.conv_general_dilated(
            maps,
            self.kernel.astype(maps.dtype),
            (stride, stride),
            "SAME",
            dimension_numbers=layout,
            precision="highest",
        )
        return maps + self.bias


class Scan(Struct):
    stem: Layer
    fine: Layer
    coarse: tuple[Layer, ...]
    spread: Layer  # from each coarse cell to its four fine ones
    head: Layer


class CloseLook(Struct):
    stem: Layer
    layers: tuple[Layer, Layer, Layer]
    gather: Layer
    head: Layer


class Detector(Struct):
    scan: Scan
    close_look: CloseLook


class Detections(Struct):
    """K slots, best first."""

    box: Float[Array, "K 4"]
    confidence: Float[Array, "K"]
    valid: Bool[Array, "K"]


def init_detector(rng: np.random.Generator) -> Detector:
    def layer(side: int, inputs: int, outputs: int, gain: float = 1.4) -> Layer:
        kernel = rng.normal(0, gain / np.sqrt(side * side * inputs), (side, side, inputs, outputs))
        return Layer(jnp.asarray(kernel, jnp.float32), jnp.zeros(outputs, jnp.float32))

    scan = Scan(
        layer(1, 16, 16),
        layer(2, 16, 32),
        (layer(3, 32, 32), layer(3, 32, 32, 0.7), layer(3, 32, 32, 0.7)),
        layer(1, 32, 128, 1.0),
        layer(1, 32, 5, 0.1).replace(bias=jnp.array([-4.0, 0, 0, 0, 0])),
    )
    layers = layer(3, 32, 64), layer(3, 64, 64, 0.3), layer(3, 64, 64)
    return Detector(
        scan, CloseLook(layer(2, 16, 32), layers, layer(1, 256, 128), layer(1, 128, 5, 0.1))
    )


def _edges(stem: Layer, pictures: Float[Array, "N H W"]) -> Float[Array, "N H/4 W/4 C"]:
    count, height, width = pictures.shape
    # Folding 4 × 4 pixels into channels makes the first convolution ten times faster.
    folded = (
        pictures.reshape(count, height // 4, 4, width // 4, 4)
        .swapaxes(2, 3)
        .reshape(count, height // 4, -1, 16)
    )
    edges = Layer(stem.kernel - stem.kernel.mean((0, 1, 2)), jnp.zeros(()))(folded)
    # With its zero-mean kernel, this makes the network blind to brightness and contrast.
    return jax.nn.relu(edges * lax.rsqrt(jnp.mean(edges**2, -1, keepdims=True) + 150.0) + stem.bias)


def score_cells(scan: Scan, pictures: Float[Array, "N H W"]) -> Float[Array, "N H/8 W/8 5"]:
    """Per cell: the log odds of a face, its offset in cells, and its log size. Sides are multiples of 16."""
    fine = jax.nn.relu(scan.fine(_edges(scan.stem, pictures), 2))
    coarse = jax.nn.relu(scan.coarse[0](fine, 2))
    for layer in scan.coarse[1:]:
        coarse = jax.nn.relu(coarse + layer(coarse))
    spread = scan.spread(coarse).reshape(*coarse.shape[:3], 2, -1).swapaxes(2, 3)
    return scan.head(jax.nn.relu(fine + spread.reshape(fine.shape)))


def cell_boxes(cells: Float[Array, "C 5"], centres: Float[ArrayLike, "C 2"]) -> Float[Array, "C 4"]:
    """The box that each cell proposes."""
    sizes = TYPICAL_FACE * jnp.exp(jnp.clip(cells[:, 3:], -1, 1))
    return jnp.concatenate([centres + cells[:, 1:3] * STRIDE - sizes / 2, sizes], 1)


def look_closely(
    network: CloseLook, picture: Float[Array, "H W"], box: Float[Array, "4"], twice: bool = False
) -> tuple[Float[Array, ""], Float[Array, "4"]]:
    """What to add to a proposed box's log odds, and a better box. `twice` adds a look in a mirror."""
    centre, side = box[:2] + box[2:] / 2, jnp.sqrt(box[2] * box[3])
    reach = np.minimum(picture.shape, CLOSE_REACH)
    corner = jnp.clip(centre[::-1] - reach / 2, 0, picture.shape - reach).astype(jnp.int32)
    zoom = jnp.full(2, CLOSE_FACE / side)
    view = jax.image.scale_and_translate(
        lax.dynamic_slice(picture, corner, tuple(reach)),
        (CLOSE_SIDE, CLOSE_SIDE),
        (0, 1),
        zoom,
        CLOSE_SIDE / 2 - (centre[::-1] - corner + 0.5) * zoom,
        "linear",
    )
    maps = _edges(network.stem, jnp.stack([view, view[:, ::-1]][: 1 + twice]))
    first, residual, last = network.layers
    maps = jax.nn.relu(first(maps, 2))
    maps = jax.nn.relu(last(jax.nn.relu(maps + residual(maps)), 2))
    values = network.head(jax.nn.relu(network.gather(maps.reshape(len(maps), 1, 1, -1))))[:, 0, 0]
    values = (values[0] + values[1] * jnp.array([1, -1, 1, 1, 1])) / 2 if twice else values[0]
    size = side * jnp.exp(0.5 * jnp.tanh(values[3:]))
    return values[0], jnp.concatenate([centre + 0.25 * side * values[1:3] - size / 2, size])


def cell_centres(height: int, width: int) -> Float[np.ndarray, "h w 2"]:
    """The pixel at the middle of each cell of a picture."""
    return (
        np.stack(np.meshgrid(np.arange(0, width, STRIDE), np.arange(0, height, STRIDE)), -1)
        + (STRIDE - 1) / 2
    )


def _mosaic(
    grey: Float[Array, "H W"],
) -> tuple[Float[Array, "h w"], Float[np.ndarray, "C 4"], Float[np.ndarray, "C"]]:
    """The picture with its halvings in a row below it; and the shift and step from each cell to the picture."""
    levels = [grey]
    while len(levels) < 2 or min(levels[-1].shape) > 0.7 * LARGEST_FACE:
        levels.append(fenced(lambda: halve(levels[-1])))
    gapped = [[-(-side // STRIDE) * STRIDE + STRIDE for side in level.shape] for level in levels]
    corners = [(0, 0)] + [
        (gapped[0][0], sum(w for _, w in gapped[1:n])) for n in range(1, len(levels))
    ]
    height = -(-(gapped[0][0] + levels[1].shape[0]) // 16) * 16
    width = (
        -(
            -max(left + level.shape[1] for (_, left), level in zip(corners, levels, strict=True))
            // 16
        )
        * 16
    )
    mosaic, steps = (
        jnp.zeros((height, width), grey.dtype),
        np.zeros((height // STRIDE, width // STRIDE)),
    )
    shifts = np.zeros((*steps.shape, 4))
    for number, ((top, left), level) in enumerate(zip(corners, levels, strict=True)):
        mosaic = lax.dynamic_update_slice(mosaic, level, (top, left))
        bottom, right = (
            -(-(start + side) // STRIDE)
            for start, side in zip((top, left), level.shape, strict=True)
        )
        cells = np.s_[top // STRIDE : bottom, left // STRIDE : right]
        steps[cells], shifts[*cells, :2] = (
            2**number,
            (0.5 - np.array([left, top])) * 2**number - 0.5,
        )
    return mosaic, shifts.reshape(-1, 4), steps.ravel()


def find_faces(
    detector: Detector,
    image: Real[ArrayLike, "H W *rgb"],
    max_faces: int = 16,
    threshold: float | Array = THRESHOLD,
) -> Detections:
    """Boxes of the faces of 20 px and more in one image, in `max_faces` slots. Pure."""
    found = find_candidates(detector, image, max_faces, threshold)
    kept = found.valid & ~outdone(found.box, found.confidence)
    confidence, order = lax.top_k(found.confidence * kept, max_faces)
    return Detections(found.box[order] * kept[order, None], confidence, kept[order])


def find_candidates(
    detector: Detector, image: Real[ArrayLike, "H W *rgb"], max_faces: int, threshold: float | Array
) -> Detections:
    """`find_faces`, but a small box may lie in a large one, for the cascade to choose between."""
    # Choosing boxes has no useful gradient, and the loop below no reverse mode.
    detector, grey = lax.stop_gradient((detector, to_grey(jnp.asarray(image)).astype(float)))
    mosaic, shifts, steps = _mosaic(grey)
    cells = score_cells(detector.scan, mosaic[None]).reshape(-1, 5)
    # A face lights up about eight cells, over two levels.
    count = min(64 + 8 * max_faces, len(cells))
    log_odds, chosen = lax.top_k(jnp.where(steps > 0, cells[:, 0], -jnp.inf), count)
    centres, step, shift = (
        jnp.asarray(table, float)[chosen]
        for table in (cell_centres(*mosaic.shape).reshape(-1, 2), steps[:, None], shifts)
    )
    in_mosaic = cell_boxes(cells[chosen], centres)
    proposed = in_mosaic * step + shift

    def take_best(carry: Any) -> Any:
        turn, left, boxes, confidence = carry
        best, slot = jnp.argmax(left), jnp.argmin(confidence)
        evidence, box = look_closely(detector.close_look, mosaic, in_mosaic[best], twice=True)
        box = box * step[best] + shift[best]
        sure = jax.nn.sigmoid(left[best] + evidence)
        rivals = jnp.where(_rules_out(boxes, confidence, box), confidence, confidence[slot])
        keep = sure > jnp.maximum(threshold, rivals.max())
        beaten = _rules_out(box, sure, boxes) & (confidence < sure)
        confidence = jnp.where(keep, (confidence * ~beaten).at[slot].set(sure), confidence)
        boxes = jnp.where(keep, boxes.at[slot].set(box), boxes)
        # A false face rules out only its like, since a true one may lie inside it.
        done = (iou(proposed[best], proposed) > SAME_PLACE) | (
            (sure > LIKELY) & _rules_out(box, sure, proposed)
        )
        return turn + 1, jnp.where(done, -jnp.inf, left), boxes, confidence

    least = math.log(PROPOSAL / (1 - PROPOSAL))
    _, _, boxes, confidence = lax.while_loop(
        lambda carry: (carry[0] < 16 + 3 * max_faces) & (carry[1].max() > least),
        take_best,
        (
            0,
            log_odds,
            jnp.zeros((max_faces, 4)),
            jnp.zeros(max_faces),
        ),
    )
    confidence, order = lax.top_k(confidence, max_faces)
    return Detections(boxes[order] * (confidence[:, None] > 0), confidence, confidence > 0)


def _rules_out(
    face: Float[Array, "*K 4"], confidence: Float[Array, "*K"], other: Float[Array, "*K 4"]
) -> Bool[Array, "*K"]:
    """Whether a face leaves no room for the other box."""
    area, other_area = face[..., 2] * face[..., 3], other[..., 2] * other[..., 3]
    too_small = (other_area < MERE_PART * area) & (confidence < CERTAIN)
    return _same_place(face, other) & (area > MERE_PART * other_area) & ~too_small


def _same_place(first: Float[Any, "*K 4"], second: Float[Any, "*K 4"]) -> Bool[Any, "*K"]:
    smaller = (first[..., 2] * first[..., 3]).clip(max=second[..., 2] * second[..., 3])
    return overlap(first, second) > SAME_FACE * smaller


def outdone(boxes: Float[Any, "K 4"], strength: Float[Any, "K"]) -> Bool[Any, "K"]:
    """Whether a stronger box, or an equal and earlier one, is in its place. For NumPy and JAX alike."""
    earlier = np.tri(len(boxes), k=-1, dtype=bool)
    stronger = (strength > strength[:, None]) | ((strength == strength[:, None]) & earlier)
    return (stronger & _same_place(boxes[:, None], boxes[None])).any(1)
