"""The face detector: one small convolutional network over an image pyramid, with fixed-shape output."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from jfacecascade.geometry.crops import halve, to_grey
from jfacecascade.geometry.frames import overlap
from jfacecascade.geometry.fusion import fenced
from jfacecascade.pytree import Struct

STRIDE = 8  # pixels per output cell
SMALLEST_FACE, LARGEST_FACE = 18, 52  # the box sides that the network answers to, at each level
TYPICAL_FACE = 30.0
THRESHOLD = 0.7  # the confidence that a detection needs by itself
SAME_FACE = 0.45  # boxes that share more than this part of the smaller one are merged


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


class Detector(Struct):
    stem: Layer
    fine: Layer
    coarse: tuple[Layer, ...]
    spread: Layer  # from each coarse cell to its four fine ones
    merge: Layer
    head: Layer


class Detections(Struct):
    """K slots, best first."""

    box: Float[Array, "K 4"]
    confidence: Float[Array, "K"]
    valid: Bool[Array, "K"]


def init_detector(rng: np.random.Generator) -> Detector:
    def layer(side: int, inputs: int, outputs: int, gain: float = 1.4) -> Layer:
        kernel = rng.normal(0, gain / np.sqrt(side * side * inputs), (side, side, inputs, outputs))
        return Layer(jnp.asarray(kernel, jnp.float32), jnp.zeros(outputs, jnp.float32))

    head = layer(1, 32, 5, 0.1).replace(bias=jnp.array([-4.0, 0, 0, 0, 0]))
    coarse = layer(3, 32, 64), layer(3, 64, 64, 0.7)
    return Detector(
        layer(2, 16, 24), layer(3, 24, 32), coarse, layer(1, 64, 128, 1.0), layer(1, 32, 32), head
    )


def score_cells(detector: Detector, pictures: Float[Array, "N H W"]) -> Float[Array, "N H/8 W/8 5"]:
    """Per cell: the log odds of a face, its offset in cells, and its log size. Sides are multiples of 16."""
    count, height, width = pictures.shape
    # Folding 4 × 4 pixels into channels makes the first convolution ten times faster.
    folded = (
        pictures.reshape(count, height // 4, 4, width // 4, 4)
        .swapaxes(2, 3)
        .reshape(count, height // 4, -1, 16)
    )
    kernel = detector.stem.kernel - detector.stem.kernel.mean((0, 1, 2))
    edges = Layer(kernel, jnp.zeros(()))(folded)
    # With its zero-mean kernel, this makes the network blind to brightness and contrast.
    edges = edges * lax.rsqrt(jnp.mean(edges**2, -1, keepdims=True) + 150.0)
    fine = jax.nn.relu(detector.fine(jax.nn.relu(edges + detector.stem.bias), 2))
    coarse = jax.nn.relu(detector.coarse[0](fine, 2))
    for layer in detector.coarse[1:]:
        coarse = jax.nn.relu(coarse + layer(coarse))
    spread = (
        detector.spread(coarse)
        .reshape(count, height // 16, width // 16, 2, -1)
        .swapaxes(2, 3)
        .reshape(fine.shape)
    )
    return detector.head(jax.nn.relu(detector.merge(jax.nn.relu(fine + spread))))


def cell_centres(height: int, width: int) -> Float[np.ndarray, "h w 2"]:
    """The pixel at the middle of each cell of a picture."""
    return (
        np.stack(np.meshgrid(np.arange(0, width, STRIDE), np.arange(0, height, STRIDE)), -1)
        + (STRIDE - 1) / 2
    )


def _mosaic(
    grey: Float[Array, "H W"],
) -> tuple[Float[Array, "h w"], Float[np.ndarray, "C 2"], Float[np.ndarray, "C"]]:
    """The picture with its halvings in a row below it; and each cell's centre and step in the picture."""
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
    mosaic, centres = jnp.zeros((height, width), grey.dtype), cell_centres(height, width)
    steps = np.zeros(centres.shape[:2])
    for number, ((top, left), level) in enumerate(zip(corners, levels, strict=True)):
        mosaic = lax.dynamic_update_slice(mosaic, level, (top, left))
        bottom, right = (
            -(-(start + side) // STRIDE)
            for start, side in zip((top, left), level.shape, strict=True)
        )
        cells = np.s_[top // STRIDE : bottom, left // STRIDE : right]
        steps[cells], centres[cells] = (
            2**number,
            (centres[cells] - (left, top) + 0.5) * 2**number - 0.5,
        )
    return mosaic, centres.reshape(-1, 2), steps.ravel()


def find_faces(
    detector: Detector,
    image: Real[ArrayLike, "H W *rgb"],
    max_faces: int = 16,
    threshold: float | Array = THRESHOLD,
) -> Detections:
    """Boxes of the faces of 20 px and more in one image, in `max_faces` slots. Pure."""
    mosaic, centres, steps = _mosaic(to_grey(jnp.asarray(image)).astype(float))
    # Choosing boxes has no useful gradient, and the loop below no reverse mode.
    cells = lax.stop_gradient(score_cells(detector, mosaic[None])).reshape(-1, 5)
    confidence = jax.nn.sigmoid(cells[:, 0]) * (steps > 0)
    sizes = TYPICAL_FACE * jnp.exp(jnp.clip(cells[:, 3:], -2, 2)) * steps[:, None]
    boxes = jnp.concatenate(
        [centres + cells[:, 1:3] * STRIDE * steps[:, None] - sizes / 2, sizes], 1
    )
    # A face lights up about eight cells, over two levels.
    confidence, chosen = lax.top_k(confidence, min(8 * max_faces, len(confidence)))
    boxes = boxes[chosen]
    areas = boxes[:, 2] * boxes[:, 3]

    def take_best(carry: Any) -> Any:
        count, left, kept_boxes, kept = carry
        best = jnp.argmax(left)
        shared = overlap(boxes[best], boxes)
        votes = left**2 * (shared > 0.5 * (areas + areas[best] - shared))
        kept_boxes = kept_boxes.at[count].set(jnp.sum(votes[:, None] * boxes, 0) / votes.sum())
        others = left * (shared < SAME_FACE * jnp.minimum(areas, areas[best]))
        return count + 1, others, kept_boxes, kept.at[count].set(left[best])

    _, _, kept_boxes, kept = lax.while_loop(
        lambda carry: (carry[0] < max_faces) & (carry[1].max() > threshold),
        take_best,
        (jnp.int32(0), confidence, jnp.zeros((max_faces, 4)), jnp.zeros(max_faces)),
    )
    return Detections(kept_boxes, kept, kept > 0)
