"""The data and settings that more than one script trains with."""

import dataclasses

import numpy as np

from jfacecascade.files.labels import VISIBLE
from jfacecascade.geometry.layouts import COFW29, IBUG68, INNER49
from jfacecascade.training import multiview
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source, mean_shape
from jfacecascade.training.head_mesh import build_shape_model
from jfacecascade.training.learned import init_learned_model
from jfacecascade.training.recipes import train_linear

import sets

PAPER_ENERGY = 0.9
MULTIVIEW_STEPS = 3000


def cofw_paper(**options):
    """SIFT and linear stages, on COFW's training images and the occluders cut from them."""
    faces = sets.labels("cofw-train")
    shape_model = build_shape_model(sets.mesh(), COFW29, PAPER_ENERGY)
    # Most training faces are uncovered and near frontal, so the covered ones count twice.
    covered = np.flatnonzero((faces.flags != VISIBLE).mean(1) > 0.1)
    source = Source(faces[np.append(np.arange(len(faces)), covered)])
    return train_linear(source, shape_model, sets.occluders(faces, face_masks=False), **options)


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


def multiview_sampler():
    shares = {"300w": 0.5, "merl-rav": 0.36, "300w-lp": 0.14}
    sources = [
        Source(faces.with_points(INNER49), share, outlines=faces.points)
        for faces, share in ((sets.split(name)[0], share) for name, share in shares.items())
    ]
    occluders = sets.occluders(sets.split("cofw")[0])
    return Sampler(
        sources, dataclasses.replace(multiview.AUGMENTATION, occluders=occluders), 20_000
    )


def untrained_default(feedback=True):
    start = mean_shape(Source(sets.split("300w")[0]))
    return init_learned_model(
        IBUG68, build_shape_model(sets.mesh(), IBUG68), start, feedback=feedback
    )
