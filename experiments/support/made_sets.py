"""Training faces whose labels are made here: model-labelled photos, and renders of the 3D head.

Each set is made once, and kept under `JFC_RUNS` by the name that the recipe gives it.
"""

import dataclasses
import functools
import os

import cv2
import jax
import loky
import numpy as np

import jfacecascade as jfc
from jfacecascade.io.atomic import replacing
from jfacecascade.io.labels.table import LabelledFace, collect
from jfacecascade.training.batches import Source
from jfacecascade.training.head_mesh import EYELIDS
from jfacecascade.training.model_labelling import model_labelled

from rendering.head import Head
from support import scenes, sets

RENDERS_AT_ONCE = 500


def kept(name, make):
    if not (folder := sets.RUNS / name).exists():
        jfc.save(make(), folder)
    return jfc.load(folder)


def show(name, step, models):
    """Keep a run's models where they can be looked at."""
    jfc.save(models, sets.RUNS / f"{name}-so-far")
    print(name, "saved step", step, flush=True)


def kept_arrays(name, make):
    if not (file := sets.RUNS / f"{name}.npz").exists():
        arrays = make()
        with replacing(file) as draft:
            np.savez(draft, **arrays)
    return dict(np.load(file))


def labelled_by(teacher, name, faces):
    def make():
        source = model_labelled(teacher, faces.replace(image_ids=np.arange(len(faces))))
        own = {"rows": source.labels.image_ids, "outlines": source.outlines}
        own |= {"visibility": source.visibility, "self_occlusion": source.self_occlusion}
        return own | {
            field: getattr(source.labels, field) for field in ("boxes", "points", "flags")
        }

    arrays = kept_arrays(name, make)
    fields = {field: arrays.pop(field) for field in ("boxes", "points", "flags")}
    labels = faces[arrays.pop("rows")].replace(**fields, layout=teacher.layout)
    return Source(labels, **arrays)


def wider_faces():
    """Those of the training photos that are large enough to be labelled."""
    entries = (
        LabelledFace(path, np.full((68, 2), np.nan), box=row[:4])
        for path, rows in scenes.wider("train").items()
        for row in rows[(rows[:, 4] >= scenes.CONFIDENT) & (rows[:, 3] >= 60)]
    )
    return collect(sets.UNPACKED, entries)


def with_eyes_shut(source):
    """CEW says that they are, and a model leaves a gap. The lashes lie nearer to its lower lid."""
    points = source.labels.points.copy()
    for upper, lower in EYELIDS.values():
        points[:, upper] = points[:, lower] = 0.3 * points[:, upper] + 0.7 * points[:, lower]
    return dataclasses.replace(source, labels=source.labels.replace(points=points))


def cew():
    """The training faces, and the fifth that is held out."""
    faces = sets.labels("cew-train")
    held = np.arange(len(faces)) % 5 == 4
    return faces[~held], faces[held]


@jax.jit
def fitted(shape_model, landmarks):
    return jax.lax.map(functools.partial(jfc.fit_pose_shape, shape_model), landmarks, batch_size=32)


def at_rest(source, shape_model):
    """The faces that can be rendered again: frontal and uncovered, with open eyes and a shut mouth."""
    fit = fitted(shape_model, source.outlines)
    named = dict(
        zip(
            shape_model.expression_names,
            np.asarray(fit.coefficients).T[shape_model.identity_count :],
            strict=True,
        )
    )
    lips = np.linalg.norm(source.outlines[:, 62] - source.outlines[:, 66], axis=1) / fit.scale
    calm = [named[f"{stem}_{side}"] < 0.45 for stem in ("eyeBlink", "mouthSmile") for side in "LR"]
    frontal = np.abs(fit.pose[:, :2]).max(1) < 18
    return source[np.all([frontal, lips < 2.5, source.visibility[:, 17:].min(1) > 0.6, *calm], 0)]


@functools.cache
def _renderer(commercial):
    from rendering.faces import Renderer  # which needs OpenGL

    cv2.setNumThreads(0)
    if commercial:
        return Renderer(Head(pitch=0), scenes.open_grounds())
    return Renderer(Head(), scenes.grounds(list(scenes.wider("train").items())[::6]))


def _render_some(name, commercial, paths, landmarks, numbers):
    def make():
        (folder := sets.RUNS / name).mkdir(parents=True, exist_ok=True)
        rows = []
        for number in numbers:
            person, rng = number % len(paths), np.random.default_rng(number)
            picture, row = _renderer(commercial).render(
                rng, jfc.read_image(paths[person]), landmarks[person]
            )
            cv2.imwrite(str(folder / f"{number}.jpg"), picture[..., ::-1])
            rows.append(row | {"person": person})
        return jax.tree.map(lambda *each: np.stack(each), *rows)

    return kept_arrays(f"{name}/from-{numbers.start}-to-{numbers.stop}", make)


def rendered(name, people, count, commercial=False):
    """`count` renders of the people in turn, and all their labels by name."""
    runs = [
        range(count)[first : first + RENDERS_AT_ONCE] for first in range(0, count, RENDERS_AT_ONCE)
    ]
    some = functools.partial(_render_some, name, commercial, people.labels.paths, people.outlines)
    one_thread = {"LP_NUM_THREADS": "0", "OMP_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}
    with loky.ProcessPoolExecutor(min(os.cpu_count(), len(runs)), env=one_thread) as pool:
        truth = jax.tree.map(lambda *parts: np.concatenate(parts), *pool.map(some, runs))
    faces = (
        LabelledFace(sets.RUNS / name / f"{number}.jpg", points)
        for number, points in enumerate(truth["points"])
    )
    labels = sets.with_tight_boxes(collect(sets.RUNS / name, faces))
    hidden = truth["hidden"].astype(np.float32)
    return Source(labels, visibility=1 - hidden, self_occlusion=hidden), truth
