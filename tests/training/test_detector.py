import numpy as np
import pytest

from jfacecascade.training.detector import WINDOW, mirrored, turned


@pytest.mark.parametrize("mirror", [False, True])
def test_labels_follow_their_windows(mirror):
    pixels = np.zeros((4, WINDOW, WINDOW), np.uint8)
    pixels[:, 10:31, 40:51] = 1
    pixels[:, 20 - 8, 45 + 3] = 2  # the top of the head
    faces = np.tile(np.float32([45, 20, 11, 21, 1, np.degrees(np.arctan2(3, 8))]), (4, 1, 1))
    windows = mirrored((pixels, faces)) if mirror else (pixels, faces)
    for window, ((*centre, width, height, _, roll),) in zip(
        *turned(windows, np.arange(4)), strict=True
    ):
        spots = np.argwhere(window)[:, ::-1]
        np.testing.assert_allclose(
            [*centre, width, height], [*spots.mean(0), *np.ptp(spots, 0) + 1]
        )
        top = np.hypot(3, 8) * np.array([np.sin(np.radians(roll)), -np.cos(np.radians(roll))])
        np.testing.assert_allclose(centre + top, np.argwhere(window == 2)[0, ::-1], atol=1e-3)
