import cv2
import jax
import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

import jfacecascade as jfc
from jfacecascade.geometry import rotations
from jfacecascade.geometry.layouts import LAYOUTS
from jfacecascade.workflows.prediction import cut_out, stacked


def test_pose_is_scipys_xyz_of_the_negated_angles(rng):
    poses = rng.uniform(-85, 85, (200, 3))
    expected = Rotation.from_euler("XYZ", -poses, degrees=True).as_matrix()
    np.testing.assert_allclose(jax.vmap(jfc.rotation_from_pose)(poses), expected, atol=1e-6)
    np.testing.assert_allclose(jfc.pose_from_rotation(expected), poses, atol=1e-2)


def test_angles_describe_every_rotation_also_in_profile(rng):
    profiles = [[10, yaw, -20] for yaw in (-100, -90, -89.999, 90, 90.001, 100)]
    matrices = np.concatenate(
        [
            Rotation.random(200, rng).as_matrix(),
            Rotation.from_euler("XYZ", profiles, degrees=True).as_matrix(),
        ]
    )
    poses = jfc.pose_from_rotation(matrices)
    np.testing.assert_allclose(jax.vmap(jfc.rotation_from_pose)(poses), matrices, atol=1e-4)
    np.testing.assert_allclose(poses[-1], [-10, -100, 20], atol=1e-2)


def test_signs_of_the_angles():
    nose, crown = np.eye(3)[2], np.eye(3)[1]
    assert (jfc.rotation_from_pose([20, 0, 0]) @ nose)[1] > 0  # looks up
    assert (jfc.rotation_from_pose([0, 20, 0]) @ nose)[0] < 0  # toward image left
    assert (jfc.rotation_from_pose([0, 0, 20]) @ crown)[0] > 0  # clockwise


def test_steps_rows_and_geodesic_against_scipy(rng):
    steps = rng.normal(0, 0.01, (50, 3))
    np.testing.assert_allclose(
        jax.vmap(rotations.rotation_from_step)(steps),
        Rotation.from_rotvec(steps).as_matrix(),
        atol=2e-5,
    )
    first, second = Rotation.random(50, rng), Rotation.random(50, rng)
    np.testing.assert_allclose(
        jax.vmap(rotations.rotation_from_rows)(3 * first.as_matrix()[:, :2]),
        first.as_matrix(),
        atol=1e-5,
    )
    angles = rotations.geodesic_degrees(first.as_matrix(), second.as_matrix())
    np.testing.assert_allclose(angles, np.degrees((first * second.inv()).magnitude()), atol=0.05)


@pytest.mark.parametrize("shape", [(90, 70), (701, 533, 3), (333, 1201), (255, 508)])
def test_host_and_device_cut_the_same_crop(rng, shape):
    image = rng.integers(0, 256, shape, np.uint8)
    boxes = np.column_stack(
        [rng.uniform(-700, 900, (40, 2)), np.exp(rng.uniform(2, 7, (40, 1))) * [1, 1.2]]
    ).astype(np.float32)
    crops = jax.jit(jax.vmap(jfc.crop_face, (None, 0)))(image, boxes)
    for index, box in enumerate(boxes):
        (pixels,), (place,) = stacked([cut_out(image, box)])
        beyond = [(0, len(pixels) - side) for side in crops.pixels.shape[1:]]
        np.testing.assert_array_equal(np.pad(crops.pixels[index], beyond), pixels)
        np.testing.assert_array_equal([*crops.origin[index], crops.step[index]], place[4:7])


@pytest.mark.parametrize("side", [60.0, 200.0, 400.0])
def test_a_view_shows_the_pixels_that_its_frame_names(side):
    y, x = np.mgrid[:1100, :1100].astype(np.float32)
    frame = jfc.Frame(np.array([560.3, 540.8]), side * np.array([0.8, 0.6]))
    box = np.array([*(frame.origin - side / 2), side, side])
    grid = np.stack(np.meshgrid(*[np.arange(9) - 4] * 2), -1) / 10
    seen = [jfc.sample_view(jfc.crop_face(ramp, box), frame, 9, 10.0) for ramp in (x, y)]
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


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_mirror_pairs_are_mirror_images_on_the_head(layout, default):
    points = layout.place_matrix() @ np.asarray(default.shape_model.mean) + layout.shifts
    np.testing.assert_allclose(points[list(layout.mirror)] * [-1, 1, 1], points, atol=0.5)
    assert points[layout.group("left_eye"), 0].min() > 0  # the subject's left is image right
    assert len(set(layout.names)) == len(layout)


def test_uint8_and_float_images_give_the_same_view(portrait):
    grey, frame = portrait[..., 1], jfc.Frame(np.array([250.2, 210.7]), np.array([120.0, 50.0]))
    box = np.array([190.0, 150, 120, 120])
    view = jax.jit(lambda image: jfc.sample_view(jfc.crop_face(image, box), frame, 90, 40.0))
    np.testing.assert_allclose(view(grey), view(grey.astype(np.float32)), atol=1e-2)
