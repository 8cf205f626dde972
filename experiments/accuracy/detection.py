"""Recall and false faces of `predict` without boxes, and what its boxes cost the landmarks.

Takes another `min_score`.
"""

import functools
import sys

import numpy as np

import jfacecascade as jfc
from jfacecascade.detector.suppression import MIN_SCORE
from jfacecascade.evaluation.metrics import box_iou

from support import report, scenes, sets

model = jfc.load("default")
min_score = float(sys.argv[1]) if sys.argv[1:] else MIN_SCORE
predict = functools.partial(jfc.predict, model, min_score=min_score)


def matches(image, boxes):
    """For each box, the best of our boxes and whether it overlaps enough."""
    found = predict([image]).box
    overlaps = box_iou(boxes, np.vstack([found, [-9, -9, 1, 1]]))
    return np.vstack([found, [np.nan] * 4])[overlaps.argmax(1)], overlaps.max(1) >= 0.3


rows = []
for name, labels in {
    "cofw/test.json": sets.labels("cofw-test"),
    "Pointing'04": sets.labels("pointing04"),
    "300-W full": sets.full_300w(),
    "COFW-68": sets.labels("cofw-68"),
}.items():
    ours, hit = map(
        np.concatenate,
        zip(
            *(
                matches(jfc.read_image(p), box[None])
                for p, box in zip(labels.paths, labels.boxes, strict=True)
            ),
            strict=True,
        ),
    )
    rows.append([name, report.percent(hit.mean()), "", ""])
    if labels.layout == model.layout:
        rows[-1][2:] = [
            jfc.evaluate(model, faces[hit]).figures["nme"]
            for faces in (labels, labels.replace(boxes=ours.astype(np.float32)))
        ]

hits, windows, false = [], 0, 0
for path, found in scenes.wider("test").items():
    image = jfc.read_image(path)
    hits += list(
        matches(
            image, found[(found[:, 4] >= scenes.CONFIDENT) & (found[:, 2:4].prod(1) >= 40**2), :4]
        )[1]
    )
    empty = list(scenes.face_free(image, found))
    windows, false = windows + len(empty), false + len(predict(empty))
rows.append([f"WIDER test scenes, {len(hits)} faces", report.percent(np.mean(hits)), "", ""])
report.table(["faces", "recall", "NME, given boxes", "NME, our boxes"], rows)
print(f"{false} false faces in {windows} face-free windows: {50 * false / windows:.2f} per 50")
