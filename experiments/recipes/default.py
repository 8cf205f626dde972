"""Recipe for `default`. Run `detector`'s first. Run it again after a kill, and it continues."""

import dataclasses
import math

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
from support.made_sets import kept
from support.provenance import PHOTOS, recorded

MILD = {
    "wide_roll_share": 0.08,
    "occluded_share": 0.25,
    "degraded_share": 0.15,
    "cut_share": 0.04,
    "keystone": 0.03,
    "box_lean": 0.55,
}
NAMES = ("300w", "merl-rav", "300w-lp")


def trained(phase, shape_model, schedule, **augmentation):
    """Each phase goes on from where the one before it stopped."""
    return train_descriptors(
        samplers.untrained_default().replace(shape_model=shape_model),
        samplers.default_sampler(**augmentation),
        dataclasses.replace(schedule, workers=sets.WORKERS),
        sets.RUNS / f"default-state-{phase}",
        go_on_from=sets.RUNS / f"default-state-{phase - 1}" if phase else None,
    )


def stages(effort=1.0):
    """The model as optax leaves it, with its maps solved, and finished. `effort` scales the steps."""
    train, held_out = ({name: sets.split(name)[part] for name in NAMES} for part in (0, 1))
    steady, hard, whole, for_head, for_score = (
        math.ceil(effort * steps) for steps in (10_500, 38_000, 44_000, 1000, 2000)
    )

    def calibrated_head():
        """Train at a steady rate, then fit the 3D model to the landmarks found on training faces."""
        model = trained(
            0, samplers.untrained_default().shape_model, Schedule(steady, decay_share=1e-6)
        )
        labels, faces = predict_for_labels(
            model, concatenate([train["300w-lp"], train["300w"][::2], train["merl-rav"][::6]])
        )
        schedule = Schedule(for_head, 64, 0.03, warm_up=10, chunk_size=64)
        return calibrate_shape_model(
            model.shape_model,
            model.layout,
            faces.landmarks,
            faces.visibility,
            labels.poses,
            schedule,
        )

    head, schedule = kept("default-head", calibrated_head), Schedule(whole, decay_share=0.76)
    trained(1, head, dataclasses.replace(schedule, stop=hard))
    learned = trained(2, head, schedule, **MILD)

    mild = Augmentation(occluders=sets.occluders(sets.split("cofw")[0]), **MILD)
    sampler = Sampler([Source(train["300w"]), Source(train["merl-rav"][::3])], mild, 10_000)
    solving = Solving(starts=1, visibility_starts=1, ridge=20, visibility_ridge=20)
    solved = kept("default-solved", lambda: solve_stages(learned, sampler, solving))

    final = calibrate_error(solved, [jfc.evaluate(solved, held_out[name]) for name in NAMES[:2]])
    scoring = Schedule(for_score, 64, 4e-3, decay_share=0.8, chunk_size=16)
    final = train_score(final, samplers.score_sampler(), scoring)
    samples = whole * schedule.batch_size + for_score * scoring.batch_size
    samples += 2 * len(final.stages) * sampler.face_count
    data = *PHOTOS, "ICT-FaceKit"
    return learned, solved, recorded(final, __file__, data, samples, jfc.load("detector"))


if __name__ == "__main__":
    learned, solved, final = stages()
    jfc.save(final, sets.CHECKPOINTS / "default", half_precision=True)
    models = {
        "learned": learned,
        "solved by lstsq": solved,
        "stored as float16": jfc.load("default"),
    }
    faces = {
        "300-W validation": sets.split("300w")[1],
        "MERL-RAV validation": sets.split("merl-rav")[1],
        "300-W full": sets.full_300w(),
        "COFW-68": sets.labels("cofw-68"),
        "MERL-RAV": sets.labels("merl-rav-test"),
    }
    rows = [
        [name] + [f"{jfc.evaluate(model, own).figures['nme']:.3f}" for own in faces.values()]
        for name, model in models.items()
    ]
    report.table(["NME", *faces], rows)
