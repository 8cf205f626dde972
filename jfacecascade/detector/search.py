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
RIGHT_WAY_UP = 0.98  # and from this one on, those in other turns too
SAME_PLACE = 0.4  # proposals in one turn with a greater IoU get one close look


class Detections(Struct):
    """K slots, best first."""

    box: Float[Array, "K 4"]
    confidence: Float[Array, "K"]
    valid: Bool[Array, "K"]
    roll: Float[Array, "K"]  # in degrees, clockwise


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
    mosaic = jnp.zeros((height, width), grey.dtype)
    steps = np.zeros((height // STRIDE, width // STRIDE))
    shifts = np.zeros((*steps.shape, 4))
    for number, ((top, left), level) in enumerate(zip(corners, levels, strict=True)):
        mosaic = lax.dynamic_update_slice(mosaic, level, (top, left))
        bottom, right = (
            -(-(start + side) // STRIDE)
            for start, side in zip((top, left), level.shape, strict=True)
        )
        cells = np.s_[top // STRIDE : bottom, left // STRIDE : right]
        steps[cells] = 2**number
        shifts[*cells, :2] = (0.5 - np.array([left, top])) * 2**number - 0.5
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
    kept = kept[order]
    return Detections(found.box[order] * kept[:, None], confidence, kept, found.roll[order] * kept)


def find_candidates(
    detector: Detector, image: Real[ArrayLike, "H W *rgb"], max_faces: int, threshold: float | Array
) -> Detections:
    """`find_faces`, but a small box may lie in a large one, for the cascade to choose between."""
    # Choosing boxes has no useful gradient, and the loop below no reverse mode.
    detector, grey = lax.stop_gradient(
        (detector, to_grey(to_levels(jnp.asarray(image))).astype(float))
    )
    mosaic, shifts, steps = _mosaic(grey)
    by_turn, places = (own[0] for own in score_cells(detector.scan, mosaic[None]))
    # A face lights up about eight cells, over two levels.
    count = min(64 + 8 * max_faces, len(places))
    _, chosen = lax.top_k(jnp.where(steps > 0, by_turn.max(1), -jnp.inf), count)
    centres, step, shift = (
        jnp.asarray(table, float)[chosen]
        for table in (cell_centres(*mosaic.shape), steps[:, None], shifts)
    )
    log_odds = jnp.where(step > 0, by_turn[chosen], -jnp.inf).T
    in_mosaic = cell_boxes(places[chosen], centres)
    proposed = in_mosaic * step + shift

    def take_best(carry: Any) -> Any:
        looks, left, boxes, confidence, rolls = carry
        (quarters, best), slot = jnp.divmod(jnp.argmax(left), count), jnp.argmin(confidence)
        evidence, box, roll = look_closely(
            detector.close_look, mosaic, in_mosaic[best], quarters, twice=True
        )
        box = box * step[best] + shift[best]
        sure = jax.nn.sigmoid(left[quarters, best] + evidence)
        rivals = jnp.where(rules_out(boxes, confidence, box), confidence, confidence[slot])
        keep = sure > jnp.maximum(threshold, rivals.max())
        beaten = rules_out(box, sure, boxes) & (confidence < sure)
        confidence = jnp.where(keep, (confidence * ~beaten).at[slot].set(sure), confidence)
        boxes = jnp.where(keep, boxes.at[slot].set(box), boxes)
        rolls = jnp.where(keep, rolls.at[slot].set(roll), rolls)
        same_turn = jnp.arange(len(left))[:, None] == quarters
        # A false face rules out only its like, since a true one may lie inside it.
        done = (same_turn & (iou(proposed[best], proposed) > SAME_PLACE)) | (
            (sure > jnp.where(same_turn, LIKELY, RIGHT_WAY_UP)) & rules_out(box, sure, proposed)
        )
        return looks + 1, jnp.where(done, -jnp.inf, left), boxes, confidence, rolls

    least = math.log(PROPOSAL / (1 - PROPOSAL))
    _, _, boxes, confidence, rolls = lax.while_loop(
        lambda carry: (carry[0] < 16 + 3 * max_faces) & (carry[1].max() > least),
        take_best,
        (0, log_odds, jnp.zeros((max_faces, 4)), jnp.zeros(max_faces), jnp.zeros(max_faces)),
    )
    confidence, order = lax.top_k(confidence, max_faces)
    valid = confidence > 0
    return Detections(boxes[order] * valid[:, None], confidence, valid, rolls[order] * valid)
