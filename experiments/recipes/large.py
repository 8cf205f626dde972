"""Recipe for `large`. Run it again after a kill, and it continues.

It grows from `default`, which also labels FairFace and CEW. Leaner cascades learn from it meanwhile,
on the same samples, and are left under `JFC_RUNS`.
"""

import dataclasses
import math

import jfacecascade as jfc
from jfacecascade.cascade.config import config_of, init_learned_model
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.descent import Schedule
from jfacecascade.training.growth import grown
from jfacecascade.training.learned import train_together

from support import made_sets, processor, samplers, sets
from support.made_sets import kept

WIDTH = {"hidden": 192, "channels": 96}
FINE_VIEW = (152, 104.0)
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
RENDERS = 16_000
MILD = dataclasses.replace(
    HARD,
    wide_roll_share=0.08,
    keystone=0.03,
    occluded_share=0.22,
    gear_share=0.08,
    degraded_share=0.15,
)
SCHEDULE = Schedule(
    24_000, 512, 1.8e-3, warm_up=300, decay_share=0.7, part_size=64, save_every=6000
)
# Each set's share of the samples on a face: at first, and in the last quarter. Then those without one.
SHARES = {
    "300w": (0.24, 0.32, 0.015),
    "merl-rav": (0.31, 0.37, 0),
    "300w-lp": (0.04, 0.03, 0.01),
    "cofw": (0.07, 0.07, 0.02),
    "fairface": (0.18, 0.09, 0),
    "cew": (0.015, 0.015, 0),
    "renders": (0.1, 0.06, 0),
    "hard faces": (0.015, 0.015, 0),
    "false faces": (0.025, 0.025, 0),
}


def lean(whole, view, patches, **width):
    """A whole-face stage, and one at the landmarks for each set of patches."""
    first = jfc.StageConfig(view=(88, 54.0), blocks=2, hidden=width["hidden"], context=96, **whole)
    rest = (
        jfc.StageConfig(own, view, turn_upright=not number, local=6, **width)
        for number, own in enumerate(patches)
    )
    return jfc.CascadeConfig((first, *rest), fit_rounds=(1, 0, 0, 1))


ONE_SCALE = {"patches": ((1, 8),), "grid": 6}, (104, 72.0), [((1, 8),), ((0, 8),), ((0, 8),)]
TWO_SCALES = (
    {"patches": ((1, 8), (2, 6)), "grid": 6},
    (112, 78.0),
    [((1, 8), (2, 6)), ((0, 8),), ((0, 8), (1, 8))],
)
STUDENTS = {
    "narrow": lean(*ONE_SCALE, hidden=64, channels=32, context=64),
    "one-scale": lean(*ONE_SCALE, hidden=96, channels=48, context=64),
    "two-scales": lean(*TWO_SCALES, hidden=96, channels=48, context=96),
}


def config_from(default):
    """Twice as wide, with two more stages at finer detail. More looks bought more than more blocks."""
    whole, *rest = (dataclasses.replace(own, **WIDTH) for own in config_of(default).stages)
    return jfc.CascadeConfig(
        (
            dataclasses.replace(whole, patches=(*whole.patches, (0, 8))),
            *rest,
            jfc.StageConfig(((0, 10), (1, 10)), FINE_VIEW, turn_upright=True, **WIDTH),
            jfc.StageConfig(((0, 10), (1, 8)), FINE_VIEW, **WIDTH),
        ),
        jfc.Cropping(320, 196),
        fit_rounds=(1, 1, 0, 0, 0, 1),
    )


def made_faces(teacher, name, effort=1.0):
    """The faces that the teacher labels and those rendered from them, by name; and the renders' truth."""
    fairface = made_sets.labelled_by(teacher, f"{name}-fairface", sets.labels("fairface-train"))
    cew = made_sets.labelled_by(teacher, f"{name}-cew", made_sets.cew()[0])
    people = made_sets.at_rest(fairface, teacher.shape_model)
    renders, truth = made_sets.rendered(f"{name}-renders", people, math.ceil(effort * RENDERS))
    return {"fairface": fairface, "cew": made_sets.with_eyes_shut(cew), "renders": renders}, truth


def sources(teacher, name, effort=1.0):
    own = {key: Source(sets.split(key)[0]) for key in ("300w", "merl-rav", "300w-lp", "cofw")}
    own |= made_faces(teacher, name, effort)[0]
    own["hard faces"], own["false faces"] = samplers.scene_sources()
    # These two take their points from a 3D model, and not from a person's judgement.
    return own | {
        key: dataclasses.replace(own[key], convention=key) for key in ("300w-lp", "renders")
    }


def samplers_of(faces):
    """One for each quarter of the steps."""
    chosen = [
        dataclasses.replace(source, share=SHARES[key][0], background_share=SHARES[key][2])
        for key, source in faces.items()
    ]
    settings = dataclasses.replace(HARD, occluders=sets.occluders(faces["cofw"].labels))
    hard = Sampler(chosen, settings, cached_faces=10**6)
    return [hard] * 3 + [hard.varied([SHARES[key][1] for key in faces], MILD)]


def show(step, models):
    for name, model in zip(("large", *STUDENTS), models, strict=True):
        jfc.save(model, sets.RUNS / f"{name}-so-far")
    print("saved step", step, flush=True)


def untrained(teacher):
    parts = teacher.layout, teacher.shape_model, teacher.mean_shape
    students = (init_learned_model(config, *parts) for config in STUDENTS.values())
    return [grown(teacher, config_from(teacher)), *students]


def learned(schedule=SCHEDULE, effort=1.0):
    """`large` and its students as optax leaves them."""
    teacher = kept("large-0", lambda: jfc.load("default").replace(detail_model=None))
    models = untrained(teacher)
    own = samplers_of(sources(teacher, "large-1", effort))
    schedule = dataclasses.replace(schedule, workers=sets.WORKERS)
    return train_together(models, own, schedule, sets.RUNS / "large-state", show)


if __name__ == "__main__":
    processor.use_all_cores()
    learned()
