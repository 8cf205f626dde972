"""Recipe for the irises, gaze, expressions and mesh. It adds them to `default` and `large`, or to `open`.

Takes "open" for that.
"""

import dataclasses
import functools
import math
import sys

import numpy as np

import jfacecascade as jfc
from jfacecascade.head.details import DetailModel
from jfacecascade.head.expressions import OF_THE_FACE, init_face_network
from jfacecascade.head.eyes import LIDS, init_eye_network
from jfacecascade.training.augment import Augmentation, extent
from jfacecascade.training.batches import Source
from jfacecascade.training.descent import Schedule
from jfacecascade.training.details import eye_loss, face_loss, train_network
from jfacecascade.training.head_mesh import EYELIDS
from jfacecascade.training.model_labelling import model_labelled

from recipes import large
from recipes import open as open_recipe
from rendering.head import Head
from support import detail_sets, open_sets, peers, processor, sets
from support.detail_sets import truth_of, varied
from support.made_sets import kept
from support.provenance import PHOTOS, recorded

TAUGHT_FACES = 12_000
EYE_STEPS, FACE_STEPS = 12_000, 5000
DATA = ("FairFace", "CEW", "MUCT", "SynthesEyes", *(name for name in PHOTOS if name != "300W-LP"))
DATA += ("ICT-FaceKit", "WIDER FACE", "MediaPipe face landmarker")
# How far MediaPipe's blend shapes are believed on photos. It hardly ever raises the others.
TAUGHT = dict.fromkeys(("mouthSmile", "mouthPucker", "mouthUpperUp", "mouthLowerDown"), 0.6)
TAUGHT |= dict.fromkeys(("jawOpen", "browInnerUp", "browOuterUp", "browDown", "mouthFunnel"), 0.3)
UNTAUGHT = 0.05


def augmentation(occluders):
    return Augmentation(
        side=192,
        roll=8,
        wide_roll_share=0,
        stretch=0.02,
        keystone=0,
        box_shift=0.03,
        box_scale=0.05,
        box_lean=0.55,
        occluded_share=0.1,
        gear_share=0.12,
        backlit_share=0.02,
        degraded_share=0.25,
        cut_share=0,
        occluders=occluders,
    )


def render_truth(labels):
    by_name = dict(zip(sets.mesh()["expression_names"], labels["expression"].T, strict=True))
    return truth_of(
        len(labels["iris"]),
        iris=labels["iris"],
        radius=labels["iris_radius"][:, None],
        gaze=labels["gaze"],
        lids=np.transpose(
            [[by_name[f"{stem}_{side}"] for stem in LIDS] for side in "RL"], (2, 0, 1)
        ),
        expression=np.transpose([by_name[name] for name in OF_THE_FACE]),
        weights=1,
    )


def taught(source):
    """The faces that MediaPipe finds, with its answers as their truth."""
    row_of = {path: row for row, path in enumerate(sets.labels("fairface-train").paths)}
    rows = [row_of[path] for path in source.labels.paths]
    answers = {name: field[rows] for name, field in peers.on_fairface().items()}
    eyes = source.outlines[:, [[36, 39], [42, 45]]].mean(2)
    same = np.linalg.norm(answers["iris"] - eyes, axis=-1).max(1) < 0.07 * source.labels.boxes[:, 3]
    iris, radius, shapes = (answers[name][same] for name in ("iris", "radius", "shapes"))
    stems = [name.split("_")[0] for name in OF_THE_FACE]
    expression = np.transpose([peers.blend_shape(shapes, stem) for stem in stems])
    # It never raises the cheeks, which a broad smile does.
    expression[:, np.equal(stems, "cheekSquint")] = (
        0.6 * peers.blend_shape(shapes, "mouthSmile")[:, None] ** 2
    )
    # It reads narrow eyes as half shut, so only what is clear counts.
    blink = peers.blend_shape(shapes, "eyeBlink")
    blink = np.where(blink < 0.45, 0.5 * (blink - 0.15).clip(0), np.where(blink > 0.7, 0.9, np.nan))
    lids = np.column_stack([blink, np.full((len(blink), 2), np.nan)])[:, None]
    weights = [TAUGHT.get(stem, UNTAUGHT) for stem in stems]
    known = {
        "iris": iris,
        "radius": radius,
        "lids": lids,
        "expression": expression,
        "weights": weights,
    }
    return source[same], truth_of(len(iris), **known)


def looking_into_the_lens(model, faces):
    """MUCT's faces with the model's 68 points. People have marked their pupils."""
    source = model_labelled(model, faces.replace(image_ids=np.arange(len(faces))))
    iris = faces.points[source.labels.image_ids][:, [31, 36]]
    return source, truth_of(len(iris), iris=iris, gaze=(0, 0, 1), lids=(0, np.nan, np.nan))


def by_their_lids(faces):
    """Where the labelled lids are clearly apart, or together."""
    upper, lower = np.swapaxes(list(EYELIDS.values()), 0, 1)
    gaps = np.linalg.norm(faces.points[:, upper] - faces.points[:, lower], axis=-1).mean(2)
    gaps /= extent(faces.points)[1].max(1, keepdims=True)
    blink = np.select([gaps > 0.026, gaps < 0.008], [0, 0.9], np.nan)
    return Source(faces), truth_of(len(faces), lids=blink[..., None] * (1, np.nan, np.nan))


def research_samples(model, effort):
    """Each set's samples of eyes and of faces."""
    made, renders = large.made_faces(len(large.ROUNDS), effort)
    settings, cew = augmentation(sets.occluders(sets.split("cofw")[0])), made["cew"]
    faces = {
        "renders": (made["renders"], render_truth(renders), 3),
        "fairface": (*taught(made["fairface"][:TAUGHT_FACES]), 2),
        "shut": (cew, truth_of(len(cew.labels), lids=(1, np.nan, np.nan)), 6),
        "300w": (*by_their_lids(sets.split("300w")[0]), 2),
        "merl-rav": (*by_their_lids(sets.split("merl-rav")[0]), 1),
        "muct": (*looking_into_the_lens(model, detail_sets.muct()[0]), 12),
    }
    own = {name: varied(model, *each, settings) for name, each in faces.items()}
    # Were they all left to look into the lens, the network would learn to know MUCT by its light.
    own["muct"] = detail_sets.with_gaze_moved(own["muct"][0]), None
    return own | {"syntheseyes": (detail_sets.syntheseyes("train", 3), None)}


def open_samples(model, effort):
    made, renders = open_recipe.made_faces(len(open_recipe.ROUNDS), effort)
    photos, truth = taught(made["fairface"])
    faces = {
        "renders": (made["renders"], render_truth(renders), 3),
        "fairface": (*taught(photos[: 2 * TAUGHT_FACES]), 1),
        "shut": (*taught(photos[truth.lids[:, 0, 0] > 0.5]), 8),
    }
    return {
        name: varied(model, *each, augmentation(open_sets.occluders()))
        for name, each in faces.items()
    }


def schedule(steps, effort):
    return Schedule(
        math.ceil(effort * steps), 512, 3e-3, 0.1, chunk_size=128, part_size=256, decay_share=0.8
    )


def trained_eyes(own, effort):
    shares = {"renders": 0.27, "syntheseyes": 0.17, "fairface": 0.24, "muct": 0.1}
    shares |= {"shut": 0.11, "300w": 0.05, "merl-rav": 0.09}
    chosen = [(own[name][0], share) for name, share in shares.items() if name in own]
    return train_network(
        init_eye_network(np.random.default_rng(0)), eye_loss, chosen, schedule(EYE_STEPS, effort)
    )


def trained_face(own, effort):
    chosen = [(own["renders"][1], 0.7), (own["fairface"][1], 0.3)]
    return train_network(
        init_face_network(np.random.default_rng(0)), face_loss, chosen, schedule(FACE_STEPS, effort)
    )


def with_details(model, eyes, face, effort=1.0):
    is_open = model.detector == "open-detector"
    surface = (Head(pitch=0) if is_open else Head()).surface()
    details = DetailModel(eyes, face, surface.expressions[:, surface.anchors], surface)
    count = sum(
        own.steps * own.batch_size for own in (schedule(n, effort) for n in (EYE_STEPS, FACE_STEPS))
    )
    record = recorded(model, __file__, open_recipe.DATA if is_open else DATA, count).provenance
    others = tuple(own for own in model.provenance.built_on if own.recipe != record.recipe)
    provenance = dataclasses.replace(model.provenance, built_on=others).inheriting(record)
    return model.replace(detail_model=details, provenance=provenance)


def networks(name, effort=1.0):
    """They learn on the landmarks of that checkpoint."""
    samples = open_samples if name == "open" else research_samples
    own = functools.cache(lambda: samples(jfc.load(name).replace(detail_model=None), effort))
    return (
        kept(f"{name}-eye-network", lambda: trained_eyes(own(), effort)),
        kept(f"{name}-face-network", lambda: trained_face(own(), effort)),
    )


if __name__ == "__main__":
    processor.use_all_cores()
    names = ["open"] if sys.argv[1:] == ["open"] else ["default", "large"]
    both = networks(names[0])
    for name in names:
        jfc.save(with_details(jfc.load(name), *both), sets.CHECKPOINTS / name, half_precision=True)
