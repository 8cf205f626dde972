import numpy as np
import pytest

import jfacecascade as jfc
from jfacecascade.evaluation.metrics import box_iou


def test_nme_leaves_out_points_without_a_position():
    truth = np.array([[[0, 0], [10, 0], [np.nan, np.nan]]])
    np.testing.assert_allclose(
        jfc.nme(np.array([[[3, 4], [10, 1], [99, 99]]]), truth, np.array([50])), [6]
    )


def test_auc_is_the_area_under_the_cumulative_curve(rng):
    errors, grid = rng.gamma(3, 2, 500), np.linspace(0, 10, 5001)
    assert jfc.auc(errors) == pytest.approx(
        np.trapezoid((errors <= grid[:, None]).mean(1), grid) / 10, abs=1e-3
    )
    assert jfc.failure_rate(np.array([1, 10, 10.1, np.nan])) == 0.5


def test_recall_against_trying_every_threshold(rng):
    for _ in range(20):
        hidden = rng.random(300) < 0.3
        visibility = np.clip(rng.normal(0.8 - 0.5 * hidden, 0.25), 0, 1).round(1)  # with ties
        called = [visibility <= threshold for threshold in np.unique(visibility)]
        best = max(
            [hidden[c].sum() / hidden.sum() for c in called if hidden[c].mean() >= 0.8], default=0
        )
        assert jfc.occlusion_recall(visibility, hidden) == pytest.approx(best)


def test_calibration_error(rng):
    probability = rng.random(200_000)
    outcome = rng.random(200_000) < probability
    assert jfc.calibration_error(probability, outcome) < 0.01
    assert jfc.calibration_error(probability / 2, outcome) == pytest.approx(0.25, abs=0.01)


def test_angles_wrap_and_boxes_overlap():
    np.testing.assert_allclose(
        jfc.angle_errors(np.array([[179, -170, 5]]), np.array([[-179, 170, 8]])), [[2, 20, 3]]
    )
    np.testing.assert_allclose(
        box_iou(np.array([[0, 0, 2, 2]]), np.array([[1, 0, 2, 2], [5, 5, 1, 1]])), [[1 / 3, 0]]
    )
