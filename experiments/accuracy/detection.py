"""Recall and false faces of `predict` without boxes, and what its boxes cost the landmarks.

Takes a checkpoint, whose own detector it uses, and another `min_score`.
"""

import functools
import json
import sys

import cv2
import numpy as np

import jfacecascade as jfc
from jfacecascade.detector.suppression import MIN_SCORE
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.geometry.rotations import wrapped
from jfacecascade.runtime.batching import grouped

from support import report, scenes, sets


def matches(predict, images, boxes):
    """Each image's boxes in turn: whether a face was found there, and the faces of those."""
    hits, faces = [], []
    for some in grouped(zip(images, boxes, strict=True), 128):
        found = predict([image for image, _ in some])
        for index, (_, own) in enumerate(some):
            overlaps = box_iou(np.reshape(own, (-1, 4)), found.box) * (found.image_index == index)
            for row in overlaps:
                hits.append(row.max(initial=0) >= 0.3)
                faces += [found[row.argmax()]] if hits[-1] else []
    return np.array(hits), faces


def in_labelled_sets(predict, model):
    for name, labels in {
        "COFW": sets.labels("cofw-test"),
        "Pointing'04": sets.labels("pointing04"),
        "300-W full": sets.full_300w(),
        "COFW-68": sets.labels("cofw-68"),
    }.items():
        hit, faces = matches(predict, map(jfc.read_image, labels.paths), labels.boxes)
        errors = ["", ""]
        if labels.layout == model.layout:
            ours = labels[hit].replace(boxes=np.array([face.box for face in faces]))
            errors = [jfc.evaluate(model, own).figures["nme"] for own in (labels[hit], ours)]
        yield [name, report.percent(hit.mean()), *errors]


def in_scenes(predict, photos):
    """Whether each face of 40 px is found; and the false faces in the face-free windows, and their count."""
    faces = (
        rows[(rows[:, 4] >= scenes.CONFIDENT) & (rows[:, 2:4].prod(1) >= 40**2), :4]
        for rows in photos.values()
    )
    empty = [
        window.copy()
        for path, rows in photos.items()
        for window in scenes.face_free(jfc.read_image(path), rows)
    ]
    return matches(predict, map(jfc.read_image, photos), faces)[0], len(predict(empty)), len(empty)


def with_the_right_roll(predict, labels, degrees):
    """The shares of these faces, turned clockwise, that are found with their roll, and with another."""
    sides = np.sqrt(labels.boxes[:, 2:].prod(1))
    centres = labels.boxes[:, :2] + labels.boxes[:, 2:] / 2

    def turned(path, centre, side):
        matrix = cv2.getRotationMatrix2D(centre.tolist(), -degrees, 120 / float(side))
        matrix[:, 2] += 160 - centre
        return cv2.warpAffine(jfc.read_image(path), matrix, (320, 320))

    images = map(turned, labels.paths, centres, sides)
    hit, faces = matches(predict, images, [[100, 100, 120, 120]] * len(labels))
    true, found = (
        scenes.rolls_of(points[:, 36:48], points[:, 48:])
        for points in (
            labels.points[hit],
            np.reshape([face.landmarks for face in faces], (-1, 68, 2)),
        )
    )
    right = np.abs(wrapped(found - true - degrees)) < 20
    return right.sum() / len(labels), (~right).sum() / len(labels)


def by_group(predict):
    """FairFace's recall, and the error that the model expects, in % of the box side."""
    labels = sets.labels("fairface-val")
    notes = json.loads(labels.source.read_bytes())["annotations"]
    hit, faces = matches(predict, map(jfc.read_image, labels.paths), labels.boxes)
    errors = np.array([100 * face.error.mean() / np.sqrt(face.box[2:].prod()) for face in faces])
    for kind in ("race", "age", "gender"):
        groups = np.array([note[kind] for note in notes])
        for name in np.unique(groups):
            own = groups == name
            yield [name, own.sum(), report.percent(hit[own].mean()), float(errors[own[hit]].mean())]


def pets(predict):
    paths = sorted((sets.UNPACKED / "pets/images").glob("*.jpg"))[::5]
    found = (predict(list(map(jfc.read_image, some))) for some in grouped(paths, 128))
    return sum(len(set(own.image_index.tolist())) for own in found), len(paths)


if __name__ == "__main__":
    model = jfc.load(report.checkpoint())
    min_score = float(sys.argv[2]) if sys.argv[2:] else MIN_SCORE
    predict = functools.partial(jfc.predict, model, min_score=min_score)
    hit, false, windows = in_scenes(predict, scenes.wider("test"))
    report.table(
        ["faces", "recall", "NME, given boxes", "NME, our boxes"],
        [
            *in_labelled_sets(predict, model),
            [f"WIDER, {len(hit)} faces", report.percent(hit.mean()), "", ""],
        ],
    )
    print(f"{false} false faces in {windows} face-free windows: {50 * false / windows:.2f} per 50")
    print("a face in {} of {} photos of pets\n".format(*pets(predict)))
    report.table(
        ["turned by", "right roll", "wrong roll"],
        [
            [degrees, *map(report.percent, with_the_right_roll(predict, sets.full_300w(), degrees))]
            for degrees in (0, 45, 90, 135, 180, 270)
        ],
    )
    report.table(["FairFace", "faces", "recall", "expected error"], by_group(predict))
