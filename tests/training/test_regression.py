import cv2
import numpy as np
import pytest

from jfacecascade.descriptors.sift import sift
from jfacecascade.training.regression import add_samples, no_samples, solve

RIDGE = 0.01  # far weaker than in training, which makes it harder for float32


@pytest.fixture(scope="module")
def problem(portrait):
    """SIFT at six points of the portrait, all shifted alike; the targets are noisy copies of the shift."""
    rng = np.random.default_rng(0)
    picture = cv2.GaussianBlur(portrait[:512, :, 1].astype(np.float32), (0, 0), 2)
    shifts = rng.uniform(-25, 25, (1500, 1, 2)).astype(np.float32)
    centres = shifts + rng.uniform(-80, 80, (6, 2)).astype(np.float32)
    inputs = np.asarray(sift(picture, centres.reshape(-1, 2))).reshape(1500, -1)
    targets = (shifts + rng.normal(0, 1, (1500, 3, 2)) + 40).astype(np.float32)
    return np.column_stack([inputs, np.ones(1500, np.float32)]), targets, rng.uniform(0.3, 2, 1500)


def streamed(inputs, targets, labelled, weights):
    moments = no_samples(inputs[:32], targets.shape[1:])
    for rows in np.split(np.arange(len(inputs)), 3):
        moments = add_samples(moments, inputs[rows], targets[rows], labelled[rows], weights[rows])
    return np.asarray(solve(moments, RIDGE)).reshape(inputs.shape[1], -1, 2)


def in_float64(inputs, targets, weights, rows):
    inputs, share = inputs.astype(float), weights / weights.sum()
    spread = np.sqrt(share @ (inputs - share @ inputs) ** 2)
    design = np.vstack([(np.sqrt(share)[:, None] * inputs)[rows], np.sqrt(RIDGE) * np.diag(spread)])
    wanted = np.vstack([(np.sqrt(share)[:, None] * targets)[rows], np.zeros((len(spread), 2))])
    return np.linalg.lstsq(design, wanted, rcond=None)[0]


def test_each_point_is_regressed_on_its_own_labelled_samples(problem, rng):
    inputs, targets, weights = problem
    labelled = rng.random((len(inputs), 3)) < [1.0, 0.8, 0.6]
    maps = streamed(inputs, np.where(labelled[..., None], targets, np.nan), labelled, weights)
    for point in range(3):
        expected = in_float64(inputs, targets[:, point], weights, labelled[:, point])
        assert np.linalg.norm(maps[:, point] - expected) < 0.01 * np.linalg.norm(expected)
        np.testing.assert_allclose(inputs @ maps[:, point], inputs @ expected, atol=0.05)


def test_constant_inputs_and_unlabelled_points_map_to_nothing(rng):
    inputs = np.column_stack([rng.normal(size=300), np.full(300, 7.7), np.ones(300)]).astype(
        np.float32
    )
    targets = np.tile(2 * inputs[:, :1, None] + 1, (1, 2, 2))
    maps = streamed(inputs, targets, np.tile([True, False], (300, 1)), np.ones(300))
    np.testing.assert_allclose(maps[..., 0], [[2 / (1 + RIDGE), 0], [0, 0], [1, 0]], atol=0.01)


def test_an_input_that_was_nearly_dead_cannot_wreck_an_answer(rng):
    inputs = np.float32(rng.normal(0, [1, 1e-4, 0], (200, 3)) + [0, 0, 1])
    targets = np.float32(2 * inputs[:, 0] + rng.normal(0, 1, 200)).reshape(200, 1, 1)
    moments = no_samples(inputs, (1, 1))
    moments = add_samples(moments, inputs, targets, np.ones((200, 1), bool), np.ones(200))
    plain, floored = (np.ravel(solve(moments, RIDGE, least)) for least in (0, 0.1))
    assert abs(floored[1]) < 0.5 and abs(plain[1]) > 10
    assert floored[0] == pytest.approx(2, abs=0.2)
