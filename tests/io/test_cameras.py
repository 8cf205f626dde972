import numpy as np
import pytest
from PIL import ExifTags, Image

import jfacecascade as jfc
from jfacecascade.io.cameras import exif_camera, lens_of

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
    (tmp_path / "torn.yml").write_text("%YAML:1.0\nK: [1, 2\nD: 3")
    (tmp_path / "words.yml").write_text("K: [fx, 0, cx]")
    for camera, message in (
        (-3, "positive"),
        (float("nan"), "positive"),
        (tmp_path / "absent.yml", "absent.yml: No such file"),
        (tmp_path / "text.yml", "text.yml: is no calibration"),
        (write_calibration(tmp_path / "a.yml", camera_matrix=np.eye(2)), "3 x 3"),
        (write_calibration(tmp_path / "b.yml", fisheye_model=1), "fisheye"),
        (write_calibration(tmp_path / "c.xml", distortion_model="equidistant"), "fisheye"),
        (write_calibration(tmp_path / "d.yml", distortion_model="fov"), 'model "fov"'),
        (write_calibration(tmp_path / "e.yml", distortion_coefficients=np.ones((4, 1))), "fisheye"),
        (write_calibration(tmp_path / "f.yml", distortion_coefficients=np.ones((1, 3))), "has 3"),
        (write_calibration(tmp_path / "g.yml", camera_matrix=np.ones((3, 3))), "the form fx"),
        (write_calibration(tmp_path / "h.yml", size=(128, 150)), "outside its 128 x 150"),
        (tmp_path / "torn.yml", "line 3: is not valid YAML"),
        (tmp_path / "words.yml", '"K" must hold numbers'),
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


MATRIX = "[1800, 0, 959.5, 0, 1800, 539.5, 0, 0, 1]"


@pytest.mark.parametrize(
    "text",
    [
        f"image_width: 1920\nimage_height: 1080\ncamera_matrix:\n  rows: 3\n  cols: 3\n  data: {MATRIX}\n"
        "distortion_model: plumb_bob\ndistortion_coefficients:\n  data: [0, 0, 0, 0, 0]\n",
        f"height: 1080\nwidth: 1920\nD: []\nK: {MATRIX}\n---\n",
        f"%YAML:1.0\n---\ncameraMatrix: {MATRIX}\ncameraResolution: [ 1920, 1080 ]\n",
        '{"mtx": [[1800, 0, 0], [0, 1800, 0], [959.5, 539.5, 1]], "image_size": [1920, 1080]}',
    ],
    ids=["ROS file", "ROS message", "OpenCV's interactive tool", "transposed"],
)
def test_other_tools_calibrations(tmp_path, text):
    (tmp_path / "a").write_text(text)
    expected = [[600, 0, 319.5], [0, 600, 179.5], [0, 0, 1]]
    np.testing.assert_allclose(lens_of(tmp_path / "a")(640, 360).matrix, expected)


def test_a_calibration_without_a_size_fits_only_images_around_its_centre(tmp_path):
    (tmp_path / "a.yml").write_text(f"camera_matrix: {MATRIX}")
    lens = lens_of(tmp_path / "a.yml")
    assert lens(1920, 1080).focal[0] == 1800
    for size in ((640, 360), (1600, 900), (3840, 2160), (1080, 1920)):
        with pytest.raises(jfc.InputError, match="gives no image size"):
            lens(*size)


@pytest.mark.parametrize("width", [640, 1200, 2048, 5184])
@pytest.mark.parametrize("size_tags", [False, True])
def test_exif_of_a_photo_that_an_editor_shrank_is_ignored(width, size_tags):
    tags = {"FocalLength": 24.0, "FocalPlaneXResolution": 5905.0, "FocalPlaneResolutionUnit": 2}
    tags |= {"ExifImageWidth": width, "ExifImageHeight": width * 2 // 3} if size_tags else {}
    camera = exif_camera({ExifTags.Base[k]: v for k, v in tags.items()}, width, width * 2 // 3)
    assert camera.known == (width == 5184)


def test_exif_that_still_has_the_size_taken_is_scaled():
    tags = {"FocalLength": 21.0, "FocalPlaneXResolution": 8000.0, "FocalPlaneResolutionUnit": 2}
    tags |= {"ExifImageWidth": 2400, "ExifImageHeight": 1800}
    camera = exif_camera({ExifTags.Base[k]: v for k, v in tags.items()}, 480, 360)
    np.testing.assert_allclose(camera.focal, 21 * 8000 / 25.4 / 5, rtol=1e-5)
