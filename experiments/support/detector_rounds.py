"""What the detectors' recipes share: the scenes that anyone may use, and rounds that learn from mistakes."""

import dataclasses
import math

import cv2
import numpy as np

from jfacecascade.detector.network import init_detector
from jfacecascade.runtime.threads import map_in_order
from jfacecascade.training.descent import Schedule
from jfacecascade.training.detector import make_scene, train_detector

from support import scenes, sets

BATCH = 128
LURED = 3  # a scene in which the last round erred is drawn this much more often
TIGHT_SIDE = 96


def read(entries):
    return dict(map_in_order(lambda entry: scenes.scene_of(*entry), entries))


def around_faces(name, faces):
    """The photos of labelled faces, with all that YuNet finds in them."""
    rows = scenes.labelled(name)
    pairs = zip(faces.paths, faces.boxes, strict=True)
    return read((path, rows[path], box) for path, box in pairs if len(rows[path]))


def fairface():
    """Each photo is cut close around a face."""
    middle = np.array([20, 0, 184, 220])
    photos = scenes.part_of("fairface", "train").items()
    own = read((path, rows, middle) for path, rows in photos if len(rows))
    return {name: dataclasses.replace(scene, tight=True) for name, scene in own.items()}


def grounds(own, count=3):
    """Squares without a face, from anywhere in these scenes."""
    rng, squares = np.random.default_rng(0), []
    for scene in [*own.values()] * count:
        grey = scene.pyramid[0]
        side = int(min(grey.shape) * rng.uniform(0.2, 1))
        top, left = (rng.integers(length - side + 1) for length in grey.shape)
        for square in scenes.face_free(
            grey[top:, left:][:side, :side], scene.boxes - [left, top, 0, 0], side
        ):
            squares.append(cv2.resize(square, (TIGHT_SIDE,) * 2, interpolation=cv2.INTER_AREA))
    return squares


def decoys(squares):
    """Tight photos without a face, lest being tight be taken for the sign of one."""
    nothing, whole = np.zeros((0, 4)), [np.array([0, 0, TIGHT_SIDE, TIGHT_SIDE], np.float32)]
    empty = (make_scene(square, nothing, nothing[:, 0], nothing[:, 0] > 0) for square in squares)
    return {
        number: dataclasses.replace(own, lures=whole, tight=True)
        for number, own in enumerate(empty)
    }


def trained(name, rounds, sources, mined, occluders, effort):
    """The detector, and the windows that it saw.

    Args:
        rounds: each one's steps and learning rate.
        sources: each one's scenes by name, its share of windows on a face, and that of windows anywhere.
        mined: the scenes in which to look for mistakes.
    """
    detector, windows = init_detector(np.random.default_rng(0)), 0
    for seed, (steps, rate) in enumerate(rounds):
        lures = scenes.lures(f"{name}-{seed}", detector, mined.items()) if seed else {}
        lured = []
        for own, *shares in sources:
            erred = [
                dataclasses.replace(own[key], lures=lures[key]) for key in own if lures.get(key)
            ]
            lured.append(([own[key] for key in own if not lures.get(key)] + LURED * erred, *shares))
        schedule = Schedule(
            math.ceil(effort * steps),
            BATCH,
            rate,
            0.02,
            decay_share=0.8,
            chunk_size=BATCH,
            part_size=BATCH,
            save_every=2000,
            seed=seed,
            workers=sets.WORKERS,
        )
        detector = train_detector(
            detector, lured, occluders, schedule, sets.RUNS / f"{name}-{seed}"
        )
        windows += schedule.steps * BATCH
    return detector, windows
