import cv2
import jax
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import jfacecascade as jfc
from jfacecascade.geometry.frames import frame_from_box
from jfacecascade.inference.predict import cut_out, stacked


@pytest.mark.parametrize("shape", [(90, 70), (701, 533, 3), (333, 1201), (255, 508)])
@pytest.mark.parametrize("cropping", [jfc.Cropping(), jfc.Cropping(96, 50, True)])
def test_host_and_device_cut_the_same_crop(rng, shape, cropping):
    image = rng.integers(0, 256, shape, np.uint8)
    boxes = np.column_stack(
        [rng.uniform(-700, 900, (40, 2)), np.exp(rng.uniform(2, 7, (40, 1))) * [1, 1.2]]
    ).astype(np.float32)
    crops = jax.jit(jax.vmap(lambda image, box: jfc.crop_face(image, box, cropping), (None, 0)))(
        image, boxes
    )
    for index, box in enumerate(boxes):
        (pixels,), (place,) = stacked([cut_out(image, box, cropping)], cropping)
        beyond = [
            (0, most - side)
            for most, side in zip(pixels.shape, crops.pixels.shape[1:], strict=True)
        ]
        np.testing.assert_array_equal(np.pad(crops.pixels[index], beyond), pixels)
        np.testing.assert_array_equal([*crops.origin[index], crops.step[index]], place[4:7])


@pytest.mark.parametrize("side", [60.0, 200.0, 400.0])
def test_a_view_shows_the_pixels_that_its_frame_names(side):
    y, x = np.mgrid[:1100, :1100].astype(np.float32)
    frame = jfc.Frame(np.array([560.3, 540.8]), side * np.array([0.8, 0.6]))
    box = np.array([*(frame.origin - side / 2), side, side])
    grid = np.stack(np.meshgrid(*[np.arange(9) - 4] * 2), -1) / 10
    seen = [8 * jfc.sample_view(jfc.crop_face(ramp / 8, box), frame, 9, 10.0) for ramp in (x, y)]
    np.testing.assert_allclose(np.stack(seen, -1), frame.to_pixels(grid), atol=1e-2)
    np.testing.assert_allclose(frame.from_pixels(frame.to_pixels(grid)), grid, atol=1e-5)


def test_views_and_patches_against_scipy_and_opencv(rng):
    image = rng.uniform(0, 255, (64, 64)).astype(np.float32)
    frame = jfc.Frame(np.array([30.2, 33.1]), np.array([25.0, -9.0]))
    points = np.asarray(frame.to_pixels(np.stack(np.meshgrid(*[np.arange(20) - 9.5] * 2), -1) / 20))
    view = jfc.sample_view(jfc.crop_face(image, [10, 10, 40, 40]), frame, 20, 20.0)
    np.testing.assert_allclose(
        view, map_coordinates(image, [points[..., 1], points[..., 0]], order=1), atol=0.02
    )
    centres = rng.uniform(-20, 20, (10, 2)).astype(np.float32)
    expected = [cv2.getRectSubPix(image, (12, 12), (centre + 31.5).tolist()) for centre in centres]
    np.testing.assert_allclose(jfc.sample_patches(image, centres, 12), expected, atol=0.02)


def test_uint8_and_float_images_give_the_same_view(portrait):
    grey, frame = portrait[..., 1], jfc.Frame(np.array([250.2, 210.7]), np.array([120.0, 50.0]))
    box = np.array([190.0, 150, 120, 120])
    view = jax.jit(lambda image: jfc.sample_view(jfc.crop_face(image, box), frame, 90, 40.0))
    np.testing.assert_allclose(view(grey), view(grey.astype(np.float32)), atol=1e-2)


def test_a_views_resolution_can_be_learned():
    box, ramp = np.float32([10, 10, 40, 40]), np.tile(np.arange(60, dtype=np.uint8), (60, 1))
    crop, frame = jfc.crop_face(ramp, box), frame_from_box(box)

    def rise(resolution):
        view = jfc.sample_view(crop, frame, side=5, resolution=resolution)
        return view[2, 4] - view[2, 0]

    # Four of the view's pixels span 4 × 40 / resolution of the ramp's.
    assert jax.grad(rise)(21.0) == pytest.approx(-160 / 21**2, rel=1e-3)
