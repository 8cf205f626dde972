"""The model-labelled scenes that the detector is trained and measured on."""

import json
import zlib

import numpy as np

import jfacecascade as jfc
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.io.atomic import replacing
from jfacecascade.runtime.threads import map_in_order
from jfacecascade.training.detector import make_scene, mistakes

from support import sets

CONFIDENT = 0.8  # YuNet's score for a face that counts; weaker ones are neither face nor background
FOLDERS = {
    "wider": sets.UNPACKED / "wider",
    "cofw": sets.SHARED / "cofw/train",
    "300w": sets.SHARED / "300w/train",
}


def labelled(name):
    """Each image's path, with rows of x, y, width, height and YuNet's score."""
    labels = json.loads((sets.UNPACKED / f"{name}-yunet.json").read_text())
    return {
        FOLDERS[name] / path: np.array(rows, np.float32).reshape(-1, 5)
        for path, rows in labels.items()
    }


def wider(part):
    """The "train", "validation" (a twentieth) or "test" (a tenth) scenes."""
    parts = ["test"] * 2 + ["validation"] + ["train"] * 17
    return {
        p: rows
        for p, rows in labelled("wider").items()
        if parts[zlib.crc32(p.name.encode()) % 20] == part
    }


def lures(name, detector, scenes):
    """By image name, the boxes in which the detector errs. `scenes` gives names and `Scene`s."""
    if not (path := sets.RUNS / f"lures-{name}.json").exists():
        found = map_in_order(lambda own: (own[0], mistakes(detector, own[1]).tolist()), scenes)
        with replacing(path) as draft:
            draft.write_text(json.dumps(dict(found)))
    return {name: list(np.float32(boxes)) for name, boxes in json.loads(path.read_text()).items()}


def scene_of(path, rows, known_face=None):
    """A labelled face counts even where YuNet is unsure of it, as it is of covered ones."""
    sure = rows[:, 4] >= CONFIDENT
    if known_face is not None:
        match = box_iou(known_face[None], rows[:, :4])[0]
        sure[match.argmax()] |= match.max() > 0.3
    return path.name, make_scene(jfc.read_image(path, grey=True), rows[:, :4], sure)


def face_free(image, rows, side=320):
    """Windows of a scene, side by side, that touch nothing YuNet found at score 0.3."""
    for top in range(0, image.shape[0] - side + 1, side):
        for left in range(0, image.shape[1] - side + 1, side):
            starts, ends = rows[:, :2], rows[:, :2] + rows[:, 2:4]
            if not ((ends > (left, top)) & (starts < (left + side, top + side))).all(1).any():
                yield image[top : top + side, left : left + side]
