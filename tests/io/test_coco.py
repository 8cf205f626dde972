import json

import numpy as np
import pytest

import jfacecascade as jfc

from conftest import BOX, write_coco


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_round_trip(tmp_path, rng, encoding):
    keypoints = np.dstack([rng.uniform(-5, 99, (3, 29, 2)), rng.integers(0, 3, (3, 29))])
    boxes = rng.uniform(1, 50, (3, 4))
    path = write_coco(tmp_path / "a.json", ["é.jpg", "sub\\b.jpg", "é.jpg"], boxes, keypoints)
    path.write_text(
        json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False),
        encoding,
        newline="\r\n",
    )
    labels = jfc.read_labels(path)
    assert labels.paths.tolist() == [tmp_path / "é.jpg", tmp_path / "sub/b.jpg", tmp_path / "é.jpg"]
    assert (labels.layout.name, labels.visibility_labelled.all()) == ("cofw29", True)
    np.testing.assert_allclose(labels.boxes, boxes, rtol=1e-6)
    np.testing.assert_allclose(
        labels.points, np.where(keypoints[..., 2:] > 0, keypoints[..., :2], np.nan), rtol=1e-6
    )


def test_any_broken_coco_field_reads_or_gets_one_line(tmp_path, rng):
    path = write_coco(
        tmp_path / "a.json", ["a.jpg"] * 2, np.ones((2, 4)), np.ones((2, 5, 3)), layout=None
    )
    clean, refused = path.read_text(), 0
    for _ in range(400):
        node = document = json.loads(clean)
        while True:
            key = (
                list(node)[rng.integers(len(node))]
                if isinstance(node, dict)
                else int(rng.integers(len(node)))
            )
            if not isinstance(node[key], dict | list) or rng.random() < 0.3:
                break
            node = node[key]
        node[key] = [None, "x", [], {}, [1, 2], -1, 1e300, True, [[1]], {"a": 1}][rng.integers(10)]
        path.write_text(json.dumps(document))
        try:
            labels = jfc.read_labels(path)
            assert len(labels) + len(labels.problems) <= 2
            errors = labels.problems
        except jfc.InputError as error:
            errors = [error]
        for error in errors:
            assert str(error).startswith(f"{path}: ")
            assert "\n" not in str(error)
            refused += 1
    assert refused > 100


def read_with(tmp_path, *changes, keypoints=None):
    path = write_coco(
        tmp_path / "a.json", ["a.jpg"] * len(changes), [BOX] * len(changes), keypoints
    )
    document = json.loads(path.read_text())
    for note, change in zip(document["annotations"], changes, strict=True):
        note |= change
    path.write_text(json.dumps(document))
    return jfc.read_labels(path)


def test_numbers_written_as_text(tmp_path):
    marks = ["0", "false", "", None, False, "1", True, "perhaps"]
    labels = read_with(tmp_path, *({"iscrowd": mark, "image_id": "10"} for mark in marks))
    assert labels.image_ids.tolist() == [10] * 5
    assert ["iscrowd" in str(problem) for problem in labels.problems] == [True]


def test_mmposes_centre_and_scale_come_before_its_box(tmp_path):
    scales = 0.5, [0.5, 1], 100  # the last is in pixels, and so not mmpose's
    labels = read_with(tmp_path, *({"center": [200, 300], "scale": scale} for scale in scales))
    np.testing.assert_array_equal(labels.boxes, [[150, 250, 100, 100], [150, 200, 100, 200], BOX])


def test_boxes_given_as_corners_are_refused(tmp_path):
    keypoints = [[[180, 130, 2], [350, 335, 2]]]
    assert len(read_with(tmp_path, {}, keypoints=keypoints)) == 1
    with pytest.raises(jfc.InputError, match="two corners"):
        read_with(tmp_path, {"bbox": [170, 105, 355, 340]}, keypoints=keypoints)
