"""The shipped checkpoints keep the figures in docs/accuracy.md, less a small margin."""

import functools

import numpy as np
import pytest

import jfacecascade as jfc
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.io.labels.table import concatenate

from accuracy.detection import with_the_right_roll
from conftest import DATA, needs_data

pytestmark = [needs_data, pytest.mark.slow]


@pytest.mark.parametrize(
    ("checkpoint", "files", "nme", "recall"),
    [
        ("default", ["300w/common", "300w/challenging"], 3.58, 0),
        ("default", ["cofw/test68"], 4.2, 0.68),
        ("cofw", ["cofw/test"], 5.1, 0.79),
        ("cofw", ["cofw/test-detected"], 5.15, 0.78),
        ("cofw-paper", ["cofw/test"], 6.4, 0.54),
        ("cofw-paper", ["cofw/test-detected"], 7.3, 0.51),
    ],
)
def test_landmarks_and_occlusion(checkpoint, files, nme, recall):
    labels = concatenate([jfc.read_labels(DATA / f"{name}.json") for name in files])
    figures = jfc.evaluate(jfc.load(checkpoint), labels).figures
    assert figures["nme"] < nme
    assert figures.get("occlusion_recall", 0) >= recall


def test_multiview_on_300w_common():
    labels = jfc.read_labels(DATA / "300w/common.json")
    result = jfc.evaluate(jfc.load("multiview"), labels, batch_size=1)
    eyes = np.linalg.norm(labels.points[:, 36:42].mean(1) - labels.points[:, 42:48].mean(1), axis=1)
    assert np.mean(jfc.nme(result.faces.landmarks, result.labels.points, eyes) < 10) >= 0.983


def test_multiview_on_turned_heads():
    """Pointing'04's nominal 60° looks like about 45°, so this asks only for a clear turn the right way."""
    labels = jfc.read_labels(DATA / "pointing04/test.json")
    labels = labels[np.abs(labels.poses[:, 1]) >= 60][::4]
    yaws = jfc.evaluate(jfc.load("multiview"), labels, batch_size=1).faces.pose[:, 1]
    assert np.mean(yaws * np.sign(labels.poses[:, 1]) > 30) > 0.9


def test_detection_on_cofw(default):
    labels = jfc.read_labels(DATA / "cofw/test.json")
    faces = jfc.predict(default, [jfc.read_image(path, grey=True) for path in labels.paths])
    own = faces.image_index == np.arange(len(labels))[:, None]
    assert np.mean((box_iou(labels.boxes, faces.box) * own).max(1) >= 0.3) >= 0.98


@pytest.mark.parametrize("degrees", [45, 90, 180])
def test_turned_faces_get_their_roll(default, degrees):
    labels = jfc.read_labels(DATA / "300w/common.json")[::5]
    right, wrong = with_the_right_roll(functools.partial(jfc.predict, default), labels, degrees)
    assert right >= 0.96
    assert wrong <= 0.01
