"""Recipe for `open`. Run `open_detector`'s first. Run it again after a kill, and it continues.

The first round learns from MediaPipe's points and from pasted occluders. Before each later one the model
says what is hidden in those photos, and labels the faces that MediaPipe could not.
"""

import dataclasses
import functools
import math

import numpy as np
import scipy.special

import jfacecascade as jfc
from jfacecascade.cascade.config import init_learned_model
from jfacecascade.geometry.layouts import IBUG68
from jfacecascade.geometry.rotations import pose_from_rotation
from jfacecascade.io.labels.table import concatenate
from jfacecascade.training.batches import Sampler, Source, mean_shape
from jfacecascade.training.descent import Schedule
from jfacecascade.training.learned import train_together

from support import finishing, made_sets, open_sets, processor, samplers, scenes, sets
from support.made_sets import kept
from support.provenance import recorded

ROUNDS = (
    Schedule(6000, 128, 3e-3, decay_share=0.6),
    Schedule(8000, 256, 2.5e-3, decay_share=0.6, seed=1),
    Schedule(20_000, 256, 2.2e-3, decay_share=0.8, seed=2),
)
RENDERS = 20_000
# As `samplers.by_quarter` takes them.
SHARES = {
    "fairface": (0.38, 0.38, 0),
    "cofw": (0.12, 0.12, 0.02),
    "cofw-29": (0.06, 0.06, 0.02),
    "self-labelled": (0.15, 0.17, 0),
    "renders": (0.22, 0.2, 0),
    "hard faces": (0.005, 0.005, 0),
    "false faces": (0.025, 0.025, 0),
}
SAME_FACE = (
    0.035  # MediaPipe's points are dropped where they lie further from the model's, in box sides
)
DATA = (*open_sets.DATA, "ICT-FaceKit", "MediaPipe face landmarker")


def augmentation(usual):
    return dataclasses.replace(
        usual, side=160, occluded_share=usual.occluded_share + 0.12, occluders=open_sets.occluders()
    )


def rechecked(own, taught, number):
    """MediaPipe's faces that the model agrees with, and the model's faces beside those."""
    # The first round was told that all it saw in the photos was visible, so even a doubt counts.
    log_odds = scipy.special.logit(own.visibility.clip(0.01, 0.99)) - (number == 2)
    own = dataclasses.replace(own, visibility=scipy.special.expit(1.5 * log_odds))
    _, ours, theirs = np.intersect1d(own.labels.paths, taught.labels.paths, return_indices=True)
    apart = np.linalg.norm(own.outlines[ours] - taught.outlines[theirs], axis=-1).mean(1)
    same = apart < SAME_FACE * own.labels.boxes[ours, 2:].max(1)
    both, ours = taught[theirs[same]], ours[same]
    both = dataclasses.replace(
        both, visibility=own.visibility[ours], self_occlusion=own.self_occlusion[ours]
    )
    return both, own[np.setdiff1d(np.arange(len(own.labels)), ours)]


@functools.cache
def made_faces(number, effort=1.0):
    """The faces that are labelled for a round and those that are rendered, by name; and the renders' truth."""
    own = {"fairface": open_sets.fairface(), "cofw": open_sets.cofw_68()}
    if number == 1:
        return own, None
    model = learned(number - 1, effort)
    for name, faces in ("cofw", own["cofw"].labels), ("fairface", sets.labels("fairface-train")):
        found = made_sets.labelled_by(model, f"open-{number}-{name}", faces)
        own[name], own["self-labelled"] = rechecked(found, own[name], number)
    if number > 2:
        first, truth = made_faces(2, effort)
        return first | own, truth
    del own["self-labelled"]  # it has seen no profile yet
    people = made_sets.at_rest(own["fairface"], model.shape_model)
    count = math.ceil(effort * RENDERS)
    own["renders"], truth = made_sets.rendered("open-renders", people, count, commercial=True)
    return own, truth


def scene_sources(model):
    photos = scenes.coco("train", commercial=True) | scenes.animals("train")
    return samplers.scene_sources("open-detector", photos, model.mean_shape)


def untrained():
    start = mean_shape(open_sets.fairface())
    model = init_learned_model(samplers.DEFAULT, IBUG68, open_sets.shape_model(), start)
    return model.replace(detector="open-detector")


def learned(number, effort=1.0):
    """The model as optax leaves it after that round."""

    def train():
        model = untrained() if number == 1 else learned(number - 1, effort)
        faces = made_faces(number, effort)[0] | {"cofw-29": Source(open_sets.cofw()[0])}
        faces["hard faces"], faces["false faces"] = scene_sources(model)
        own = samplers.by_quarter(
            faces, SHARES, augmentation(samplers.HARD), augmentation(samplers.MILD)
        )
        schedule = dataclasses.replace(
            finishing.shortened(ROUNDS[number - 1], effort), workers=sets.WORKERS
        )
        state, show = sets.RUNS / f"open-{number}-state", functools.partial(made_sets.show, "open")
        return train_together([model], own, schedule, state, show)[0]

    return kept(f"open-{number}", train)


def build(effort=1.0):
    """`effort` scales the steps."""
    model, (faces, truth) = learned(len(ROUNDS), effort), made_faces(len(ROUNDS), effort)
    poses = np.array(list(map(pose_from_rotation, truth["rotation"][::4])))
    posed = concatenate(
        [faces["renders"].labels[::4].replace(poses=poses), faces["fairface"].labels[::10]]
    )
    model = kept("open-posed", lambda: finishing.with_head_calibrated(model, posed, effort))
    some = {name: source[::4] for name, source in faces.items()} | {"cofw": faces["cofw"]}
    solving = Sampler(list(some.values()), augmentation(samplers.MILD), 20_000)
    shares = {"fairface": (0.12,), "self-labelled": (0.1,), "cofw": (0.2, 0.08), "renders": (0.06,)}
    scored = [
        dataclasses.replace(
            some[name], **dict(zip(("share", "background_share"), own, strict=False))
        )
        for name, own in shares.items()
    ]
    hard, false = scene_sources(model)
    scoring = samplers.score_sampler(
        [*scored, dataclasses.replace(hard, share=0.08), false], open_sets.occluders()
    )
    model = finishing.finished(
        "open", model, solving, scoring, [open_sets.cofw_68(held_out=True).labels], effort
    )
    samples = sum(own.steps * own.batch_size for own in ROUNDS)
    return recorded(model, __file__, DATA, samples, jfc.load("open-detector"))


if __name__ == "__main__":
    processor.use_all_cores()
    jfc.save(build(), sets.CHECKPOINTS / "open", half_precision=True)
