"""Recipe for `open-detector`. Run `label_scenes` first. Run it again after a kill, and it continues."""

import dataclasses

import jfacecascade as jfc

from support import detector_rounds as rounds
from support import open_sets, processor, scenes, sets
from support.provenance import recorded

ROUNDS = ((4000, 4e-3), (12_000, 3e-3), (30_000, 2.2e-3))


def build(effort=1.0):
    """`effort` scales the steps."""
    coco = rounds.read(scenes.coco("train", commercial=True).items())
    animals, fairface = rounds.read(scenes.animals("train").items()), rounds.fairface()
    cofw = rounds.around_faces("cofw", open_sets.cofw()[0])
    grounds = rounds.grounds(coco | animals, 6)
    sources = [
        (coco, 0.1, 0.17),
        (animals, 0, 0.15),
        (cofw, 0.14, 0.06),
        (fairface, 0.33, 0),
        (rounds.decoys(grounds), 0, 0.05),
    ]
    occluders = dataclasses.replace(open_sets.occluders(), textures=grounds)
    mined = coco | animals | cofw | fairface
    detector, windows = rounds.trained("open-detector", ROUNDS, sources, mined, occluders, effort)
    return recorded(detector, __file__, open_sets.DATA, windows)


if __name__ == "__main__":
    processor.use_all_cores()
    jfc.save(build(), sets.CHECKPOINTS / "open-detector")
