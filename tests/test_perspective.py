import cv2
import jax
import numpy as np
import pytest
from PIL import ExifTags, Image

import jfacecascade as jfc
from jfacecascade.files.cameras import lens_of
from jfacecascade.geometry.rotations import geodesic_degrees
from jfacecascade.workflows.synthetic import mean_head, synthetic_views

from conftest import BOX, lines

DISTORTION = [-0.25, 0.08, 0.002, -0.003, 0.01, 0.02, -0.01, 0.005, 0.001, -0.002, 0.002, 0.001]
CAMERA = jfc.make_camera((1000, 980), (630, 350), DISTORTION)


def opencv_pixels(points, rotation, translation, camera):
    turn = cv2.Rodrigues(np.asarray(rotation, float))[0]
    arguments = np.asarray(translation, float), camera.matrix, np.asarray(camera.distortion, float)
    return cv2.projectPoints(np.asarray(points, float), turn, *arguments)[0][:, 0]


def write_calibration(path, size=(512, 600), **more):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    fields = {
        "image_width": size[0],
        "image_height": size[1],
        "camera_matrix": np.array([[900.0, 0, 250], [0, 910, 290], [0, 0, 1]]),
        "distortion_coefficients": np.array([DISTORTION[:5]]),
    }
    for name, value in (fields | more).items():
        storage.write(name, value)
    storage.release()
    return path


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


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_calibration_files_scale_with_the_image(tmp_path, suffix):
    path = write_calibration(tmp_path / f"é{suffix}")
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    camera = lens_of(path)(256, 300)
    np.testing.assert_allclose(camera.matrix, [[450, 0, 124.75], [0, 455, 144.75], [0, 0, 1]])
    np.testing.assert_allclose(camera.distortion, DISTORTION[:5] + [0] * 7, rtol=1e-6)
    with pytest.raises(jfc.InputError, match="not the shape"):
        lens_of(path)(600, 512)


def test_unusable_cameras_are_refused(tmp_path):
    (tmp_path / "text.yml").write_text("hello")
    for camera, message in (
        (-3, "positive"),
        (float("nan"), "positive"),
        (tmp_path / "absent.yml", "absent.yml: No such file"),
        (tmp_path / "text.yml", "text.yml: is no calibration"),
        (write_calibration(tmp_path / "a.yml", camera_matrix=np.eye(2)), "3 x 3"),
        (write_calibration(tmp_path / "b.yml", fisheye_model=1), "fisheye"),
    ):
        with pytest.raises(jfc.InputError, match=message):
            lens_of(camera)


def test_the_option_comes_before_exif_and_exif_before_the_assumption(command, tmp_path, portrait):
    def save(name, **tags):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[k]: v for k, v in tags.items()})
        Image.fromarray(portrait).save(tmp_path / name, exif=exif)

    save("a.jpg", FocalLengthIn35mmFilm=50)
    sensor = {"FocalLength": 8.0, "FocalPlaneXResolution": 5000.0, "FocalPlaneResolutionUnit": 3}
    save("b.jpg", **sensor, ExifImageWidth=2400, ExifImageHeight=2048)
    save("cropped.jpg", FocalLengthIn35mmFilm=50, ExifImageWidth=4000, ExifImageHeight=3000)
    command("predict", ".", "--out", "exif.jsonl")
    cameras = [record["camera"] for record in lines(tmp_path / "exif.jsonl")]
    assert [camera["source"] for camera in cameras] == ["exif", "exif", "assumed"]
    expected = [50 * np.hypot(512, 600) / np.hypot(36, 24), 8 * 500 / 4]
    np.testing.assert_allclose([camera["focal"][0] for camera in cameras[:2]], expected, rtol=1e-4)

    command(
        "predict", "a.jpg", "--camera", 700, "--out", "given.jsonl", "--draw", "drawn", "--cube"
    )
    (record,) = lines(tmp_path / "given.jsonl")
    assert record["camera"] == {"source": "given", "focal": [700, 700], "centre": [255.5, 299.5]}
    corner = np.array(record["camera_rotation"]) @ [90, -80, 45] + record["camera_translation"]
    x, y = np.round(700 * corner[:2] / corner[2] + [255.5, 299.5]).astype(int)
    red, _, blue = jfc.read_image(tmp_path / "drawn/a.jpg.faces.jpg")[y, x].astype(int)
    assert blue > red + 80


def test_opencvs_14_coefficients_are_taken_unless_the_sensor_is_tilted():
    camera = jfc.make_camera(1000, (0, 0), [*DISTORTION, 0, 0])
    np.testing.assert_array_equal(camera.distortion, CAMERA.distortion)
    with pytest.raises(jfc.InputError, match="tilted"):
        jfc.make_camera(1000, (0, 0), [*DISTORTION, 0.1, 0])


@pytest.mark.parametrize("verb", ["predict", "track"])
def test_a_calibration_is_never_overwritten(command, tmp_path, portrait, verb):
    (tmp_path / "frames").mkdir()
    Image.fromarray(portrait).save(tmp_path / "frames/0.png")
    before = write_calibration(tmp_path / "camera.json").read_bytes()
    status, _, errors = command(verb, "frames", "--camera", "camera.json", "--out", "camera.json")
    assert (status, "overwrite" in errors) == (2, True)
    assert (tmp_path / "camera.json").read_bytes() == before
