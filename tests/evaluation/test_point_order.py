import json

import numpy as np
import pytest

import jfacecascade as jfc
from jfacecascade.evaluation.point_order import check_same_points
from jfacecascade.geometry.layouts import IBUG68
from jfacecascade.geometry.rotations import rotation_from_pose
from jfacecascade.io.labels.table import concatenate

from conftest import BOX, warped_portraits, write_coco

# As in XM2VTS and MUCT, a shorter outline comes first, and the eyes come before the nose.
SHIFTED = [*range(15), *range(17, 27), 15, 16, *range(36, 48), *range(27, 36), *range(48, 68)]
EYES_SWAPPED = [*range(36), *range(42, 48), *range(36, 42), *range(48, 68)]


def labels_of(tmp_path, points, **info):
    keypoints = np.dstack([points, np.full(np.shape(points)[:2], 2)])
    path = write_coco(
        tmp_path / "a.json", ["a.png"] * len(points), [BOX] * len(points), keypoints, **info
    )
    return jfc.read_labels(path)


@pytest.mark.parametrize("order", [SHIFTED, EYES_SWAPPED, list(IBUG68.mirror)])
@pytest.mark.parametrize("name", [None, "xm2vts68", "ibug68"])
def test_another_order_is_refused_whatever_it_is_called(default, tmp_path, face, order, name):
    with pytest.raises(jfc.InputError, match="the layouts differ"):
        jfc.evaluate(default, labels_of(tmp_path, [face.landmarks[order]], layout=name))


def test_a_subset_of_another_order_is_refused(tmp_path, face):
    with pytest.raises(jfc.InputError, match="the layouts differ"):
        jfc.evaluate(jfc.load("multiview"), labels_of(tmp_path, [face.landmarks[SHIFTED]]))


@pytest.mark.parametrize("pose", [(0, 0, 180), (0, 90, 0), (50, -70, 30), (-60, 0, 90)])
def test_a_clip_of_one_extreme_face_is_in_order(default, tmp_path, pose):
    head = default.shape_model
    screaming = head.mean + head.basis[head.identity_count + head.expression_names.index("jawOpen")]
    points = np.asarray(screaming @ rotation_from_pose(np.array(pose, float)).T)[:, :2] * [1, -1]
    check_same_points(default, labels_of(tmp_path, [points + 300] * 200, layout="multi-pie"))


@pytest.mark.slow
def test_a_model_trained_on_another_order_evaluates_on_that_alone(tmp_path, portrait, face, coarse):
    path = warped_portraits(tmp_path, portrait, face.landmarks[SHIFTED], 6)
    model = jfc.train(path, checkpoint=coarse).model
    for info in ({}, {"layout": "xm2vts68"}):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"info": info}))
        assert jfc.evaluate(model, path).figures["nme"] < 4
    with pytest.raises(jfc.InputError, match="the layouts differ"):
        jfc.evaluate(model, labels_of(tmp_path, [face.landmarks]))


def test_files_in_two_orders_are_not_trained_on_together(tmp_path, face):
    usual, other = (labels_of(tmp_path, [face.landmarks[o]] * 20) for o in (slice(None), SHIFTED))
    assert len(concatenate([usual, usual.replace(points=usual.points * [0.7, 1])])) == 40
    with pytest.raises(jfc.InputError, match="the layouts differ"):
        concatenate([usual, other])
