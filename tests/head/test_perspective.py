import cv2
import jax
import numpy as np
import pytest

import jfacecascade as jfc
from jfacecascade.geometry.rotations import geodesic_degrees

from conftest import BOX, CAMERA, write_calibration
from support.synthetic_heads import mean_head, synthetic_views


def opencv_pixels(points, rotation, translation, camera):
    turn = cv2.Rodrigues(np.asarray(rotation, float))[0]
    arguments = np.asarray(translation, float), camera.matrix, np.asarray(camera.distortion, float)
    return cv2.projectPoints(np.asarray(points, float), turn, *arguments)[0][:, 0]


def test_projection_and_its_inverse_agree_with_opencv(rng):
    points = rng.uniform(-250, 250, (200, 3)) + [0, 0, 750]
    pixels = opencv_pixels(points, np.eye(3), np.zeros(3), CAMERA)
    np.testing.assert_allclose(CAMERA.project(points), pixels, atol=1e-2)
    np.testing.assert_allclose(CAMERA.rays(pixels), points[:, :2] / points[:, 2:], atol=1e-5)


def test_the_fit_recovers_synthetic_views_and_beats_a_rigid_head(default, rng):
    head = default.shape_model
    fit = jax.jit(jax.vmap(jfc.fit_perspective, (None, None, 0, 0)))
    plain = synthetic_views(mean_head(head), CAMERA, rng, 100)
    found = fit(head, CAMERA, plain.landmarks, plain.visibility)
    misses = np.linalg.norm(found.translation - plain.translation, axis=1)
    assert np.median(geodesic_degrees(found.rotation, plain.rotation)) < 1.5
    assert np.median(misses / np.linalg.norm(plain.translation, axis=1)) < 0.03

    varied = synthetic_views(head, CAMERA, rng, 100)
    flexible, rigid = (
        np.median(geodesic_degrees(fit(h, CAMERA, *varied[:2]).rotation, varied.rotation))
        for h in (head, mean_head(head))
    )
    assert flexible < min(2, 0.8 * rigid)
    assert np.isfinite(fit(head, CAMERA, varied.landmarks, 0 * varied.visibility).translation).all()


@pytest.mark.parametrize("name", ["default", "cofw-paper"])
def test_results_project_onto_the_landmarks_with_opencv(name, portrait, tmp_path):
    model = jfc.load(name)
    cameras = [None, 1200, 2400.0, write_calibration(tmp_path / "c.yml")]
    faces = jfc.predict(model, [portrait] * 4, [BOX] * 4, camera=cameras)
    assert faces.camera.source.tolist() == [0, 1, 1, 2]
    assert faces.camera.focal[0, 0] == pytest.approx(300 / np.tan(np.radians(30)))
    assert faces.camera_translation[2, 2] / faces.camera_translation[1, 2] == pytest.approx(2, 0.04)
    for face in (faces[row] for row in range(4)):
        pixels = opencv_pixels(
            face.landmarks_3d, face.camera_rotation, face.camera_translation, face.camera
        )
        np.testing.assert_allclose(face.camera.project(face.camera_landmarks), pixels, atol=0.02)
        assert np.median(np.linalg.norm(pixels - face.landmarks, axis=1)) < 4
        np.testing.assert_allclose(face.landmarks, faces.landmarks[0], atol=1e-3)
