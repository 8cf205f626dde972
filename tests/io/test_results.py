import csv
import json

import numpy as np
import pytest

import jfacecascade as jfc
from jfacecascade.io.images import write_image

from conftest import BOX, warped_portraits, write_coco


def test_columns_are_the_csv_files(command, tmp_path, portrait, default):
    write_image(tmp_path / "a.png", portrait)
    boxes = [BOX, BOX + 3, BOX]
    write_image(tmp_path / "b.png", portrait)
    write_coco(tmp_path / "a.json", ["a.png", "a.png", "b.png"], boxes)
    command("predict", "a.json", "--out", "faces.csv")
    rows = list(csv.DictReader((tmp_path / "faces.csv").read_text().splitlines()))
    faces = jfc.predict(default, [portrait] * 2, [boxes[:2], [BOX, BOX / 1000]])
    columns = jfc.columns(faces, ["a.png", "b.png"])
    assert list(columns) == list(rows[0])
    for name, values in columns.items():
        if name in ("image", "camera_source"):
            assert values.tolist() == [row[name] for row in rows]
        else:
            np.testing.assert_allclose(values, [float(row[name]) for row in rows], atol=0.03)
    assert {len(values) for values in jfc.columns(faces[:0]).values()} == {0}


@pytest.fixture
def labels(tmp_path, portrait, face):
    path = warped_portraits(tmp_path, portrait, face.landmarks + 2, 4)
    document = json.loads(path.read_text())
    for note in document["annotations"]:
        note["keypoints"][2] = 1
    path.write_text(json.dumps(document))
    return path


@pytest.mark.parametrize("name", ["ours.json", "ours.jsonl", "OURS.CSV"])
def test_our_own_results_score_as_the_checkpoint_does(command, tmp_path, labels, name):
    command("predict", labels, "--out", name)
    text = (tmp_path / name).read_text().replace("\n", "\r\n")
    (tmp_path / name).write_text(text, "utf-8-sig", newline="")
    status, output, _ = command("evaluate", labels, "--predictions", name, "--out", "figures.json")
    report = json.loads((tmp_path / "figures.json").read_text())
    assert (status, report["predictions"]["name"]) == (0, name)
    assert report["predictions"]["nme"] == pytest.approx(report["checkpoint"]["nme"], abs=0.002)
    assert report["predictions"].keys() == report["checkpoint"].keys()
    assert "faces: 4 | 4" in output


def test_another_tools_faces_are_matched_and_its_misses_fail(tmp_path, labels, default):
    truth = jfc.read_labels(labels)
    notes = [
        {
            "image_id": truth.image_ids[row],
            "keypoints": np.c_[truth.points[row] + shift, np.ones(68)].ravel().tolist(),
        }
        for row, shift in ((2, (3, 4)), (0, (9, 0)), (0, (3, -4)), (1, (0, 5)), (3, (150, 0)))
    ]
    (tmp_path / "theirs.json").write_text(json.dumps(notes))
    sizes = {
        "pupils": np.linalg.norm(
            truth.points[:, 36:42].mean(1) - truth.points[:, 42:48].mean(1), axis=1
        ),
        "tight-box": np.sqrt(np.ptp(truth.points, axis=1).prod(1)),
    }
    for normaliser, size in sizes.items():
        theirs = jfc.evaluate(default, truth, normaliser=normaliser, limit=20).beside(
            tmp_path / "theirs.json"
        )
        errors = 500 / size[:3]
        np.testing.assert_allclose(theirs.errors, [*errors, np.inf], rtol=1e-4)
        expected = {"faces": 4, "missed": 1, "nme": errors.mean(), "failure_rate": 0.25}
        assert theirs.figures == pytest.approx(
            expected | {"auc": np.sum(1 - errors / 20) / 4}, rel=1e-4
        )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", "{}", "is no COCO result file"),
        ("a.json", "[]", "holds no faces"),
        ("a.json", '[{"image_id": 10}]', "result 1: the field 'keypoints' is missing"),
        ("a.json", '[{"image_id": 10, "keypoints": [1, 2, 2]}]', "has 1 points"),
        ("a.json", json.dumps([{"image_id": 10, "keypoints": [0.5] * 204}]), "none of its faces"),
        ("a.jsonl", "\n{", "line 2"),
        ("a.csv", "image,face\na,0", "line 2: the field 'x_0' is missing"),
        ("a.txt", "", "must end in"),
    ],
)
def test_results_that_cannot_be_used_get_one_line(command, tmp_path, labels, name, content, cause):
    (tmp_path / name).write_text(content)
    status, _, errors = command("evaluate", labels, "--predictions", name)
    assert (status, errors.startswith(f"error: {name}: "), cause in errors) == (2, True, True), (
        errors
    )


def test_the_figures_never_replace_the_predictions(command, tmp_path, labels):
    (tmp_path / "a.json").write_text("[]")
    status, _, errors = command("evaluate", labels, "--predictions", "a.json", "--out", "a.json")
    assert (status, "is an input" in errors) == (2, True)
