"""Recipe for `default`. Run train_detector.py first. Run it again after a kill, and it continues."""

import dataclasses

import jfacecascade as jfc
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.io.labels.table import concatenate
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.descent import Schedule
from jfacecascade.training.learned import calibrate_error, train_descriptors, train_score
from jfacecascade.training.linear import Solving, solve_stages
from jfacecascade.training.shape_calibration import calibrate_shape_model

from support import report, samplers, sets

MILD = {
    "wide_roll_share": 0.08,
    "occluded_share": 0.25,
    "degraded_share": 0.15,
    "cut_share": 0.04,
    "keystone": 0.03,
    "box_lean": 0.55,
}
train, held_out = (
    {name: sets.split(name)[part] for name in ("300w", "merl-rav", "300w-lp")} for part in (0, 1)
)


def kept(name, make):
    if not (folder := sets.RUNS / name).exists():
        jfc.save(make(), folder)
    return jfc.load(folder)


def trained(shape_model, schedule, **augmentation):
    """Each call goes on from where the one before it stopped."""
    start = samplers.untrained_default().replace(shape_model=shape_model)
    schedule = dataclasses.replace(schedule, workers=sets.WORKERS)
    return train_descriptors(
        start, samplers.default_sampler(**augmentation), schedule, sets.RUNS / "default-state"
    )


def calibrated_head():
    """Train at a steady rate, then fit the 3D model to the landmarks found on training faces."""
    model = trained(samplers.untrained_default().shape_model, Schedule(10_500, decay_share=1e-6))
    labels, faces = predict_for_labels(
        model, concatenate([train["300w-lp"], train["300w"][::2], train["merl-rav"][::6]])
    )
    schedule = Schedule(1000, 64, 0.03, warm_up=10, chunk_size=64)
    return calibrate_shape_model(
        model.shape_model, model.layout, faces.landmarks, faces.visibility, labels.poses, schedule
    )


def learned():
    head, schedule = kept("default-head", calibrated_head), Schedule(44_000, decay_share=0.76)
    kept("default-hard", lambda: trained(head, dataclasses.replace(schedule, stop=38_000)))
    return trained(head, schedule, **MILD)


def solved():
    mild = Augmentation(occluders=sets.occluders(sets.split("cofw")[0]), **MILD)
    sampler = Sampler(
        [Source(train["300w"]), Source(train["merl-rav"][::3])], mild, cached_faces=10_000
    )
    return solve_stages(
        before, sampler, Solving(starts=1, visibility_starts=1, ridge=20, visibility_ridge=20)
    )


before = kept("default-learned", learned)
after = kept("default-solved", solved)
final = calibrate_error(
    after, [jfc.evaluate(after, held_out[name]) for name in ("300w", "merl-rav")]
)
schedule = Schedule(2000, 64, 4e-3, decay_share=0.8, chunk_size=16)
final = train_score(final, samplers.score_sampler(), schedule)
jfc.save(final, sets.CHECKPOINTS / "default", half_precision=True)

models = {"learned": before, "solved by lstsq": after, "stored as float16": jfc.load("default")}
faces = [
    held_out["300w"],
    held_out["merl-rav"],
    sets.full_300w(),
    sets.labels("cofw-68"),
    sets.labels("merl-rav-test"),
]
rows = [
    [name] + [f"{jfc.evaluate(model, labels).figures['nme']:.3f}" for labels in faces]
    for name, model in models.items()
]
report.table(
    ["NME", "300-W validation", "MERL-RAV validation", "300-W full", "COFW-68", "MERL-RAV"], rows
)
