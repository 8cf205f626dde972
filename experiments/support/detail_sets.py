"""Samples for the eye and face networks: varied copies of faces, and the cascade's answer for each."""

import dataclasses
import json

import cv2
import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.geometry.layouts import EYES
from jfacecascade.head.details import eye_middles, millimetre_frame, offsets_from_mean
from jfacecascade.head.expressions import OF_THE_FACE
from jfacecascade.head.eyes import ARM_MM
from jfacecascade.head.weak_perspective import Y_UP
from jfacecascade.training.augment import augment_face, relight
from jfacecascade.training.batches import Sampler
from jfacecascade.training.details import EyeSamples, FaceSamples

from support import sets

WINDOW = 64
SYNTHESEYES_SCALE = 2.45  # pixels per millimetre, for eyes and irises of the usual size together
SIDES_SWAPPED = {"_L": "_R", "_R": "_L", "Left": "Right", "Right": "Left"}
MIRRORED = [
    OF_THE_FACE.index(
        next((name.replace(a, b) for a, b in SIDES_SWAPPED.items() if name.endswith(a)), name)
    )
    for name in OF_THE_FACE
]


@dataclasses.dataclass(frozen=True)
class Truth:
    """A row for each face of a source, in its image's pixels and axes. NaN is not known."""

    iris: np.ndarray  # (N, 2, 2)
    radius: np.ndarray  # (N, 2)
    gaze: np.ndarray  # (N, 3)
    lids: np.ndarray  # (N, 2, 3)
    expression: np.ndarray  # (N, 39)
    weights: np.ndarray


def truth_of(count, **known):
    shapes = {
        "iris": (2, 2),
        "radius": (2,),
        "gaze": (3,),
        "lids": (2, 3),
        "expression": (39,),
        "weights": (39,),
    }
    return Truth(
        **{
            name: np.full((count, *shape), known.get(name, np.nan), np.float32)
            for name, shape in shapes.items()
        }
    )


def _carried(truth, face, sample):
    """One face's truth as it is in a sample."""
    linear = sample.matrix[:2, :2]
    zoom, mirrored = np.sqrt(abs(np.linalg.det(linear))), np.linalg.det(linear) < 0
    eyes, names = np.s_[:: -1 if mirrored else 1], MIRRORED if mirrored else np.s_[:]
    gaze = truth.gaze[face]
    return (
        truth.iris[face, eyes] @ linear.T + sample.matrix[:2, 2],
        truth.radius[face, eyes] * zoom,
        np.append(linear @ (gaze[:2] * Y_UP) * Y_UP / zoom, gaze[2]),
        truth.lids[face, eyes],
        truth.expression[face, names],
        truth.weights[face, names],
    )


@jax.jit
def _geometry(shape_model, faces, landmarks):
    def one(face, landmarks):
        fit = jfc.Fit(face.rotation, face.scale, face.offset, face.identity, face.landmarks_3d)
        return (
            *millimetre_frame(fit),
            offsets_from_mean(shape_model, fit, landmarks),
            eye_middles(landmarks),
        )

    return jax.vmap(one)(faces, landmarks)


def _block(model, sampler, truth, rows, rng, for_faces):
    source, portraits = sampler.sources[0], {row: sampler.portrait(0, row) for row in set(rows)}
    samples = [augment_face(rng, sampler.settings, portraits[row]) for row in rows]
    pixels, covered, points = (
        np.array([getattr(own, name) for own in samples])
        for name in ("pixels", "covered", "points")
    )
    own = Truth(
        *map(np.float32, zip(*map(_carried, [truth] * len(rows), rows, samples), strict=True))
    )
    faces = jfc.predict(model, pixels, [sample.box for sample in samples])
    misses = np.nan_to_num(points - faces.landmarks)
    # Some way toward the labels, since other cascades err otherwise, and less.
    landmarks = np.float32(faces.landmarks + misses * rng.uniform(-0.1, 0.8, (len(rows), 1, 1)))
    frame, nose, offsets, middles = jax.device_get(_geometry(model.shape_model, faces, landmarks))
    found = np.linalg.norm(misses[:, 17:], axis=-1).mean(1) < 6 * faces.scale
    seen = (
        np.array(
            [
                source.occlusion(row)[0][sample.order]
                for row, sample in zip(rows, samples, strict=True)
            ]
        )
        * ~covered
    )

    # Of a hidden eye nothing may be made up: it is open, and looks where the nose points.
    shown = seen[:, np.array(EYES)].mean(2)
    hidden, shut = shown < 0.25, own.lids[..., 0] > 0.7
    lid_middles = np.where(np.isnan(points), landmarks, points)[:, np.array(EYES)].mean(2)
    iris = np.where((hidden | shut)[..., None], lid_middles, own.iris)
    roll = (frame.axis @ [1, 1j]) / faces.scale
    upright = (own.gaze[:, :2] @ [1, 1j]) * roll
    gaze = np.column_stack([upright.real, upright.imag, own.gaze[:, 2]])[:, None]
    gaze = np.where(hidden[..., None], nose[:, None], np.where(shut[..., None], np.nan, gaze))
    kept = found[:, None] & ((shown > 0.6) | (hidden & (rng.random(hidden.shape) < 0.4)))
    face, eye = np.nonzero(kept)
    corners = middles[kept].round() - WINDOW // 2
    eyes = EyeSamples(
        np.array(
            [
                cv2.getRectSubPix(
                    pixels[row], (WINDOW, WINDOW), (corner + (WINDOW - 1) / 2).tolist()
                )
                for row, corner in zip(face, corners, strict=True)
            ],
            np.uint8,
        ).reshape(-1, WINDOW, WINDOW),
        jfc.Frame(middles[kept] - corners, frame.axis[face]),
        eye == 1,
        nose[face],
        np.float32(iris[kept] - corners),
        np.where(hidden | shut, np.nan, own.radius)[kept],
        np.float32(gaze[kept]),
        np.where(hidden[..., None], 0, own.lids)[kept],
    )
    if not for_faces:
        return eyes, None
    arrays = landmarks, offsets, faces.visibility, nose, np.nan_to_num(own.expression), own.weights
    return eyes, jax.tree.map(lambda field: field[found], FaceSamples(pixels, frame, *arrays))


def varied(model, source, truth, copies, augmentation):
    """`EyeSamples`, and `FaceSamples` if the truth has expressions."""
    sampler, rows = Sampler([source], augmentation), np.arange(len(source.labels)).repeat(copies)
    for_faces = np.isfinite(truth.weights).any()
    blocks = [
        _block(
            model,
            sampler,
            truth,
            rows[first : first + 1024],
            np.random.default_rng(first),
            for_faces,
        )
        for first in range(0, len(rows), 1024)
    ]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *blocks)


def with_gaze_moved(eyes):
    """Each iris is dragged a little way, with the lids above and below it, and its labels follow."""
    rng, ticks = np.random.default_rng(0), np.arange(WINDOW)
    grid, rows = ticks + 1j * ticks[:, None], np.flatnonzero(eyes.gaze[:, 2] == 1)
    eyes = jax.tree.map(np.array, eyes)
    for row in rows[np.isfinite(eyes.iris[rows, 0])]:
        shift, axis = rng.uniform((-3.5, -1.8), (3.5, 1.8)), eyes.frame.axis[row] @ [1, 1j]
        moved = axis * (shift @ [1, 1j])
        from_iris = (grid - eyes.iris[row] @ [1, 1j] - moved) / axis
        reach = np.exp(-((from_iris.real / 9.5) ** 4) - (from_iris.imag / 8) ** 4)
        source = np.complex64(grid - reach * moved)
        eyes.pixels[row] = cv2.remap(
            eyes.pixels[row], source.real.copy(), source.imag.copy(), cv2.INTER_LINEAR
        )
        eyes.iris[row] += (moved.real, moved.imag)
        turn = shift * Y_UP / ARM_MM
        eyes.gaze[row] = (*turn, np.sqrt(1 - turn @ turn))
    return eyes


def syntheseyes(part, copies=1, scales=(0.55, 1.2), degraded_share=0.15):
    """Its left eyes at the sizes that a crop has. The head's direction and the corners are the labels'."""
    labels, rows = sets.labels(f"syntheseyes-{part}"), []
    notes, rng = json.loads(labels.source.read_bytes())["annotations"], np.random.default_rng(0)
    for path, points, note in zip(labels.paths, labels.points, notes, strict=True):
        grey = jfc.read_image(path, grey=True)
        nose = np.multiply(note["head"][2], (1, -1, 1))
        gaze = np.multiply(note["look"], (1, -1, -1))
        for scale in rng.uniform(*scales, copies):
            small = cv2.resize(
                grey,
                None,
                fx=(zoom := scale / SYNTHESEYES_SCALE),
                fy=zoom,
                interpolation=cv2.INTER_AREA,
            )
            left, top = (WINDOW - np.array(small.shape[::-1])) // 2
            window = cv2.copyMakeBorder(small, top, WINDOW, left, WINDOW, cv2.BORDER_REPLICATE)[
                :WINDOW, :WINDOW
            ]
            window = (
                relight(rng, window, 160 * scale, degraded_share) if part == "train" else window
            )
            placed = (points + 0.5) * zoom - 0.5 + (left, top)
            frame = jfc.Frame(placed[[0, 6]].mean(0), np.array([scale, 0]))
            iris = placed[12:20].mean(0)
            radius = np.linalg.norm(placed[12:20] - iris, axis=1).max()
            rows.append(
                EyeSamples(
                    window, frame, True, nose, iris, radius, gaze, np.array([0, np.nan, np.nan])
                )
            )
    stacked = jax.tree.map(lambda *fields: np.stack(fields), *rows)
    return jax.tree.map(lambda field: np.float32(field) if field.dtype == float else field, stacked)


def muct():
    """The training faces, and those of every fifth person, who are held out."""
    faces = sets.labels("muct-train")
    held = np.array([int(path.name[1:4]) % 5 == 4 for path in faces.paths])
    return faces[~held], faces[held]
