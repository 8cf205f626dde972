"""The model-labelled scenes that the detector is trained and measured on."""

import json
import zlib

import numpy as np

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


def lure_file(number):
    return sets.RUNS / f"lures-{number}.json"


def lures(number):
    """By image name, the boxes in which the detector erred after that many rounds of training."""
    found = json.loads(lure_file(number).read_text())
    return {name: list(np.float32(boxes)) for name, boxes in found.items()}


def face_free(image, rows, side=320):
    """Windows of a scene, side by side, that touch nothing YuNet found at score 0.3."""
    for top in range(0, image.shape[0] - side + 1, side):
        for left in range(0, image.shape[1] - side + 1, side):
            starts, ends = rows[:, :2], rows[:, :2] + rows[:, 2:4]
            if not ((ends > (left, top)) & (starts < (left + side, top + side))).all(1).any():
                yield image[top : top + side, left : left + side]
