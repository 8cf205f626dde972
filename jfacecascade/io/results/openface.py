"""OpenFace's CSV file: its header, its camera and its head's axes."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces
from jfacecascade.geometry.cameras import FACING_CAMERA
from jfacecascade.geometry.layouts import IBUG68
from jfacecascade.io.results.openface_eyes import EYE_COLUMNS, UNIT_COLUMNS, eye_values, unit_values

POSE_COLUMNS = [f"pose_{kind}{axis}" for kind in "TR" for axis in "xyz"]
# A head that is level in our model looks this far down in OpenFace's, as measured on its own files.
ZERO_PITCH = np.radians(6.4)
# From OpenFace's head, which has the camera's axes when it faces it, to ours.
OUR_AXES = np.diag(FACING_CAMERA) @ cv2.Rodrigues(np.array([ZERO_PITCH, 0, 0]))[0]


def default_camera(width: int, height: int) -> Float[np.ndarray, "3 3"]:
    """The matrix that OpenFace guesses: a focal length of 500 pixels at 640 × 480."""
    focal = 500 * (width / 640 + height / 480) / 2
    return np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])


def _placed(face: Faces, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The head's rotation and place: before the camera that was given, or else before OpenFace's."""
    rotation = np.asarray(face.camera_rotation, float)
    translation = np.asarray(face.camera_translation, float)
    if face.camera.known:
        return rotation, translation
    ours, theirs = face.camera.matrix, default_camera(width, height)
    # The fitted head's pixels, in which a hidden point is as good as any.
    rays = np.asarray(face.camera_landmarks, float) @ ours.T
    translation[2] *= theirs[0, 0] / ours[0, 0]
    turn, shift = cv2.solvePnPRefineLM(
        np.asarray(face.landmarks_3d, float),
        rays[:, :2] / rays[:, 2:],
        theirs,
        np.zeros(4),
        cv2.Rodrigues(rotation)[0],
        translation[:, None],
    )
    return cv2.Rodrigues(turn)[0], shift.ravel()


class OpenFaceRows:
    """Rows for a checkpoint's faces. Only points that are iBUG's are written, under its numbers."""

    def __init__(self, model: Estimator) -> None:
        layout, eyes = model.layout, model.detail_model is not None
        own = [name for name in IBUG68.names if name in layout.names]
        self._points = [layout.names.index(name) for name in own]
        places = [f"{axis}_{IBUG68.names.index(name)}" for axis in "xyXYZ" for name in own]
        self._names = [
            "face_id",
            "timestamp",
            "confidence",
            "success",
            *EYE_COLUMNS * eyes,
            *POSE_COLUMNS,
            *places,
            *UNIT_COLUMNS * eyes,
        ]

    def __call__(
        self, faces: Faces, frame: int, time: float, width: int, height: int
    ) -> Iterator[dict[str, Any]]:
        """A row per face; for a frame without one, a row of zeros with `success` 0."""
        if not len(faces):
            yield self._row(frame, [0, round(time, 6), 0.0, 0] + [0.0] * (len(self._names) - 4))
        for face in faces:
            assert face.track is not None
            rotation, translation = _placed(face, width, height)
            turn = rotation @ OUR_AXES  # which is Rx Ry Rz
            angles = np.arctan2(
                [-turn[1, 2], turn[0, 2], -turn[0, 1]],
                [turn[2, 2], np.hypot(*turn[0, :2]), turn[0, 0]],
            )
            in_camera = face.landmarks_3d[self._points, :] @ rotation.T + translation
            parts = [translation, angles, face.landmarks[self._points, :].T, in_camera.T]
            if face.gaze is not None:
                camera = face.camera.matrix if face.camera.known else default_camera(width, height)
                parts = [eye_values(face, np.asarray(in_camera), camera), *parts, unit_values(face)]
            values = np.hstack([np.asarray(part, float).ravel() for part in parts]).round(4)
            confidence = 1.0 if face.score is None else round(float(face.score), 4)
            yield self._row(
                frame, [int(face.track), round(time, 6), confidence, 1, *values.tolist()]
            )

    def _row(self, frame: int, values: list[float]) -> dict[str, Any]:
        """A space follows each comma, and scripts written for OpenFace have it in the names."""
        pairs = zip(self._names, values, strict=True)
        return {"frame": frame + 1} | {f" {name}": f" {value}" for name, value in pairs}
