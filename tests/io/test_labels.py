import hdf5storage
import numpy as np
import pytest
import scipy.io
from PIL import Image

import jfacecascade as jfc
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.evaluation.predictions import with_boxes
from jfacecascade.inference.predict import Predictor

from conftest import BOX, DATA, needs_data, write_coco


def pts_text(points):
    return (
        f"version: 1\nn_points:  {len(points)}\n{{\n"
        + "".join(f"{x} {y}\n" for x, y in points)
        + "}"
    )


def dlib_text(points):
    parts = "".join(
        f"<part name='{i}' x='{x}' y='{y}'/>\n" for i, (x, y) in reversed(list(enumerate(points)))
    )
    box = "<box top='2' left='1' width='30' height='40'"
    boxes = f"{box}>\n{parts}</box>\n{box} ignore='1'/>"
    return f"<dataset><images>\n<image file='é 1.jpg'>\n{boxes}</image></images></dataset>"


def wflw_text(points):
    return " ".join(map(str, np.ravel(points))) + " 1 2 31 42 0 0 0 1 0 0 é 1.jpg\n"


FORMATS = {"é 1.pts": lambda p: pts_text(p + 1), "a.XML": dlib_text, "list.txt": wflw_text}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_text_formats_round_trip(tmp_path, rng, name, encoding, newline):
    (tmp_path / "é 1.jpg").touch()
    for _ in range(10):
        points = rng.uniform(0, 10 ** rng.uniform(1, 4), (98, 2))
        (tmp_path / name).write_text(FORMATS[name](points), encoding, newline=newline)
        labels = jfc.read_labels(tmp_path / name)
        assert labels.paths.tolist() == [tmp_path / "é 1.jpg"]
        np.testing.assert_allclose(labels.points, [points], rtol=1e-6)
        np.testing.assert_array_equal(
            labels.boxes[0], [np.nan] * 4 if "pts" in name else [1, 2, 30, 40]
        )
        assert not labels.visibility_labelled.any()


@pytest.mark.parametrize("name", FORMATS)
def test_damaged_text_is_read_or_gets_one_line_with_its_place(tmp_path, rng, name):
    (tmp_path / "é 1.jpg").touch()
    clean, refused = FORMATS[name](rng.integers(1, 99, (98, 2))), 0
    for _ in range(300):
        start, stray = (
            rng.integers(len(clean)),
            rng.choice(["", "x", ",", "\n", " nan ", "<", "1e99"]),
        )
        (tmp_path / name).write_text(
            clean[:start] + stray + clean[start + rng.integers(9) :], "utf-8"
        )
        try:
            labels = jfc.read_labels(tmp_path / name)
            assert np.isfinite(labels.points[labels.flags > 0]).all()
        except jfc.InputError as error:
            assert str(error).startswith(f"{tmp_path / name}: line ")
            assert "\n" not in str(error)
            refused += 1
    assert refused > 100


def test_a_folder_of_pts_with_merl_ravs_marks_and_a_bad_file(tmp_path):
    texts = {
        "a.pts": pts_text([(11, 21), (-31, -41), (-1, -1), (90, 90)]),
        "a_2.pts": pts_text([(-3, -2), (-4, 30), (50, 2), (90, 90)]),
        "b.pts": pts_text([(1, 2), (3, "4,5"), (1, 2), (1, 2)]),
        "lone.pts": pts_text([(1, 2)] * 4),
    }
    for name, text in (texts | {"a.JPG": "", "b.png": ""}).items():
        (tmp_path / name).write_text(text)
    labels = jfc.read_labels(tmp_path)
    assert labels.flags.tolist() == [[2, 1, 0, 2], [2, 2, 2, 2]]
    np.testing.assert_array_equal(
        labels.points[:, :2], [[[10, 20], [30, 40]], [[-4, -3], [-5, 29]]]
    )
    assert labels.visibility_labelled.all()
    assert "b.pts: line 5: '4,5' is no number" in str(labels.problems[0])
    assert "lone.pts: has no image" in str(labels.problems[1])


@pytest.mark.parametrize("save", [scipy.io.savemat, hdf5storage.savemat], ids=["v5", "v7.3"])
def test_cofws_mat_file(tmp_path, rng, save):
    images = np.empty((2, 1), object)
    images[:, 0] = [rng.integers(0, 256, shape, np.uint8) for shape in ((20, 30, 3), (25, 15))]
    points, hidden, boxes = (
        rng.uniform(1, 20, (2, 29, 2)),
        rng.integers(0, 2, (2, 29)),
        rng.uniform(1, 9, (2, 4)),
    )
    shapes = np.hstack([points[..., 0], points[..., 1], hidden])
    save(str(tmp_path / "COFW.mat"), {"IsT": images, "phisT": shapes, "bboxesT": boxes})
    labels = jfc.read_labels(tmp_path / "COFW.mat")
    np.testing.assert_allclose(labels.points, points - 1, atol=1e-5)
    np.testing.assert_allclose(labels.boxes, boxes - [1, 1, 0, 0], atol=1e-5)
    np.testing.assert_array_equal(labels.flags, 2 - hidden)
    np.testing.assert_array_equal(jfc.read_image(labels.paths[0]), images[0, 0])
    np.testing.assert_array_equal(jfc.read_image(labels.paths[1], grey=True), images[1, 0])


def test_aflw2000_files_are_evaluated_in_the_detectors_boxes(default, tmp_path, portrait):
    (face,) = jfc.predict(default, [portrait], jfc.detect([portrait]))
    points = np.vstack([face.landmarks.T, np.zeros(68)])  # unlike other .mat files, 0-based
    for name, image, pose in (
        ("a", portrait, face.pose + [0, 20, 0]),
        ("b", 0 * portrait, [0, 150, 0]),
    ):
        Image.fromarray(image).save(tmp_path / f"{name}.jpg")
        fields = {"Pose_Para": [[*np.radians(pose), 0, 0, 0, 1]], "pt3d_68": points}
        scipy.io.savemat(tmp_path / f"{name}.mat", fields)
    (tmp_path / "c.mat").write_text("no MATLAB file")
    result = jfc.evaluate(default, tmp_path)
    assert result.errors[0] < 0.5
    assert result.figures["yaw_error"] == pytest.approx(20, abs=0.5)
    assert "c.mat: cannot be read" in str(result.problems[0])
    detected, around_points = with_boxes(jfc.read_labels(tmp_path), Predictor(default)).boxes
    np.testing.assert_allclose(detected, jfc.detect([portrait])[0][0], atol=4)
    assert box_iou(BOX[None], detected[None]) > 0.6
    np.testing.assert_allclose(around_points[:2], face.landmarks.min(0), atol=1e-3)


@needs_data
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "count", "most"),
    [
        ("ibug-pts", 2, 5),
        ("300w-lp-mat", 2, 9),
        ("dlib-xml/training_with_face_landmarks.xml", 18, 9),
    ],
)
def test_the_publishers_own_files(default, name, count, most):
    result = jfc.evaluate(default, DATA / "formats" / name)
    assert (len(result.labels), result.problems) == (count, ())
    assert result.figures["nme"] < most
    assert result.figures.get("pose_error", 0) < 6


@pytest.mark.parametrize(
    ("name", "folder"), [("face_300w", "images"), ("person_keypoints_a", "images/a")]
)
def test_coco_as_mmpose_and_cvat_lay_it_out(tmp_path, name, folder):
    for made in ("annotations", folder):
        (tmp_path / made).mkdir(parents=True)
    (tmp_path / folder / "a.jpg").touch()
    path = write_coco(
        tmp_path / f"annotations/{name}.json", ["a.jpg"], [BOX], [[[1, 2, 1], [0, 0, 0]]]
    )
    labels = jfc.read_labels(path)
    assert labels.paths.tolist() == [tmp_path / folder / "a.jpg"]
    assert (labels.flags.tolist(), labels.visibility_labelled.any()) == ([[2, 0]], False)
