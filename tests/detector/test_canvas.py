import jax
import numpy as np
import pytest

from jfacecascade.detector.canvas import unzoomed, zoomed


@pytest.mark.parametrize("zoom", [0.3, 0.5, 0.8, 1.7])
def test_host_and_device_zoom_alike(portrait, zoom):
    grey = np.ascontiguousarray(portrait[:200, :240, 1])
    on_device = jax.jit(lambda grey: zoomed(grey, zoom))(grey)
    np.testing.assert_allclose(on_device, zoomed(grey, zoom), atol=1.5)


@pytest.mark.parametrize("zoom", [0.15, 0.6, 2.0])
def test_a_box_comes_back_to_its_place_in_the_image(zoom):
    y, x = np.mgrid[:200, :240].astype(np.float32)
    seen = [zoomed(ramp, zoom)[11, 17] for ramp in (x, y)]
    np.testing.assert_allclose(
        unzoomed(np.array([17, 11, 6, 3]), zoom), [*seen, 6 / zoom, 3 / zoom], atol=0.05
    )
