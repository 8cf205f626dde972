import cv2
import jax
import numpy as np
import pytest

import jfacecascade as jfc
from jfacecascade.detector.suppression import are_faces
from jfacecascade.evaluation.metrics import box_iou

from conftest import BOX, distance


def test_detects_faces_of_several_sizes_and_none_elsewhere(default, portrait):
    scene, truth = np.full((480, 640, 3), 120, np.uint8), []
    for zoom, left in ((0.6, 0), (0.35, 320), (0.2, 520)):
        small = cv2.resize(portrait, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        scene[: len(small), left : left + small.shape[1]] = small
        truth.append(BOX * zoom + [left, 0, 0, 0])
    faces = jfc.predict(default, [portrait[380:], scene, np.zeros((1, 900), np.uint8)])
    assert faces.image_index.tolist() == [1, 1, 1]
    assert box_iou(np.array(truth), faces.box).max(1).min() > 0.6
    assert box_iou(np.array(truth), jfc.detect([scene])[0]).max(1).min() > 0.6

    on_device = jfc.detect_and_apply(jfc.load("detector"), default, np.stack([0 * scene, scene]))
    assert on_device.image_index[on_device.valid].tolist() == [1, 1, 1]
    assert box_iou(np.array(truth), np.asarray(on_device.box[on_device.valid])).max(1).min() > 0.6


@pytest.mark.parametrize("array", [np.array, jax.numpy.array])
@pytest.mark.parametrize(
    ("scores", "kept"),
    [
        ([0.999, 0.6, 0.9], [True, False, True]),  # an eye in a face
        ([0.3, 0.999, 0.9], [False, True, True]),  # a face in a false box
        ([1.0, 1.0, 0.001], [True, False, False]),
    ],
)
def test_of_a_box_inside_another_the_cascade_keeps_one(array, scores, kept):
    boxes = array([[0.0, 0, 100, 100], [20, 20, 30, 30], [120, 0, 30, 30]])
    assert are_faces(boxes, array([0.97, 0.98, 0.95]), array(scores)).tolist() == kept


@pytest.mark.parametrize(
    "window", [np.s_[120:335, 175:350], np.s_[:, 205:]], ids=["filling", "cut"]
)
def test_detects_a_face_that_fills_the_frame_or_is_cut_by_it(default, portrait, face, window):
    found = jfc.predict(default, [portrait[window]])
    assert len(found) == 1
    assert (
        distance(
            found.landmarks[0, 27:] + [window[1].start, window[0].start or 0], face.landmarks[27:]
        )
        < 0.02
    )
