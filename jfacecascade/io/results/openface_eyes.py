"""OpenFace's columns for gaze, eye landmarks and action units."""

import numpy as np
from jaxtyping import Float

from jfacecascade.faces import Faces
from jfacecascade.geometry.layouts import EYES
from jfacecascade.head.expressions import ACTION_UNITS
from jfacecascade.head.eyes import gaze_vectors

EYE_COLUMNS = [f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"] + [
    "gaze_angle_x",
    "gaze_angle_y",
]
EYE_COLUMNS += [f"eye_lmk_{axis}_{point}" for axis in "xyXYZ" for point in range(56)]
GRADED = np.array([name != "AU28" for name in ACTION_UNITS])  # it gives that one no intensity
UNIT_COLUMNS = [f"{name}_r" for name in np.array(list(ACTION_UNITS))[GRADED]]
UNIT_COLUMNS += [f"{name}_c" for name in ACTION_UNITS]
MOST_INTENSITY, PRESENT_FROM, PUPIL_SHARE = 5, 0.3, 0.4
_TURNS = np.arange(8) * np.pi / 4
# The iris runs clockwise from its left, and the pupil the other way from its lower left.
_IRIS = -np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
_PUPIL = PUPIL_SHARE * _IRIS[::-1]
# Its lids have a point between each two of iBUG's, here on the parabola through their neighbours.
_LIDS = np.zeros((12, 6))
_LIDS[::2] = np.eye(6)
for _first in (0, 3):
    _arc = np.arange(_first, _first + 4) % 6
    _LIDS[2 * _first + np.array([1, 3, 5])[:, None], _arc] = (
        np.array([[6, 12, -2, 0], [-1, 9, 9, -1], [0, -2, 12, 6]]) / 16
    )


def eye_values(
    face: Faces, in_camera: Float[np.ndarray, "68 3"], camera: Float[np.ndarray, "3 3"]
) -> Float[np.ndarray, "288"]:
    """`in_camera` are the landmarks before that camera. Both eyes get the one gaze."""
    assert face.iris is not None and face.iris_radius is not None and face.gaze is not None
    # From the line of sight to the camera's own axes, as the head's rotation goes.
    gaze = face.camera_rotation @ np.asarray(face.rotation).T @ gaze_vectors(np.asarray(face.gaze))
    pixels, points = [], []
    for eye, centre, radius in zip(map(np.array, EYES), face.iris, face.iris_radius, strict=True):
        own = np.vstack(
            [centre + radius * _IRIS, _LIDS @ face.landmarks[eye], centre + radius * _PUPIL]
        )
        depths = np.full(28, in_camera[eye[[1, 2, 4, 5]], 2].mean())
        depths[8:20] = _LIDS @ in_camera[eye, 2]
        pixels.append(own)
        points.append(
            np.column_stack([own, np.ones(28)]) @ np.linalg.inv(camera).T * depths[:, None]
        )
    parts = gaze, gaze, np.arctan2(gaze[:2], -gaze[2]), np.vstack(pixels).T, np.vstack(points).T
    return np.concatenate([part.ravel() for part in parts])


def unit_values(face: Faces) -> Float[np.ndarray, "35"]:
    units = np.asarray(face.action_units)
    return np.append(MOST_INTENSITY * units[GRADED], units > PRESENT_FROM)
