"""Recipe for `detector`. Run `label_scenes` first. Run it again after a kill, and it continues."""

import dataclasses
import math

import numpy as np

import jfacecascade as jfc
from jfacecascade.detector.network import init_detector
from jfacecascade.runtime.threads import map_in_order
from jfacecascade.training.descent import Schedule
from jfacecascade.training.detector import train_detector

from support import scenes, sets
from support.provenance import PHOTOS, recorded

# Steps and learning rate.
ROUNDS = (
    (3_000, 4e-3),
    (30_000, 4e-3),
    (30_000, 2.5e-3),
    (10_000, 1.2e-3),
    (54_000, 1.6e-3),
    (66_000, 1e-3),
)


def read(entries):
    return dict(map_in_order(lambda entry: scenes.scene_of(*entry), entries))


def from_labels(name):
    faces = sets.split(name)[0]
    pairs = zip(faces.paths, faces.boxes, strict=True)
    if name in scenes.FOLDERS:
        rows = scenes.labelled(name)
        return read((path, rows[path], box) for path, box in pairs if len(rows[path]))
    return read((path, np.append(box, 1)[None]) for path, box in pairs)


def build(effort=1.0):
    """`effort` scales the steps."""
    sources = [
        (read(scenes.wider("train").items()), 0.30, 0.30),
        (from_labels("cofw"), 0.11, 0.03),
        (from_labels("300w"), 0.08, 0.01),
        (from_labels("merl-rav"), 0.12, 0.0),
        (from_labels("300w-lp"), 0.05, 0.0),
    ]
    occluders = sets.occluders(sets.split("cofw")[0])
    detector = init_detector(np.random.default_rng(0))
    for seed, (steps, rate) in enumerate(ROUNDS):
        lures = (
            scenes.lures(seed, detector, (sources[0][0] | sources[1][0]).items()) if seed else {}
        )
        lured = [
            (
                [dataclasses.replace(s, lures=lures.get(name, ())) for name, s in own.items()],
                *shares,
            )
            for own, *shares in sources
        ]
        schedule = Schedule(
            math.ceil(effort * steps),
            64,
            rate,
            0.02,
            decay_share=0.8,
            chunk_size=64,
            save_every=3000,
            seed=seed,
            workers=sets.WORKERS,
        )
        detector = train_detector(
            detector, lured, occluders, schedule, sets.RUNS / f"detector-{seed}"
        )
    samples = sum(math.ceil(effort * steps) for steps, _ in ROUNDS) * schedule.batch_size
    return recorded(detector, __file__, (*PHOTOS, "WIDER FACE", "YuNet"), samples)


if __name__ == "__main__":
    jfc.save(build(), sets.CHECKPOINTS / "detector")
