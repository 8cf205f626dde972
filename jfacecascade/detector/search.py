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

from jfacecascade.detector.network import (
    LARGEST_FACE,
    STRIDE,
    Detector,
    cell_boxes,
    cell_centres,
    look_closely,
    score_cells,
)
from jfacecascade.detector.suppression import THRESHOLD, outdone, rules_out
from jfacecascade.geometry.boxes import iou
from jfacecascade.image.pixels import halve, to_grey, to_levels
from jfacecascade.pytree import Struct

PROPOSAL = 0.2  # the scan's confidence from which a place gets a close look
LIKELY = 0.7  # from this confidence on, a face rules out the proposals that it covers
SAME_PLACE = 0.4  # proposals with a greater IoU get one close look


class Detections(Struct):
    """K slots, best first."""

    box: Float[Array, "K 4"]
    confidence: Float[Array, "K"]
    valid: Bool[Array, "K"]


def _mosaic(
    grey: Float[Array, "H W"],
) -> tuple[Float[Array, "h w"], Float[np.ndarray, "C 4"], Float[np.ndarray, "C"]]:
    """The picture with its halvings in a row below it; and the shift and step from each cell to the picture."""
    levels = [grey]
    while len(levels) < 2 or min(levels[-1].shape) > 0.7 * LARGEST_FACE:
        levels.append(halve(levels[-1]))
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
    detector, grey = lax.stop_gradient(
        (detector, to_grey(to_levels(jnp.asarray(image))).astype(float))
    )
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
        rivals = jnp.where(rules_out(boxes, confidence, box), confidence, confidence[slot])
        keep = sure > jnp.maximum(threshold, rivals.max())
        beaten = rules_out(box, sure, boxes) & (confidence < sure)
        confidence = jnp.where(keep, (confidence * ~beaten).at[slot].set(sure), confidence)
        boxes = jnp.where(keep, boxes.at[slot].set(box), boxes)
        # A false face rules out only its like, since a true one may lie inside it.
        done = (iou(proposed[best], proposed) > SAME_PLACE) | (
            (sure > LIKELY) & rules_out(box, sure, proposed)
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
