"""dlib and MediaPipe. DLIB_PYTHON and MEDIAPIPE_PYTHON name their environments' interpreters.

Run as a script, this measures their accuracy. Each gets a rule that is fitted on training faces:
dlib the shift and scale of its box, and MediaPipe its 68 nearest mesh points.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import jfacecascade as jfc
from jfacecascade.evaluation.evaluate import Evaluation
from jfacecascade.evaluation.metrics import box_iou

from support import report, sets


def run(task, images, boxes, repeats=1):
    """The peer's answers, and its seconds per image. It runs on the cores that this process may use."""
    python = os.environ["MEDIAPIPE_PYTHON" if task.startswith("mediapipe") else "DLIB_PYTHON"]
    with tempfile.TemporaryDirectory() as folder:
        job, answer = Path(folder, "job.npz"), Path(folder, "answer.npz")
        np.savez(
            job,
            boxes=boxes,
            repeats=repeats,
            **{f"image{i}": image for i, image in enumerate(images)},
        )
        subprocess.run(
            [python, Path(__file__).with_name("peer_worker.py"), task, job, answer],
            check=True,
            capture_output=True,
        )
        result = np.load(answer)
        return result["answers"], float(result["seconds"])


def images_of(labels):
    return [jfc.read_image(path) for path in labels.paths]


def dlib_boxes(labels):
    """dlib's box for each face, or the given one where it misses."""
    found = run("dlib-detect", images_of(labels), labels.boxes)[0]
    hit = np.diag(box_iou(found, labels.boxes)) > 0.3
    return np.where(hit[:, None], found, labels.boxes).astype(np.float32)


def dlib_points(labels, down, scale):
    side = np.sqrt(labels.boxes[:, 2:].prod(1, keepdims=True))
    centre = labels.boxes[:, :2] + labels.boxes[:, 2:] / 2 + side * [0, down]
    return run(
        "dlib",
        images_of(labels),
        np.hstack([centre - scale * side / 2, scale * side, scale * side]),
    )[0]


def mesh_points(labels):
    """MediaPipe detects for itself, in a window twice the size of the box."""
    centres, reach = (
        labels.boxes[:, :2] + labels.boxes[:, 2:] / 2,
        np.sqrt(labels.boxes[:, 2:].prod(1)).astype(int),
    )
    corners = centres.astype(int) - reach[:, None]
    windows = [
        np.pad(image, [(2 * r, 2 * r), (2 * r, 2 * r), (0, 0)])[
            y + 2 * r : y + 4 * r, x + 2 * r : x + 4 * r
        ]
        for image, (x, y), r in zip(images_of(labels), corners, reach, strict=True)
    ]
    return run("mediapipe", windows, labels.boxes)[0] + corners[:, None]


def nearest_mesh_points():
    train = sets.labels("300w-train")[::12]
    distances = np.linalg.norm(mesh_points(train)[:, None] - train.points[:, :, None], axis=-1)
    return np.nanmedian(distances, 0).argmin(1)


def errors(points, labels, normaliser):
    """NME over the faces for which the peer gave an answer."""
    answered = np.isfinite(points).all((1, 2))
    faces = jfc.predict(jfc.load("default"), []).replace(landmarks=points[answered])
    return Evaluation(faces, labels[answered], normaliser).errors, answered.mean()


if __name__ == "__main__":
    train = sets.labels("merl-rav-train")[::40]
    rules = [(down, scale) for down in (0.05, 0.12) for scale in (0.9, 1.0)]
    rule = min(rules, key=lambda rule: errors(dlib_points(train, *rule), train, "box")[0].mean())
    nearest = nearest_mesh_points()
    rows = []
    for name, labels, normaliser in (
        ("300-W full", sets.full_300w(), "eyes"),
        ("COFW-68", sets.labels("cofw-68"), "eyes"),
        ("MERL-RAV", sets.labels("merl-rav-test"), "box"),
    ):
        for peer, points in (
            ("dlib", dlib_points(labels, *rule)),
            ("MediaPipe", mesh_points(labels)[:, nearest]),
        ):
            each, answered = errors(points, labels, normaliser)
            rows.append(
                [
                    name,
                    peer,
                    float(each.mean()),
                    report.percent(jfc.failure_rate(each)),
                    report.percent(answered),
                ]
            )
    report.table(["faces", "peer", "NME", "failures", "answered"], rows)
