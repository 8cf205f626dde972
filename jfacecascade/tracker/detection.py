"""Searching a frame for faces that no track follows."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Real

from jfacecascade.detector.canvas import Canvas, on_canvas, unzoomed, zoomed
from jfacecascade.detector.network import Detector
from jfacecascade.detector.search import find_candidates
from jfacecascade.detector.suppression import CANDIDATE, THRESHOLD, rules_out
from jfacecascade.geometry.frames import Frame, box_of, frame_from_box
from jfacecascade.tracker.prediction import Start
from jfacecascade.tracker.state import MOST_FACES

# Short side, long side and the most faces to report. A photo's canvases would be three times
# slower on the usual sizes of video, which fill these at half size.
CANVASES = ((240, 320, 64), (368, 640, 128), (544, 960, 256), (768, 1024, 256))
SMALL_FRAME = 400  # up to this long side a frame is searched at full size
CORE = 0.65  # the share of a face's side that no other face overlaps much, even when they cross
LEAST_STARTS = 4  # so that with one slot a false detection cannot keep a face waiting


def fitted(grey: Real[Any, "H W"]) -> tuple[Real[Any, "h w"], Canvas]:
    """The frame on its canvas, halved so that faces of 40 px are kept, or of 1/50 of a very large frame."""
    height, width = grey.shape
    zoom = 1.0 if max(height, width) <= SMALL_FRAME else 0.5
    while True:
        for short, long, max_faces in CANVASES:
            if zoom * min(height, width) <= short and zoom * max(height, width) <= long:
                shape = (short, long) if width >= height else (long, short)
                return on_canvas(zoomed(grey, zoom), shape), Canvas(shape, zoom, max_faces)
        zoom /= 2


def search(
    detector: Detector, picture: Real[Array, "h w"], zoom: Any, max_faces: int
) -> Float[Array, "256 6"]:
    """Boxes in the frame with their confidence and roll. The rows that are left over are 0."""
    found = find_candidates(detector, picture, max_faces, CANDIDATE)
    rows = jnp.column_stack([unzoomed(found.box, zoom), found.confidence, found.roll])
    return jnp.pad(rows, [(0, MOST_FACES - len(rows)), (0, 0)])


def sizes(frames: Frame) -> Float[Array, "K"]:
    return jnp.sqrt(jnp.sum(frames.axis**2, -1) + 1e-6)


def cores(frames: Frame) -> Float[Array, "K 4"]:
    return jax.vmap(box_of)(frames.replace(axis=CORE * frames.axis))


def start_count(slot_count: int) -> int:
    return min(max(slot_count, LEAST_STARTS), MOST_FACES)


def new_starts(
    expected: Start, found: Float[Array, "256 6"], max_faces: Int[Array, ""]
) -> tuple[Start, Int[Array, ""]]:
    """The largest detections that are on no followed face, and how many sure ones have no chance."""
    frames, confidence = jax.vmap(frame_from_box)(found[:, :4], found[:, 5]), found[:, 4]
    known = rules_out(cores(expected.frame)[:, None], jnp.ones(()), cores(frames))
    new = (confidence > 0) & ~jnp.any(known & expected.followed[:, None], 0)
    size, sure = sizes(frames), confidence > THRESHOLD
    smallest = jnp.min(jnp.where(expected.followed, sizes(expected.frame), jnp.inf))
    hopeful = new & ((expected.followed.sum() < max_faces) | (size > smallest))
    rank, order = lax.top_k(
        hopeful * size * jnp.where(sure, 1, 1e-3), start_count(len(expected.wanted))
    )
    frames = Frame(frames.origin[order], frames.axis[order])
    starts = Start(rank > 0, frames, confidence[order], jnp.zeros(len(order), bool))
    untried = (new & ~jnp.any(known & expected.wanted[:, None], 0)).at[order].min(~starts.wanted)
    return starts, jnp.sum(untried & sure, dtype=jnp.int32)
