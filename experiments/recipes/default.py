"""Recipe for `default`. Run `detector`'s first. Run it again after a kill, and it continues."""

import dataclasses
import math

import jfacecascade as jfc
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.descent import Schedule
from jfacecascade.training.learned import train_descriptors, train_score
from jfacecascade.training.linear import solve_stages

from support import finishing, report, samplers, sets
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
    steady, hard, whole, for_score = (
        math.ceil(effort * steps) for steps in (10_500, 38_000, 44_000, 2000)
    )

    def calibrated_head():
        start = samplers.untrained_default().shape_model
        return finishing.calibrated_head(
            trained(0, start, Schedule(steady, decay_share=1e-6)), effort
        )

    head, schedule = kept("default-head", calibrated_head), Schedule(whole, decay_share=0.76)
    trained(1, head, dataclasses.replace(schedule, stop=hard))
    learned = trained(2, head, schedule, **MILD)

    mild = Augmentation(occluders=sets.occluders(sets.split("cofw")[0]), **MILD)
    sampler = finishing.solving_sampler(mild)
    solved = kept("default-solved", lambda: solve_stages(learned, sampler, finishing.SOLVING))

    final = finishing.with_error_calibrated(solved)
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
