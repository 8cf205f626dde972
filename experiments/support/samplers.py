"""The data and settings that more than one script trains with."""

import dataclasses
import itertools

import numpy as np

import jfacecascade as jfc
from jfacecascade.cascade.config import CascadeConfig, init_learned_model
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.geometry.layouts import IBUG68
from jfacecascade.io.labels.table import LabelledFace, collect
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source, mean_shape
from jfacecascade.training.head_mesh import build_shape_model

from support import scenes, sets

PAPER_ENERGY = 0.9
STAGES = CascadeConfig().stages


def scene_sources():
    """Hard and small faces in the WIDER scenes, and the detector's false ones. They teach the score alone."""
    rows = scenes.wider("train")
    lures = scenes.lures(
        "shipped", jfc.load("detector"), itertools.starmap(scenes.scene_of, rows.items())
    )
    faces, false = {}, {}
    for path, own in rows.items():
        erred = np.reshape(lures[path.name], (-1, 4))
        on_face = box_iou(erred, own[:, :4]).max(1, initial=0) > 0.5
        small = own[(own[:, 4] >= scenes.CONFIDENT) & (np.abs(own[:, 3] - 60) < 30), :4]
        faces[path], false[path] = [*erred[on_face], *small][:4], erred[~on_face][:4]
    shape, nowhere = mean_shape(Source(sets.split("300w")[0])), np.full((68, 2), np.nan)

    def source(boxes, share, are_faces):
        entries = (LabelledFace(path, nowhere, box=box) for path in rows for box in boxes[path])
        labels = collect(sets.UNPACKED, entries)
        corners, sizes = labels.boxes[:, None, :2], labels.boxes[:, None, 2:]
        outlines = corners + sizes / 2 + shape * np.sqrt(sizes.prod(2, keepdims=True))
        return Source(labels, share, outlines=outlines, are_faces=are_faces)

    return source(faces, 0.22, True), source(false, 0.38, False)


def default_sampler(**augmentation):
    """Each set with its share of the samples on a face, and of those without one."""
    shares = {
        "300w": (0.33, 0.02),
        "merl-rav": (0.42, 0),
        "300w-lp": (0.09, 0.015),
        "cofw": (0.09, 0.025),
    }
    sources = [Source(sets.split(name)[0], *share) for name, share in shares.items()]
    settings = Augmentation(occluders=sets.occluders(sets.split("cofw")[0]), **augmentation)
    return Sampler(sources, settings, cached_faces=20_000)


def score_sampler():
    """Half faces and half not, with boxes about as good as the detector's."""
    faces = {name: sets.split(name)[0] for name in ("300w", "merl-rav", "cofw")}
    sources = [
        Source(faces["300w"][::3], 0.06, 0.02),
        Source(faces["merl-rav"][::4], 0.14),
        Source(faces["cofw"], 0.12, 0.06),
        *scene_sources(),
    ]
    settings = Augmentation(
        roll=8,
        wide_roll_share=0.05,
        keystone=0.03,
        box_shift=0.04,
        box_scale=0.07,
        occluded_share=0.15,
        degraded_share=0.1,
        cut_share=0.04,
        occluders=sets.occluders(faces["cofw"]),
    )
    return Sampler(sources, settings, cached_faces=30_000)


def untrained_default(feedback=True):
    start = mean_shape(Source(sets.split("300w")[0]))
    stages = tuple(dataclasses.replace(own, feedback=feedback) for own in STAGES)
    return init_learned_model(
        CascadeConfig(stages), IBUG68, build_shape_model(sets.mesh(), IBUG68), start
    )
