import numpy as np
import pytest

from jfacecascade.geometry.layouts import LAYOUTS


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_mirror_pairs_are_mirror_images_on_the_head(layout, default):
    points = layout.place_matrix() @ np.asarray(default.shape_model.mean) + layout.shifts
    np.testing.assert_allclose(points[list(layout.mirror)] * [-1, 1, 1], points, atol=0.5)
    assert points[layout.group("left_eye"), 0].min() > 0  # the subject's left is image right
    assert len(set(layout.names)) == len(layout)
