"""The rounds of training for a larger cascade. Run it again after a kill, and it continues.

Takes the last round to run, and leaves each round's model under `JFC_RUNS`.

It grows from `default`. Before each round the model so far labels FairFace and CEW anew.
"""

import dataclasses
import math
import sys

import jfacecascade as jfc
from jfacecascade.cascade.config import config_of
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.descent import Schedule
from jfacecascade.training.growth import grown
from jfacecascade.training.learned import train_descriptors

from support import made_sets, processor, sets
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
ROUNDS = (
    (Schedule(12_000, learning_rate=1.5e-3, decay_share=0.5, warm_up=300), HARD),
    (Schedule(24_000, learning_rate=1.5e-3, decay_share=0.6, warm_up=300), HARD),
    (Schedule(12_000, learning_rate=6e-4, decay_share=0.9, warm_up=300), MILD),
)
# Each set's share of the samples on a face, and of those without one.
SHARES = {
    "300w": (0.26, 0.015),
    "merl-rav": (0.32, 0),
    "300w-lp": (0.04, 0.01),
    "cofw": (0.07, 0.02),
    "fairface": (0.15, 0),
    "cew": (0.015, 0),
    "renders": (0.1, 0),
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
    # These two take their points from a 3D model, and not from a person's judgement.
    return own | {
        key: dataclasses.replace(own[key], convention=key) for key in ("300w-lp", "renders")
    }


def sampler_of(faces, augmentation):
    chosen = [
        dataclasses.replace(source, share=SHARES[key][0], background_share=SHARES[key][1])
        for key, source in faces.items()
    ]
    settings = dataclasses.replace(augmentation, occluders=sets.occluders(faces["cofw"].labels))
    sampler = Sampler(chosen, settings, cached_faces=10**6)
    sampler.read_all()
    return sampler


def show(step, model):
    names = ("300w", "merl-rav")
    errors = (jfc.evaluate(model, sets.split(name)[1]).figures["nme"] for name in names)
    print(f"step {step}: validation NME", *map("{} {:.3f}".format, names, errors), flush=True)


def trained(rounds=None, effort=1.0, batch_size=256):
    """The model after some rounds, or all. `effort` scales the steps."""
    teacher = kept("large-0", lambda: jfc.load("default").replace(detail_model=None))
    model = grown(teacher, config_from(teacher))
    for number, (schedule, augmentation) in enumerate(ROUNDS[:rounds], 1):
        name, steps = f"large-{number}", math.ceil(effort * schedule.steps)
        schedule = dataclasses.replace(
            schedule,
            steps=steps,
            batch_size=batch_size,
            seed=number,
            workers=sets.WORKERS,
            save_every=250,
        )

        def train(
            start=model, teacher=teacher, name=name, schedule=schedule, augmentation=augmentation
        ):
            sampler = sampler_of(sources(teacher, name, effort), augmentation)
            return train_descriptors(start, sampler, schedule, sets.RUNS / f"{name}-state", show)

        teacher = model = kept(name, train)
    return model


if __name__ == "__main__":
    processor.use_all_cores()
    trained(*map(int, sys.argv[1:]))
