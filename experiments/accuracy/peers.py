"""The accuracy of dlib and MediaPipe.

Each gets a rule that is fitted on training faces: dlib the shift and scale of its box, and MediaPipe
its 68 nearest mesh points.
"""

import functools
import itertools

import numpy as np

import jfacecascade as jfc
from jfacecascade.evaluation.evaluate import Evaluation
from jfacecascade.evaluation.matching import Answers

from support import report, sets
from support.peers import dlib_points, mesh_points, nearest_mesh_points


def errors(points, labels, normaliser):
    """NME over the faces for which the peer gave an answer."""
    answered = np.isfinite(points).all((1, 2))
    faces = Answers(answered, points, None, np.nan * labels.poses)
    return Evaluation(faces, labels, normaliser).errors[answered], answered.mean()


@functools.cache
def rules():
    train = sets.labels("merl-rav-train")[::40]
    boxes = itertools.product((0.05, 0.12), (0.9, 1.0))
    box = min(boxes, key=lambda rule: errors(dlib_points(train, *rule), train, "box")[0].mean())
    return box, nearest_mesh_points()


def answers(labels):
    box, nearest = rules()
    return {"dlib": dlib_points(labels, *box), "MediaPipe": mesh_points(labels)[:, nearest]}


if __name__ == "__main__":
    rows = []
    for name, labels, normaliser in (
        ("300-W full", sets.full_300w(), "eyes"),
        ("COFW-68", sets.labels("cofw-68"), "eyes"),
        ("MERL-RAV", sets.labels("merl-rav-test"), "box"),
    ):
        for peer, points in answers(labels).items():
            each, answered = errors(points, labels, normaliser)
            shares = map(report.percent, (jfc.failure_rate(each), answered))
            rows.append([name, peer, float(each.mean()), *shares])
    report.table(["faces", "peer", "NME", "failures", "answered"], rows)
