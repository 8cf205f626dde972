"""Result files of a video: `predict`'s formats with frame, time and track, and OpenFace's CSV."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jfacecascade.faces import Faces
from jfacecascade.geometry.cameras import FACING_CAMERA

POSE_COLUMNS = [f"pose_{kind}{axis}" for kind in "TR" for axis in "xyz"]


def openface_rows(faces: Faces, frame: int, time: float) -> Iterator[dict[str, Any]]:
    """A row per face; for a frame without one, a row of zeros with `success` 0, as OpenFace writes."""
    count = faces.landmarks.shape[1]
    names = POSE_COLUMNS + [f"{axis}_{point}" for axis in "xyXYZ" for point in range(count)]
    start = {"frame": frame + 1, "face_id": 0, "timestamp": round(time, 6)}
    if not len(faces):
        yield start | {"confidence": 0.0, "success": 0} | dict.fromkeys(names, 0.0)
    for row in range(len(faces)):
        face = faces[row]
        # OpenFace's head has the camera's axes when it faces it, and turns by R = Rx Ry Rz.
        turn = face.camera_rotation * np.array(FACING_CAMERA)
        angles = np.arctan2(
            [-turn[1, 2], turn[0, 2], -turn[0, 1]], [turn[2, 2], np.hypot(*turn[0, :2]), turn[0, 0]]
        )
        parts = face.camera_translation, angles, face.landmarks.T, face.camera_landmarks.T
        values = np.concatenate([part.ravel() for part in parts], dtype=float).round(4).tolist()
        confidence = 1.0 if face.score is None else round(float(face.score), 4)
        status = {"face_id": int(face.track), "confidence": confidence, "success": 1}  # type: ignore[arg-type]
        yield start | status | dict(zip(names, values, strict=True))
