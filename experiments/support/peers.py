"""dlib and MediaPipe. DLIB_PYTHON and MEDIAPIPE_PYTHON name their environments' interpreters."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import jfacecascade as jfc
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.head.expressions import NAMES
from jfacecascade.runtime.batching import grouped

from support import sets
from support.made_sets import kept_arrays

RIM = 64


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
    centres = labels.boxes[:, :2] + labels.boxes[:, 2:] / 2
    reach = np.sqrt(labels.boxes[:, 2:].prod(1)).astype(int)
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


def face_landmarker(images, video=False):
    """Irises (the right eye's first), their radii, blend shapes and the mesh; NaN without a face."""
    os.environ.setdefault("MEDIAPIPE_MODEL", str(sets.UNPACKED / "mediapipe/face_landmarker.task"))
    task = "mediapipe-landmarker" + "-video" * video
    answers = np.vstack(
        [np.float32(run(task, some, np.ones((len(some), 4)))[0]) for some in grouped(images, 2000)]
    )
    mesh = answers[:, :-52].reshape(-1, 478, 3)
    points = mesh[:, 468:, :2].reshape(-1, 2, 5, 2)
    radius = np.linalg.norm(points[:, :, 1:] - points[:, :, :1], axis=-1).mean(-1)
    return {
        "iris": points[:, :, 0],
        "radius": radius,
        "shapes": answers[:, -52:],
        "mesh": mesh[:, :468],
    }


def landmarker_on(name, paths):
    """The same for image files, made once."""
    return kept_arrays(f"mediapipe-{name}", lambda: face_landmarker(map(jfc.read_image, paths)))


def on_fairface():
    """Its answers for FairFace's training photos. It finds more of them within a black rim."""

    def make():
        rims, paths = [(RIM, RIM), (RIM, RIM), (0, 0)], sets.labels("fairface-train").paths
        answers = face_landmarker(np.pad(jfc.read_image(path), rims) for path in paths)
        return answers | {"iris": answers["iris"] - RIM, "mesh": answers["mesh"] - RIM}

    return kept_arrays("mediapipe-fairface-train", make)


def blend_shape(shapes, stem):
    """The mean of its sides. MediaPipe's come by the alphabet, and two of ours have no sides there."""
    names = [name for name in sorted(NAMES) if name not in ("browInnerUp_R", "cheekPuff_R")]
    return shapes[..., 1:][..., [name.split("_")[0] == stem for name in names]].mean(-1)
