"""Recipe for `large`. Run `detector`'s first. Run it again after a kill, and it continues.

It grows from the `default` of an earlier commit, in rounds. FairFace and CEW are labelled anew before each,
and WIDER FACE too from the second on. Today's `default` learns from it meanwhile, on the same samples.
"""

import dataclasses
import functools
import math
import subprocess

import jfacecascade as jfc
from jfacecascade.cascade.config import CascadeConfig, config_of, init_learned_model
from jfacecascade.training.batches import Source
from jfacecascade.training.descent import Schedule
from jfacecascade.training.growth import grown
from jfacecascade.training.learned import train_together

from support import finishing, made_sets, processor, samplers, sets
from support.made_sets import kept
from support.provenance import PHOTOS, recorded

ANCESTOR = "ebac85c"
WIDTH = {"hidden": 192, "channels": 96}
FINE_VIEW = (152, 104.0)
RENDERS = 16_000
ROUNDS = (
    Schedule(10_000, 256, 2e-3, warm_up=200, decay_share=0.6, save_every=250),
    Schedule(16_000, 256, 1.5e-3, warm_up=300, decay_share=0.8, save_every=250, seed=1),
)
# As `samplers.by_quarter` takes them.
SHARES = {
    "300w": (0.24, 0.32, 0.015),
    "merl-rav": (0.31, 0.37, 0),
    "300w-lp": (0.04, 0.03, 0.01),
    "cofw": (0.07, 0.07, 0.02),
    "fairface": (0.18, 0.09, 0),
    "cew": (0.015, 0.015, 0),
    "renders": (0.1, 0.06, 0),
    "wider": (0.07, 0.05, 0),
    "hard faces": (0.015, 0.015, 0),
    "false faces": (0.025, 0.025, 0),
}
DATA = (*PHOTOS, "FairFace", "CEW", "WIDER FACE", "YuNet", "ICT-FaceKit")


def ancestor():
    def from_git():
        (folder := sets.RUNS / ANCESTOR).mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(
            ["git", "archive", f"{ANCESTOR}:checkpoints/default"], cwd=sets.ROOT
        )
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        return jfc.load(folder).replace(detail_model=None)

    return kept("large-0", from_git)


def config_from(small):
    """Twice as wide, with two more stages at finer detail. More looks bought more than more blocks."""
    whole, *rest = (dataclasses.replace(own, **WIDTH) for own in config_of(small).stages)
    return CascadeConfig(
        (
            dataclasses.replace(whole, patches=(*whole.patches, (0, 8))),
            *rest,
            jfc.StageConfig(((0, 10), (1, 10)), FINE_VIEW, turn_upright=True, **WIDTH),
            jfc.StageConfig(((0, 10), (1, 8)), FINE_VIEW, **WIDTH),
        ),
        jfc.Cropping(320, 196),
        fit_rounds=(1, 1, 0, 0, 0, 1),
    )


def made_faces(number, effort=1.0):
    """The faces that are labelled for a round and those that are rendered, by name; and the renders' truth."""
    teacher = ancestor() if number == 1 else learned(number - 1, effort)[0]
    fairface = made_sets.labelled_by(
        teacher, f"large-{number}-fairface", sets.labels("fairface-train")
    )
    cew = made_sets.labelled_by(teacher, f"large-{number}-cew", made_sets.cew()[0])
    own = {"fairface": fairface, "cew": made_sets.with_eyes_shut(cew)}
    if number > 1:
        first, truth = made_faces(1, effort)
        wider = made_sets.labelled_by(teacher, f"large-{number}-wider", made_sets.wider_faces())
        return first | own | {"wider": wider}, truth
    people = made_sets.at_rest(fairface, teacher.shape_model)
    own["renders"], truth = made_sets.rendered(
        "large-1-renders", people, math.ceil(effort * RENDERS)
    )
    return own, truth


def samplers_for(number, effort=1.0):
    faces = {key: Source(sets.split(key)[0]) for key in ("300w", "merl-rav", "300w-lp", "cofw")}
    faces |= made_faces(number, effort)[0]
    faces["hard faces"], faces["false faces"] = samplers.research_scene_sources(
        ancestor().mean_shape
    )
    # These two take their points from a 3D model, and not from a person's judgement.
    faces |= {
        key: dataclasses.replace(faces[key], convention=key) for key in ("300w-lp", "renders")
    }
    hard = dataclasses.replace(samplers.HARD, occluders=sets.occluders(faces["cofw"].labels))
    return samplers.by_quarter(faces, SHARES, hard, samplers.MILD)


def untrained():
    small = ancestor()
    student = init_learned_model(
        samplers.DEFAULT, small.layout, small.shape_model, small.mean_shape
    )
    return [grown(small, config_from(small)), student]


def learned(number, effort=1.0):
    """`large` and its student, as optax leaves them after that round."""

    def train():
        models = untrained() if number == 1 else learned(number - 1, effort)
        schedule = dataclasses.replace(
            finishing.shortened(ROUNDS[number - 1], effort), workers=sets.WORKERS
        )
        state = sets.RUNS / f"large-{number}-state"
        show = functools.partial(made_sets.show, "large")
        return train_together(models, samplers_for(number, effort), schedule, state, show)

    return kept(f"large-{number}", train)


def with_record(model, recipe, samples=0):
    samples += sum(own.steps * own.batch_size for own in ROUNDS)
    return recorded(model, recipe, DATA, samples, ancestor(), jfc.load("detector"))


def build(effort=1.0):
    """`effort` scales the steps."""
    model = finishing.finished_for_research(
        "large", learned(len(ROUNDS), effort)[0], samplers.MILD, effort
    )
    return with_record(model, __file__)


if __name__ == "__main__":
    processor.use_all_cores()
    jfc.save(build(), sets.CHECKPOINTS / "large", half_precision=True)
