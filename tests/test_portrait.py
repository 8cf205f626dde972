"""Every checkpoint against a truth that needs no data set."""

import numpy as np
import pytest

import jfacecascade as jfc

from conftest import BOX, SIDE

# Model-labelled, by a model that looked at the enlarged portrait and is none of ours. By iBUG's numbers.
POINTS = {
    36: (208, 193),
    39: (235, 192),
    42: (292, 189),
    45: (320, 188),
    30: (266, 237),
    33: (266, 253),
    48: (229, 281),
    54: (303, 277),
    8: (268, 333),
}


@pytest.mark.parametrize(
    ("name", "bound"),
    [("default", 0.02), ("cofw", 0.022), ("cofw-paper", 0.03), ("multiview", 0.02)],
)
def test_the_points_lie_on_the_portraits_features(name, bound, portrait):
    model = jfc.load(name)
    rows, points = np.nonzero(model.layout.place_matrix()[:, list(POINTS)] == 1)
    found = jfc.predict(model, [portrait], [BOX])[0].landmarks[rows]
    misses = np.linalg.norm(found - np.array(list(POINTS.values()))[points], axis=1) / SIDE
    assert len(misses) >= 8
    assert misses.mean() < bound
    assert misses.max() < 2 * bound
