"""The data and settings that more than one script trains with."""

import dataclasses
import functools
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
_lean = functools.partial(
    jfc.StageConfig, view=(104, 72.0), hidden=64, channels=32, local=6, context=64, groups=4
)
# For the same time, another narrow stage buys more than width does.
DEFAULT = CascadeConfig(
    (
        _lean(((1, 8), (2, 6)), view=(88, 54.0), grid=6, blocks=2, local=8, context=96),
        _lean(((1, 6), (2, 6)), turn_upright=True),
        _lean(((1, 8),)),
        _lean(((0, 8),)),
        _lean(((0, 8),)),
    ),
    fit_rounds=(0, 0, 0, 0, 1),
)
HARD = Augmentation(
    side=192,
    wide_roll_share=0.12,
    keystone=0.04,
    box_lean=0.55,
    occluded_share=0.3,
    gear_share=0.12,
    backlit_share=0.03,
    degraded_share=0.2,
    cut_share=0.05,
)
MILD = dataclasses.replace(
    HARD,
    wide_roll_share=0.08,
    keystone=0.03,
    occluded_share=0.22,
    gear_share=0.08,
    degraded_share=0.15,
)


def by_quarter(faces, shares, hard, mild):
    """A sampler for each quarter of a run's steps, of which the last is the mild one.

    `shares` has each source's share of the samples on a face, at first and at last; then of those without one.
    """
    chosen = [
        dataclasses.replace(source, share=shares[key][0], background_share=shares[key][2])
        for key, source in faces.items()
    ]
    first = Sampler(chosen, hard, cached_faces=10**6)
    return [first] * 3 + [first.varied([shares[key][1] for key in faces], mild)]


def scene_sources(detector, photos, shape):
    """Hard and small faces in these photos, and a shipped detector's false ones. They teach the score alone.

    `shape` is a model's mean shape.
    """
    own = itertools.starmap(scenes.scene_of, photos.items())
    lures, faces, false = scenes.lures(detector, jfc.load(detector), own), {}, {}
    for path, rows in photos.items():
        erred = np.reshape(lures[scenes.name_of(path)], (-1, 4))
        on_face = box_iou(erred, rows[:, :4]).max(1, initial=0) > 0.5
        small = rows[(rows[:, 4] >= scenes.CONFIDENT) & (np.abs(rows[:, 3] - 60) < 30), :4]
        faces[path], false[path] = [*erred[on_face], *small][:4], erred[~on_face][:4]

    def source(boxes, share, are_faces):
        nowhere = np.full((68, 2), np.nan)
        entries = (LabelledFace(path, nowhere, box=box) for path in photos for box in boxes[path])
        labels = collect(sets.UNPACKED, entries)
        corners, sizes = labels.boxes[:, None, :2], labels.boxes[:, None, 2:]
        sides = np.sqrt(sizes.prod(2, keepdims=True))
        outlines = corners + sizes / 2 + np.asarray(shape) * sides
        return Source(labels, share, outlines=outlines, are_faces=are_faces)

    return source(faces, 0.22, True), source(false, 0.38, False)


def research_scene_sources(shape):
    photos = scenes.wider("train") | scenes.coco("train") | scenes.animals("train")
    return scene_sources("detector", photos, shape)


def default_sampler():
    """Each set with its share of the samples on a face, and of those without one."""
    shares = {
        "300w": (0.33, 0.02),
        "merl-rav": (0.42, 0),
        "300w-lp": (0.09, 0.015),
        "cofw": (0.09, 0.025),
    }
    sources = [Source(sets.split(name)[0], *share) for name, share in shares.items()]
    settings = Augmentation(occluders=sets.occluders(sets.split("cofw")[0]))
    return Sampler(sources, settings, cached_faces=20_000)


def score_sampler(sources, occluders):
    """With boxes about as good as a detector's."""
    settings = Augmentation(
        roll=8,
        wide_roll_share=0.05,
        keystone=0.03,
        box_shift=0.04,
        box_scale=0.07,
        occluded_share=0.15,
        degraded_share=0.1,
        cut_share=0.04,
        occluders=occluders,
    )
    return Sampler(sources, settings, cached_faces=30_000)


def untrained_default(feedback=True):
    start, config = mean_shape(Source(sets.split("300w")[0])), DEFAULT
    stages = tuple(dataclasses.replace(own, feedback=feedback) for own in config.stages)
    config = dataclasses.replace(config, stages=stages)
    return init_learned_model(config, IBUG68, build_shape_model(sets.mesh(), IBUG68), start)
