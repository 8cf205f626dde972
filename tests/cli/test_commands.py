import csv
import json
import os
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

import jfacecascade as jfc
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.io.results.writer import ResultFile

from conftest import BOX, lines, warped_portraits, write_coco


@pytest.fixture
def photos(tmp_path, portrait):
    (tmp_path / "photos/sub").mkdir(parents=True)
    for name, image in (
        ("a.png", portrait),
        ("blank.png", portrait[400:]),
        ("sub/a.png", np.hstack([portrait[:, 100:420]] * 2)),
    ):
        Image.fromarray(image).save(tmp_path / "photos" / name, compress_level=1)
    return tmp_path / "photos"


def test_a_folder_with_a_bad_file(command, photos, tmp_path, default, portrait):
    (photos / "b.jpg").write_bytes(b"no picture")
    status, _, errors = command(
        "predict", "photos", "--out", "faces.jsonl", "--draw", "photos/drawn"
    )
    assert status == 1
    assert errors.count("b.jpg") == 1
    assert "blank.png: no face" in errors
    records = lines(tmp_path / "faces.jsonl")
    assert [(r["image"], r["face"]) for r in records] == [
        ("photos/a.png", 0),
        ("photos/sub/a.png", 0),
        ("photos/sub/a.png", 1),
    ]
    assert box_iou(np.array([records[0]["box"]]), BOX[None]) > 0.6
    (face,) = jfc.predict(default, [portrait])
    assert np.linalg.norm(records[0]["landmarks"] - face.landmarks, axis=1).max() < 0.5
    assert list(records[0]["pose"]) == ["pitch", "yaw", "roll"]
    assert 0 <= records[0]["expression"]["jawOpen"] <= 1
    x, y = np.round(records[0]["landmarks"][48]).astype(int)
    red, green, blue = jfc.read_image(photos / "drawn/a.png.faces.jpg")[y, x]
    assert green > max(red, blue) + 50
    assert (photos / "drawn/sub/a.png.faces.jpg").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["faces.jsonl", "photos"]

    command("predict", "photos", "--out", "faces.jsonl", "--draw", "photos/drawn")
    assert lines(tmp_path / "faces.jsonl") == records


def test_formats_agree_and_follow_the_annotations(command, photos, tmp_path, face):
    shutil.copy(photos / "a.png", tmp_path / "=SUM(A1),é.png")
    files = ["=SUM(A1),é.png", "photos/a.png", "=SUM(A1),é.png"]
    write_coco(tmp_path / "in.json", files, [BOX, BOX + 1, BOX + 2])
    for name in ("out.jsonl", "out.CSV", "out.json"):
        assert command("predict", "in.json", "--out", name)[0] == 0
    records, results = (
        lines(tmp_path / "out.jsonl"),
        json.loads((tmp_path / "out.json").read_text()),
    )
    rows = list(csv.DictReader((tmp_path / "out.CSV").read_text("utf-8").splitlines()))
    assert [(r["image"], r["face"]) for r in records] == list(zip(files, [0, 0, 1], strict=True))
    np.testing.assert_allclose(records[0]["landmarks"], face.landmarks, atol=0.1)
    assert rows[0]["image"] == "./=SUM(A1),é.png"
    assert [result["image_id"] for result in results] == [10, 11, 10]
    for record, row, result in zip(records, rows, results, strict=True):
        assert (
            record["landmarks"][30]
            == [float(row["x_30"]), float(row["y_30"])]
            == result["keypoints"][90:92]
        )
        assert record["pose"]["yaw"] == float(row["yaw"])


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.json"])
def test_an_interrupted_run_keeps_the_old_file_and_resumes(
    command, photos, tmp_path, monkeypatch, name
):
    command("predict", "photos", "--out", name, "--batch-size", 1)
    whole, write = (tmp_path / name).read_bytes(), ResultFile.write
    (tmp_path / name).write_text("earlier")

    def interrupted(self, *arguments):
        if self.count == 2:
            self._records.write(b'{"torn')
            raise KeyboardInterrupt
        write(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(ResultFile, "write", interrupted)
        assert command("predict", "photos", "--out", name, "--batch-size", 1)[0] == 130
    assert (tmp_path / name).read_text() == "earlier"
    assert command("predict", "photos/sub", "--out", name, "--resume")[0] == 2
    status, _, errors = command("predict", "photos", "--out", name, "--resume", "--batch-size", 1)
    assert (status, errors) == (0, "2 faces in 1 image\n")
    assert (tmp_path / name).read_bytes() == whole


def test_wrong_calls_lose_nothing(command, photos, tmp_path):
    labels = write_coco(tmp_path / "in.json", ["photos/a.png"], [BOX])
    before = labels.read_bytes()
    for arguments in (
        ["--out", "./in.json"],
        ["--out", "a.txt"],
        ["--checkpoint", "nowhere"],
        ["--checkpoint", "detector"],
        ["--resume"],
    ):
        status, _, errors = command("predict", "in.json", *arguments)
        assert (status, errors.count("\n")) == (2, 1)
    assert command("predict", "absent.jpg", "--out", "in.json")[0] == 1
    assert labels.read_bytes() == before


def test_a_50_megapixel_photo(command, tmp_path, portrait, default):
    Image.fromarray(cv2.resize(portrait, None, fx=13, fy=13)).save(tmp_path / "large.jpg")
    assert command("predict", "large.jpg", "--out", "out.jsonl")[0] == 0
    (record,) = lines(tmp_path / "out.jsonl")
    box = (np.array(record["box"]) - [6, 6, 0, 0]) / 13
    assert box_iou(box[None], BOX[None]) > 0.6
    (face,) = jfc.predict(default, [portrait], [box])
    points = (np.array(record["landmarks"]) - 6) / 13
    assert np.linalg.norm(points - face.landmarks, axis=1).mean() < 2


def test_evaluate_reports_a_known_error(command, tmp_path, portrait, face):
    labels = warped_portraits(tmp_path, portrait, face.landmarks + [0, 12], 4)
    (tmp_path / "0.png").unlink()
    status, output, errors = command("evaluate", labels, "--plot", "curves.png")
    expected = 100 * 12 / np.linalg.norm(face.landmarks[36] - face.landmarks[45])
    assert (status, "0.png" in errors, "faces: 3" in output) == (1, True, True)
    assert float(output.split("NME: ")[1].split("%")[0]) == pytest.approx(expected, rel=0.12)
    assert jfc.read_image(tmp_path / "curves.png").std() > 5
    assert command("evaluate", labels, "--checkpoint", "cofw-paper")[0] == 2


@pytest.mark.slow
def test_demo_gives_the_same_from_a_new_a_used_and_an_unwritable_cache(tmp_path):
    (tmp_path / "file").touch()
    outputs = []
    for cache in ("cache", "cache", "file"):
        environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / cache)}
        del environment["JAX_COMPILATION_CACHE_DIR"]
        done = subprocess.run(
            [sys.executable, "-m", "jfacecascade", "demo"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert "running on" in done.stderr
        outputs.append(done.stdout)
    assert outputs[0] == outputs[1] == outputs[2]
    assert outputs[0].count(": 1 face") == 2
    assert jfc.read_image(tmp_path / "jfacecascade-demo.jpg").ndim == 3


def test_one_bad_annotation_loses_no_other_face(command, photos, tmp_path):
    write_coco(tmp_path / "in.json", ["photos/a.png"] * 3, [BOX, BOX[:3], BOX])
    status, _, errors = command("predict", "in.json", "--out", "out.jsonl")
    assert (status, errors.count("in.json: annotation 2: ")) == (1, 1)
    assert len(lines(tmp_path / "out.jsonl")) == 2


def test_evaluate_says_how_many_faces_its_nme_covers(command, tmp_path, photos, face):
    keypoints = np.tile(np.column_stack([face.landmarks, np.full(68, 2)]), (3, 1, 1))
    keypoints[0, 36] = 0
    write_coco(tmp_path / "in.json", ["photos/a.png"] * 3, [BOX] * 3, keypoints)
    assert "an NME needs: 2" in command("evaluate", "in.json", "--normaliser", "eyes")[1]
    assert "an NME needs" not in command("evaluate", "in.json")[1]


def test_boxes_that_hold_no_face_are_errors_and_no_results(command, photos, tmp_path, face):
    keypoints = [np.column_stack([face.landmarks, np.full(68, 2)])] * 3
    boxes = [[0.3, 0.2, 0.4, 0.4], BOX, BOX + [900, 0, 0, 0]]
    write_coco(tmp_path / "in.json", ["photos/a.png"] * 3, boxes, keypoints)
    for call in (["predict", "in.json", "--out", "out.jsonl"], ["evaluate", "in.json"]):
        status, output, errors = command(*call)
        assert (status, errors.count("error: ")) == (1, 2)
        assert "face 0: its box, 0.3 0.2 0.4 0.4, is too small" in errors
        assert "face 2: its box, 1070 105 185 235, lies outside" in errors
    assert "faces: 1\nNME: 0.0" in output
    assert [record["face"] for record in lines(tmp_path / "out.jsonl")] == [1]


def test_min_score(command, photos):
    assert "1 face" in command("predict", "photos/a.png", "--min-score", 0.5)[1]
    assert "no face" in command("predict", "photos/a.png", "--min-score", 1)[1]


@pytest.mark.parametrize("call", ["predict", "evaluate", "train --out model"])
def test_an_image_of_another_size_than_labelled_is_an_error(command, photos, tmp_path, face, call):
    keypoints = [np.column_stack([face.landmarks, np.full(68, 2)])]
    path = write_coco(tmp_path / "in.json", ["photos/a.png"], [BOX], keypoints)
    document = json.loads(path.read_text())
    document["images"][0] |= {"width": 1024, "height": 1200}
    path.write_text(json.dumps(document))
    status, output, errors = command(*call.split(), "in.json")
    assert (status > 0, output) == (True, "")
    assert "a.png: is 512 x 600 pixels, but in.json labels it as 1024 x 1200" in errors
