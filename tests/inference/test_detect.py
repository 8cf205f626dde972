import cv2
import jax
import numpy as np
import pytest
import scipy.special

import jfacecascade as jfc
from jfacecascade.detector.suppression import are_faces
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.geometry.rotations import wrapped

from conftest import BOX, SIDE, distance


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


def pasted(scene, portrait, zoom, x, y):
    """Paste the head into the scene, and give its box there."""
    head = cv2.resize(
        portrait[40:400, 110:420, 1], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA
    )
    scene[y : y + len(head), x : x + head.shape[1]] = head
    return (BOX - [110, 40, 0, 0]) * zoom + [x, y, 0, 0]


@pytest.mark.parametrize("shape", [(2400, 5000), (900, 16000)])
def test_each_face_of_a_large_photo_is_found_once_at_any_size_and_place(default, portrait, shape):
    scene, rng = np.full(shape, 120, np.uint8), np.random.default_rng(0)
    truth = [pasted(scene, portrait, side / SIDE, x, 200) for side, x in ((220, 1400), (380, 2700))]
    for x in range(0, shape[1] - 130, 130):
        y = rng.integers(100) if x % 260 else shape[0] - 80
        truth.append(
            pasted(scene, portrait, 44 / SIDE, x, y) if shape[0] > 1000 or y < 100 else truth[0]
        )
    truth, faces = np.unique(truth, axis=0), jfc.predict(default, [scene])
    assert len(faces) == len(truth)
    assert box_iou(truth, faces.box).max(1).min() > 0.5


def test_detections_that_the_score_rejects_are_dropped(default, portrait):
    lower = jfc.predict(default, [portrait]).score[0]
    bias = scipy.special.logit(0.15) - scipy.special.logit(np.float64(lower))
    doubting = default.replace(assessment_map=default.assessment_map.at[-1, -1].add(float(bias)))
    assert len(jfc.predict(doubting, [portrait])) == 0
    assert len(jfc.predict(doubting, [portrait], min_score=0.05)) == 1
    assert len(jfc.predict(doubting, [portrait], [BOX])) == 1


def test_predict_uses_the_detector_that_it_is_given(default, portrait):
    detector = jfc.load("detector")
    head = detector.scan.head.replace(bias=detector.scan.head.bias - 99)
    blind = detector.replace(scan=detector.scan.replace(head=head))
    assert [len(jfc.predict(default, [portrait], detector=own)) for own in (detector, blind)] == [
        1,
        0,
    ]
    with pytest.raises(jfc.InputError, match="detector must be"):
        jfc.predict(default, [portrait], detector=default)


@pytest.mark.parametrize("on_device", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_turned_face_gets_its_true_roll(default, portrait, face, on_device):
    rolls = np.array([0, 50, 90, 135, 180, -100, -60])
    turns = [
        cv2.getRotationMatrix2D((262, 222), -roll, 0.6) - [0, 0, 120] for roll in rolls.tolist()
    ]
    images = np.stack([cv2.warpAffine(portrait, turn, (240, 240)) for turn in turns])
    if on_device:
        faces = jfc.detect_and_apply(jfc.load("detector"), default, images, 2)
    else:
        faces = jfc.predict(default, images)
    faces = faces[faces.valid]
    assert faces.image_index.tolist() == list(range(len(rolls)))
    # This portrait's jaw has two fits, 3% apart, and the box picks one even when it is upright.
    for found, turn in zip(faces.landmarks[:, 17:], turns, strict=True):
        assert distance(found, face.landmarks[17:] @ turn[:, :2].T + turn[:, 2]) < 0.6 * 0.015


def test_the_detector_alone_gives_the_roll(portrait):
    small = cv2.resize(portrait[70:380, 107:417], (120, 120), interpolation=cv2.INTER_AREA)
    find = jax.jit(jax.vmap(lambda image: jfc.find_faces(jfc.load("detector"), image, 1)))
    found = find(np.stack([np.rot90(small, -turns) for turns in range(4)]))
    assert found.valid.all()
    assert np.abs(wrapped(found.roll[:, 0] - 90 * np.arange(4))).max() < 12


def test_a_stored_detector_that_knows_only_upright_faces_finds_them(portrait):
    detector = jfc.load("detector")
    scan, close = (
        own.replace(head=jax.tree.map(lambda field, kept=kept: field[..., kept], own.head))
        for own, kept in ((detector.scan, np.r_[0, 4:8]), (detector.close_look, np.r_[:5]))
    )
    found = jax.jit(jfc.find_faces)(jfc.Detector(scan, close), portrait[::4, ::4])
    assert box_iou(np.asarray(found.box[:1]), BOX[None] / 4) > 0.6
    assert found.roll[0] == 0
