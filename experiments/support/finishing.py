"""What follows optax in the recipe of every learned cascade."""

import math

import jfacecascade as jfc
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.io.labels.table import concatenate
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.descent import Schedule
from jfacecascade.training.learned import calibrate_error
from jfacecascade.training.linear import Solving
from jfacecascade.training.shape_calibration import calibrate_shape_model

from support import sets

SOLVING = Solving(starts=1, visibility_starts=1, ridge=20, visibility_ridge=20)


def calibrated_head(model, effort=1.0):
    """The 3D model, fitted to the landmarks that the model finds on training faces."""
    steps = {"300w-lp": 1, "300w": 2, "merl-rav": 6}
    labels, faces = predict_for_labels(
        model, concatenate([sets.split(name)[0][::step] for name, step in steps.items()])
    )
    schedule = Schedule(math.ceil(effort * 1000), 64, 0.03, warm_up=10, chunk_size=64)
    found = faces.landmarks, faces.visibility
    return calibrate_shape_model(model.shape_model, model.layout, *found, labels.poses, schedule)


def solving_sampler(augmentation):
    faces = sets.split("300w")[0], sets.split("merl-rav")[0][::3]
    return Sampler(list(map(Source, faces)), augmentation, 10_000)


def with_error_calibrated(model):
    held_out = (sets.split(name)[1] for name in ("300w", "merl-rav"))
    return calibrate_error(model, [jfc.evaluate(model, faces) for faces in held_out])
