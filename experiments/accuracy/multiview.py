"""`multiview` beside `default`, and what each of its parts buys. It trains the two-class scorers once."""

import dataclasses

import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.geometry.layouts import IBUG68, INNER49
from jfacecascade.inference.demo import portrait
from jfacecascade.inference.predict import as_crop, cut_out, stacked
from jfacecascade.multiview.fit import RESOLUTION, landmark_scores
from jfacecascade.training.batches import Source, mean_shape
from jfacecascade.training.multiview import train_scorers

from recipes import multiview as recipe
from support import report, sets

model, default = jfc.load("multiview"), jfc.load("default")
inner = [IBUG68.names.index(name) for name in INNER49.names]
two_class = train_scorers(
    model.replace(scorers=0 * model.scorers),
    recipe.sampler(),
    recipe.STEPS,
    resume_from=sets.RUNS / "two-class",
    structured=False,
)
# Gradient ascent in effect: each point sees only the scores a pixel away.
ascent = dataclasses.replace(model.search, passes=((1, 1, (1.5, 1.5)),) * 8)
train = sets.split("300w")[0]
typical = mean_shape(Source(train.with_points(INNER49), outlines=train.points))


@jax.jit
def run(model, pixels, place, init):
    state = jfc.run_multiview(model, as_crop(pixels, place), place[:4], init=init)
    return state.landmarks, state.fit.pose


def variants(labels):
    faces = [
        cut_out(jfc.read_image(path), box, jfc.Cropping())
        for path, box in zip(labels.paths, labels.boxes, strict=True)
    ]
    faces = list(zip(*stacked(faces, jfc.Cropping()), strict=True))
    found = jfc.evaluate(default, labels).faces
    cascade = found.landmarks[:, inner]
    boxed = (
        labels.boxes[:, None, :2]
        + labels.boxes[:, None, 2:] / 2
        + typical * np.sqrt(labels.boxes[:, 2:].prod(1))[:, None, None]
    )
    nothing = [None] * len(faces)
    for name, own, starts in (
        ("`multiview`", model, nothing),
        ("two-class SVM scores", two_class, nothing),
        ("local ascent", model.replace(search=ascent), nothing),
        ("local ascent, two-class SVM scores", two_class.replace(search=ascent), nothing),
        ("hidden points counted", model.replace(self_occlusion=False), nothing),
        ("start from the box alone", model, boxed),
        ("start from `default`'s answer", model, cascade),
    ):
        answers = [
            jax.device_get(run(own, *face, start))
            for face, start in zip(faces, starts, strict=True)
        ]
        yield name, *map(np.array, zip(*answers, strict=True))
    yield "`default` alone", cascade, found.pose


rows, full, common = {}, sets.full_300w(), len(sets.labels("300w-common"))
eyes = np.linalg.norm(full.points[:, 36:42].mean(1) - full.points[:, 42:48].mean(1), axis=1)
for name, points, _ in variants(full):
    errors = jfc.nme(points, full.points[:, inner], eyes)
    parts = errors[:common], errors[common:]
    rows[name] = [f"{part.mean():.2f}, {report.percent(np.mean(part < 10))}" for part in parts]
turned = sets.labels("merl-rav-test")
turned = turned[np.abs(jfc.evaluate(default, turned).faces.pose[:, 1]) > 45]
for name, points, _ in variants(turned):
    rows[name].append(
        float(jfc.nme(points, turned.points[:, inner], np.sqrt(turned.boxes[:, 2:].prod(1))).mean())
    )
posed = sets.labels("aflw2000")
posed = posed[np.abs(posed.poses[:, 1]) > 45]
for name, _, poses in variants(posed):
    misses = jfc.angle_errors(poses, posed.poses)[:, 1]
    rows[name].append(f"{misses.mean():.1f}°, {report.percent(np.mean(misses < 15))}")
header = [
    "",
    "300-W common",
    "challenging",
    f"MERL-RAV ({len(turned)})",
    f"AFLW2000 ({len(posed)})",
]
report.table(header, [[name, *row] for name, row in rows.items()])

face = jfc.predict(default, [portrait()])[0]
frame = jfc.Frame(face.offset, face.scale * np.float32([160, 0]))
crop = jfc.crop_face(portrait(), face.box)
window = np.stack(np.meshgrid(*[np.arange(-11, 12)] * 2), -1).reshape(-1, 2)
positions = (
    np.round(frame.from_pixels(face.landmarks[inner]) * RESOLUTION).astype(int)[:, None] + window
)
shown = {"eye corner": 19, "brow": 2, "nose tip": 13, "mouth corner": 31, "lower lip": 40}
axes = report.panels(len(shown), 2, (1.7, 1.8))
for row, own, kind in zip(axes, (model, two_class), ("structured", "two-class"), strict=True):
    scores = landmark_scores(own, crop, frame, face.pose[1], positions)
    for axis, (name, point) in zip(row, shown.items(), strict=True):
        axis.imshow(scores[point].reshape(23, 23))
        axis.set(title=name, xticks=[], yticks=[])
    row[0].set(ylabel=kind)
report.save(axes[0], "score-maps")
