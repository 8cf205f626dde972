"""Recipe for `detector`. Run `label_scenes` first. Run it again after a kill, and it continues."""

import dataclasses

import numpy as np

import jfacecascade as jfc

from support import detector_rounds as rounds
from support import processor, scenes, sets
from support.provenance import PHOTOS, recorded

ROUNDS = ((4000, 4e-3), (14_000, 3e-3), (26_000, 2.4e-3), (44_000, 1.8e-3))
DATA = (*PHOTOS, "WIDER FACE", "FairFace", "COCO", "Open Images", "YuNet")


def from_points(name):
    faces = sets.split(name)[0]
    rolls = scenes.rolls_of(faces.points[:, 27:48], faces.points[:, 48:])
    rows = np.column_stack([faces.boxes, np.ones(len(faces)), np.nan_to_num(rolls)])
    return rounds.read(zip(faces.paths, rows[:, None], strict=True))


def build(effort=1.0):
    """`effort` scales the steps."""
    wider, coco, animals = (
        rounds.read(own("train").items()) for own in (scenes.wider, scenes.coco, scenes.animals)
    )
    cofw, fairface = rounds.around_faces("cofw", sets.split("cofw")[0]), rounds.fairface()
    grounds = rounds.grounds(coco | animals)
    sources = [
        (wider, 0.28, 0.19),
        (coco, 0.03, 0.07),
        (animals, 0, 0.05),
        (cofw, 0.06, 0.015),
        (fairface, 0.12, 0),
        (rounds.decoys(grounds), 0, 0.02),
        (rounds.around_faces("300w", sets.split("300w")[0]), 0.035, 0.01),
        (from_points("merl-rav"), 0.09, 0),
        (from_points("300w-lp"), 0.03, 0),
    ]
    occluders = dataclasses.replace(sets.occluders(sets.split("cofw")[0]), textures=grounds)
    mined = wider | coco | animals | cofw | fairface
    detector, windows = rounds.trained("detector", ROUNDS, sources, mined, occluders, effort)
    return recorded(detector, __file__, DATA, windows)


if __name__ == "__main__":
    processor.use_all_cores()
    jfc.save(build(), sets.CHECKPOINTS / "detector")
