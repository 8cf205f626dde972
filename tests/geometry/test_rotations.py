import jax
import numpy as np
from scipy.spatial.transform import Rotation

import jfacecascade as jfc
from jfacecascade.geometry import rotations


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


def test_roll_runs_all_the_way_round_and_yaw_past_the_profile(rng):
    rolled = rng.uniform([-45, -75, -180], [45, 75, 180], (500, 3))
    profile = rng.uniform([-40, 93, -40], [40, 130, 40], (200, 3))
    poses = np.concatenate([rolled, profile, -profile, [[0, 100, 170], [100, 0, 0]]])
    found = jfc.pose_from_rotation(jax.vmap(jfc.rotation_from_pose)(poses))
    np.testing.assert_allclose(found, poses, atol=0.05)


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
