import cv2
import jax
import numpy as np
import pytest

from jfacecascade.descriptors.sift import sift


@pytest.mark.parametrize("cell", [4, 6])
def test_agrees_with_opencv(portrait, rng, cell):
    grey = cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY)[50:451, 50:451]
    points = rng.integers(60, 340, (40, 2))
    keypoints = [cv2.KeyPoint(float(x), float(y), cell / 1.5, 0) for x, y in points]
    theirs = cv2.SIFT_create().compute(grey, keypoints)[1]
    theirs /= np.linalg.norm(theirs, axis=1, keepdims=True)
    blurred = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), np.sqrt(1.6**2 - 0.5**2))
    ours = sift(blurred, (points - 200).astype(np.float32), cell)
    assert np.sum(ours * theirs, 1).min() > 0.999


def test_gradient_in_position_matches_finite_differences(portrait, rng):
    with jax.enable_x64():
        picture = cv2.GaussianBlur(portrait[100:300, 150:350, 1].astype(float), (0, 0), 1.5)
        centres, direction, mix = (
            rng.uniform(-60, 60, (5, 2)),
            rng.normal(size=(5, 2)),
            rng.normal(size=(5, 128)),
        )
        total = jax.jit(lambda at: (sift(picture, at) * mix).sum())
        slope = (total(centres + 1e-6 * direction) - total(centres - 1e-6 * direction)) / 2e-6
        assert abs(slope) > 1e-3
        np.testing.assert_allclose(np.sum(jax.grad(total)(centres) * direction), slope, rtol=1e-3)


def test_a_flat_picture_gives_zeros_and_a_finite_gradient():
    flat, centre = np.full((40, 40), 9.0, np.float32), np.zeros((1, 2), np.float32)
    np.testing.assert_allclose(sift(flat, centre), 0, atol=1e-3)
    assert np.isfinite(jax.grad(lambda picture: sift(picture, centre).sum())(flat)).all()
