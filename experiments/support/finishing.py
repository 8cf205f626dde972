"""What follows optax in the recipe of every learned cascade."""

import dataclasses
import math

import jfacecascade as jfc
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.io.labels.table import concatenate
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.descent import Schedule
from jfacecascade.training.fine_tuning import LAST_SOLVING
from jfacecascade.training.learned import calibrate_error, train_score
from jfacecascade.training.linear import solve_stages
from jfacecascade.training.shape_calibration import calibrate_shape_model

from support import samplers, sets
from support.made_sets import kept

SCORING = Schedule(2000, 64, 4e-3, decay_share=0.8, chunk_size=16)


def shortened(schedule, effort):
    return dataclasses.replace(schedule, steps=math.ceil(effort * schedule.steps))


def with_head_calibrated(model, labels, effort):
    """Its 3D model is fitted to the landmarks that it finds on these faces, and to the poses that they have."""
    labels, faces = predict_for_labels(model, labels)
    schedule = shortened(Schedule(1000, 64, 0.03, warm_up=10, chunk_size=64), effort)
    found = faces.landmarks, faces.visibility
    head = calibrate_shape_model(model.shape_model, model.layout, *found, labels.poses, schedule)
    return model.replace(shape_model=head)


def finished(name, learned, solving, scoring, held_out, effort):
    """Its maps are solved and its score is fitted with those samplers, and its error on `held_out` faces."""
    solved = kept(f"{name}-solved", lambda: solve_stages(learned, solving, LAST_SOLVING))
    calibrated = calibrate_error(solved, [jfc.evaluate(solved, faces) for faces in held_out])
    return train_score(calibrated, scoring, shortened(SCORING, effort))


def finished_for_research(name, learned, augmentation, effort):
    faces = {key: sets.split(key)[0] for key in ("300w", "300w-lp", "merl-rav", "cofw")}
    posed = concatenate([faces["300w-lp"], faces["300w"][::2], faces["merl-rav"][::6]])
    learned = kept(f"{name}-posed", lambda: with_head_calibrated(learned, posed, effort))
    occluders = sets.occluders(faces["cofw"])
    settings = dataclasses.replace(augmentation, occluders=occluders)
    solving = Sampler([Source(faces["300w"]), Source(faces["merl-rav"][::3])], settings, 10_000)
    scored = [
        Source(faces["300w"][::3], 0.06, 0.02),
        Source(faces["merl-rav"][::4], 0.14),
        Source(faces["cofw"], 0.12, 0.06),
        *samplers.research_scene_sources(learned.mean_shape),
    ]
    held_out = [sets.split(key)[1] for key in ("300w", "merl-rav")]
    return finished(
        name, learned, solving, samplers.score_sampler(scored, occluders), held_out, effort
    )
