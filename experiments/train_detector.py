"""Recipe for `detector`. Run label_scenes.py first."""

import numpy as np

import jfacecascade as jfc
from jfacecascade.methods.detector import init_detector
from jfacecascade.training.descent import Schedule
from jfacecascade.training.detector import make_scene, train_detector, with_lures
from jfacecascade.workflows.metrics import box_iou

import scenes
import sets


def from_teacher(path, rows, known_face=None):
    """A labelled face counts even where YuNet is unsure of it, as it is of covered ones."""
    sure = rows[:, 4] >= scenes.CONFIDENT
    if known_face is not None and len(rows):
        match = box_iou(known_face[None], rows[:, :4])[0]
        sure[match.argmax()] |= match.max() > 0.3
    return make_scene(jfc.read_image(path, grey=True), rows[:, :4], sure)


def from_labels(name):
    faces = sets.split(name)[0]
    if name in scenes.FOLDERS:
        rows = scenes.labelled(name)
        return [
            from_teacher(p, rows[p], box)
            for p, box in zip(faces.paths, faces.boxes, strict=True)
            if len(rows[p])
        ]
    pairs = zip(faces.paths[::2], faces.boxes[::2], strict=True)
    return [
        make_scene(jfc.read_image(path, grey=True), box[None], np.ones(1, bool))
        for path, box in pairs
    ]


sources = [
    ([from_teacher(*scene) for scene in scenes.wider("train").items()], 0.30, 0.30),
    (from_labels("cofw"), 0.12, 0.03),
    (from_labels("300w"), 0.08, 0.01),
    (from_labels("merl-rav"), 0.10, 0.0),
    (from_labels("300w-lp"), 0.06, 0.0),
]
occluders = sets.occluders(sets.split("cofw")[0])
detector = init_detector(np.random.default_rng(0))
for seed, steps in enumerate((3_000, 15_000, 4_000)):
    if seed:
        sources[:2] = [
            ([with_lures(detector, s) for s in own], *shares) for own, *shares in sources[:2]
        ]
    schedule = Schedule(
        steps,
        64,
        3e-3 if seed < 2 else 1.5e-3,
        chunk_size=64,
        save_every=1000,
        weight_decay=0.02,
        decay_share=0.8,
        seed=seed,
    )
    detector = train_detector(
        detector, sources, occluders, schedule, sets.RUNS / f"detector-{seed}"
    )
    jfc.save(detector, sets.CHECKPOINTS / "detector")
