"""Telling people apart by histograms of gradients, which follow the landmarks.

This is no face recognition: it holds within one scene's light, and compares like poses with like.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jfacecascade._xla import kernel, matmul
from jfacecascade.descriptors.features import FACE_UNIT_MM, State, upright_frame
from jfacecascade.geometry.rotations import unit
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.head.weak_perspective import Y_UP
from jfacecascade.image.crops import Crop
from jfacecascade.image.pixels import halve, to_grey
from jfacecascade.image.sampling import sample_patches, sample_view
from jfacecascade.pytree import Struct
from jfacecascade.tracker.settings import TrackerSettings

CELLS, CELL_PIXELS, ORIENTATIONS = 12, 4, 8
LENGTH = CELLS**2 * ORIENTATIONS
RESOLUTION, VIEW_SIDE = 40.0, 56  # pixels per face side, and with room for the cells to move
POINT_REACH = 0.15  # in face sides: cells this near to a landmark move with it
FAINT = 2.0  # a gradient of fewer grey levels is mostly noise
# The directions around which views are averaged: the front, and 25° to each side, up and down.
DIRECTIONS = np.array(
    [[0, 0, 1], [0.42, 0, 0.91], [-0.42, 0, 0.91], [0, 0.42, 0.91], [0, -0.42, 0.91]], np.float32
)
VIEWS = 1 + len(DIRECTIONS)


class Appearance(Struct):
    """How a face looks in one frame."""

    histograms: Float[Array, "L"]  # of length 1
    direction: Float[Array, "3"]  # toward the camera, in the head's own frame
    hidden: Float[Array, ""]  # the share of its points


class Gallery(Struct):
    """How a face has looked: in the last frame, then on average from each of `DIRECTIONS`."""

    histograms: Float[Array, "V L"]  # of length 1
    steadiness: Float[Array, "V"]  # the mean cosine between those and what they average
    directions: Float[Array, "V 3"]
    seconds: Float[Array, "V"]  # how much each has averaged; 0 for none


def appearance_of(shape_model: ShapeModel, crop: Crop, state: State) -> Appearance:
    frame = upright_frame(state)
    view = to_grey(halve(sample_view(crop, frame, 2 * VIEW_SIDE, 2 * RESOLUTION)))
    centres = _cell_centres(shape_model, frame.from_pixels(state.landmarks))
    histograms = _histograms(sample_patches(view, centres * RESOLUTION, CELL_PIXELS + 2))
    return Appearance(unit(histograms.ravel()), state.fit.rotation[2], 1 - state.visibility.mean())


@kernel
def _cell_centres(shape_model: ShapeModel, points: Float[Array, "D 2"]) -> Float[Array, "C 2"]:
    """A grid on the mean face, drawn along by the points, which undoes some pose and expression."""
    usual = shape_model.mean[:, :2] * jnp.array(Y_UP) / FACE_UNIT_MM
    usual -= (usual.min(0) + usual.max(0)) / 2
    ticks = (np.arange(CELLS) - (CELLS - 1) / 2) * CELL_PIXELS / RESOLUTION
    x, y = (along.reshape(-1, 1) for along in np.meshgrid(ticks, ticks))
    pull = ((x - usual[:, 0]) ** 2 + (y - usual[:, 1]) ** 2 + POINT_REACH**2) ** -2
    moves = jnp.column_stack([points - usual, jnp.ones(len(points))])
    sums = matmul(pull, moves)
    return jnp.hstack([x, y]) + sums[:, :2] / sums[:, 2:]


@kernel
def _histograms(patches: Float[Array, "C S S"]) -> Float[Array, "O C"]:
    pixels = kernel(jnp.moveaxis)(patches, 0, -1)
    across, down = pixels[1:-1, 2:] - pixels[1:-1, :-2], pixels[2:, 1:-1] - pixels[:-2, 1:-1]
    strength = jnp.sqrt(across**2 + down**2 + 1e-6)
    # Each gradient votes by the cube of its cosine to an orientation, and strong ones alike.
    weight = kernel(lambda: 1 / (strength**2 * (strength + FAINT)))()
    angles = np.linspace(0, 2 * np.pi, ORIENTATIONS, endpoint=False)[:, None]
    votes = sum(
        weight[at] * jnp.maximum(across[at] * np.cos(angles) + down[at] * np.sin(angles), 0) ** 3
        for at in np.ndindex(CELL_PIXELS, CELL_PIXELS)
    )
    roots = kernel(jnp.sqrt)(votes)
    return roots - roots.mean(0)


def remember(
    gallery: Gallery, seen: Appearance, weight: Float[Array, ""], settings: TrackerSettings
) -> Gallery:
    """The gallery with one more frame, which counts for `weight` seconds."""
    nearest = jnp.arange(VIEWS) == 1 + jnp.argmax(jnp.sum(DIRECTIONS * seen.direction, 1))
    seconds = (gallery.seconds + weight * nearest).at[0].set(weight)
    span = jnp.clip(seconds, 1e-9, settings.view_seconds)
    share = jnp.minimum(nearest * weight / span, 1).at[0].set(1)[:, None]
    mean = (1 - share) * gallery.steadiness[:, None] * gallery.histograms + share * seen.histograms
    steadiness = jnp.sqrt(jnp.sum(mean**2, 1) + 1e-12)
    directions = unit((1 - share) * gallery.directions + share * seen.direction)
    return Gallery(mean / steadiness[:, None], steadiness, directions, seconds)


class Comparison(Struct):
    likeness: Float[Array, "K"]  # the cosine to the most alike view
    possible: Bool[Array, "K"]  # it may be that person, if the place says so too
    recognised: Bool[Array, "K"]  # it is that person, wherever it is


def _cosines(
    views: Float[Array, "K V L"], seen: Float[Array, "L"]
) -> tuple[Float[Array, "K V"], Float[Array, "K V"]]:
    """Of the whole faces, and of whichever of their left and right halves is more alike."""
    left = np.arange(LENGTH) % CELLS < CELLS // 2
    halves = np.stack([left, ~left], 1).astype(np.float32)
    products = matmul(views, halves * seen[:, None])
    squares = matmul(views**2, halves) * jnp.sum(halves.T * seen**2, 1)
    return products.sum(-1), (products / jnp.sqrt(squares + 1e-12)).max(-1)


def compare(
    galleries: Gallery, unseen: Float[Array, "K"], seen: Appearance, settings: TrackerSettings
) -> Comparison:
    """One face against the galleries of K people, who were last seen `unseen` seconds ago.

    A face that has held still must match closely, and one that has talked and turned less so.
    """
    likeness, by_half = (
        jnp.where(galleries.seconds > 0, cosine, -jnp.inf)
        for cosine in _cosines(galleries.histograms, seen.histograms)
    )
    turn = jnp.degrees(jnp.linalg.norm(galleries.directions - seen.direction, axis=-1))
    bar = galleries.steadiness - settings.tolerance - settings.turn_tolerance * turn
    hidden = settings.hidden_tolerance * seen.hidden
    just_seen = settings.moment_tolerance * jnp.exp(-unseen / settings.moment_seconds)[:, None]
    full = jnp.maximum(bar, settings.least_likeness)
    # Not every cover is taken for one, but the half of a face that it leaves matches well.
    possible = (likeness > full - hidden - just_seen) | (by_half > full)
    return Comparison(
        likeness.max(1),
        possible.any(1),
        (likeness > jnp.maximum(bar - hidden, settings.least_likeness)).any(1),
    )
