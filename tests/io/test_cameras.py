import numpy as np
import pytest
from PIL import ExifTags, Image

import jfacecascade as jfc
from jfacecascade.io.cameras import lens_of

from conftest import CAMERA, DISTORTION, lines, write_calibration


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
