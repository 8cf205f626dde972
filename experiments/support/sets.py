"""Where the data lies, and its split into training and validation faces.

JFC_DATA names the folder with COFW, 300-W and the rest, and JFC_UNPACKED the one with `aflw/`,
`300w-lp/` and `wider/`. Work in progress and measured figures go to JFC_RUNS. JFC_WORKERS
processes make training samples, which an accelerator needs.
"""

import functools
import os
import zlib
from pathlib import Path

import cv2
import numpy as np

from jfacecascade.io.labels.coco import read_coco
from jfacecascade.io.labels.table import concatenate
from jfacecascade.training.augment import extent
from jfacecascade.training.occluders import Occluders, cut_out

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("JFC_DATA", ROOT.parent / "shared/data"))
UNPACKED = Path(os.environ.get("JFC_UNPACKED", ROOT.parent / "data"))
RUNS = Path(os.environ.get("JFC_RUNS", ROOT / "runs"))
WORKERS = int(os.environ.get("JFC_WORKERS", 0))
CHECKPOINTS = ROOT / "checkpoints"
FIGURES = ROOT / "docs/figures"

FILES = {
    "300w-train": SHARED / "300w/train.json",
    "300w-common": SHARED / "300w/common.json",
    "300w-challenging": SHARED / "300w/challenging.json",
    "300w-lp-train": UNPACKED / "300w-lp/train.json",
    "cofw-train": SHARED / "cofw/train.json",
    "cofw-test": SHARED / "cofw/test.json",
    "cofw-detected": SHARED / "cofw/test-detected.json",
    "cofw-68": SHARED / "cofw/test68.json",
    "merl-rav-train": UNPACKED / "aflw/merl-rav-train.json",
    "merl-rav-test": UNPACKED / "aflw/merl-rav-test.json",
    "aflw2000": UNPACKED / "aflw/aflw2000.json",
    "fairface-train": UNPACKED / "fairface/train.json",
    "fairface-val": UNPACKED / "fairface/val.json",
    "cew-train": UNPACKED / "cew/train.json",
    "muct-train": UNPACKED / "muct/train.json",
    "bioid": UNPACKED / "bioid/test.json",
    "syntheseyes-train": UNPACKED / "syntheseyes/train.json",
    "syntheseyes-test": UNPACKED / "syntheseyes/test.json",
    "pointing04": SHARED / "pointing04/test.json",
}


@functools.cache
def labels(name):
    return read_coco(FILES[name])


def is_held_out(name, stem):
    """By source photo. LFPW faces are in both 300-W and COFW, so none of them is held out."""
    if name == "cofw":
        return int(stem) > 845 and int(stem) % 5 == 0
    kind, *rest = stem.lower().split("_")
    photo = rest[0] if kind in ("afw", "helen") else kind
    return kind != "lfpw" and zlib.crc32(photo.encode()) % (12 if kind == "afw" else 24) == 0


def split(name):
    """The training and the validation faces of "300w", "300w-lp", "cofw" or "merl-rav"."""
    faces = labels(f"{name}-train")
    held = np.array([is_held_out(name, path.stem) for path in faces.paths])
    return faces[~held], faces[held]


def mesh():
    return dict(np.load(SHARED / "ict-facekit/ict_facekit.npz"))


def occluders(cofw, face_masks=True):
    """Cut-outs and textures from these COFW training faces, and MaskTheFace's masks."""
    cutouts, textures = [], []
    for path in cofw.paths:
        grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        textures.append(grey)
        if (mask := SHARED / f"cofw/train-occluder-masks/{path.stem}.png").exists():
            cutouts += cut_out(grey, cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE))
    return Occluders(cutouts, masks() if face_masks else (), textures)


def masks():
    paths = sorted(SHARED.glob("occluders/masks/*.png"))
    pictures = (cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths)
    return [np.dstack([cv2.cvtColor(p, cv2.COLOR_BGRA2GRAY), p[..., 3]]) for p in pictures]


def full_300w():
    return concatenate([labels("300w-common"), labels("300w-challenging")])


def with_tight_boxes(faces):
    """Boxes that just hold the labelled points."""
    centre, size = extent(faces.points)
    return faces.replace(boxes=np.hstack([centre - size / 2, size]))
