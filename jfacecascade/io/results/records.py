"""Faces as the records of JSON Lines, CSV and COCO keypoint results."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jfacecascade.faces import VISIBLE_FROM, Faces
from jfacecascade.geometry.cameras import SOURCES

ANGLES = ("pitch", "yaw", "roll")
DECIMALS = {
    "box": 2,
    "score": 4,
    "landmarks": 3,
    "visibility": 4,
    "pose": 3,
    "expression": 3,
    "error": 2,
    "rotation": 6,
    "scale": 6,
    "offset": 3,
    "landmarks_3d": 2,
    "identity": 3,
    "camera_rotation": 6,
    "camera_translation": 2,
    "camera_landmarks": 2,
    "iris": 3,
    "iris_radius": 2,
    "gaze": 2,
    "expression_seen": 3,
    "action_units": 3,
}


def _by_name(faces: Faces, record: dict[str, Any]) -> dict[str, Any]:
    """The record with names in place of some fields' indices."""
    names = {
        "pose": ANGLES,
        "gaze": ANGLES[:2],
        "expression": faces.expression_names,
        "expression_seen": faces.expression_names,
        "action_units": faces.action_unit_names,
    }
    return record | {
        field: dict(zip(own, record[field], strict=True))
        for field, own in names.items()
        if record[field] is not None
    }


def records(faces: Faces, image: str, first_face: int = 0) -> Iterator[dict[str, Any]]:
    """One image's faces as the lines of a `.jsonl` file."""

    def listed(values: Any, decimals: int) -> list:
        return (
            [None] * len(faces)
            if values is None
            else np.asarray(values, float).round(decimals).tolist()
        )

    columns = {name: listed(getattr(faces, name), decimals) for name, decimals in DECIMALS.items()}
    columns["self_occluded"] = np.asarray(faces.self_occluded).tolist()
    focal, centre = listed(faces.camera.focal, 3), listed(faces.camera.centre, 3)
    for row in range(len(faces)):
        record = _by_name(faces, {name: values[row] for name, values in columns.items()})
        camera = {
            "source": SOURCES[faces.camera.source[row]],
            "focal": focal[row],
            "centre": centre[row],
        }
        yield {"image": image, "face": first_face + row, **record, "camera": camera}


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """A record's values by the CSV's names. Each may be an array whose last axis is the faces."""
    row: dict[str, Any] = {
        k: record[k] for k in ("image", "frame", "time", "track", "face") if k in record
    }
    row |= dict(zip(("box_x", "box_y", "box_width", "box_height"), record["box"], strict=True))
    row |= {"score": record["score"], **record["pose"], **(record["expression"] or {})}
    row |= {"camera_source": record["camera"]["source"], "focal": record["camera"]["focal"][0]}
    row |= dict(
        zip(("camera_x", "camera_y", "camera_z"), record["camera_translation"], strict=True)
    )
    for index, values in enumerate(record["camera_rotation"]):
        row |= {f"camera_rotation_{index}{column}": value for column, value in enumerate(values)}
    for field, axes in (("landmarks", "xy"), ("landmarks_3d", "XYZ")):
        for axis, values in zip(axes, zip(*record[field], strict=True), strict=True):
            row |= {f"{axis}_{point}": value for point, value in enumerate(values)}
    for field in ("visibility", "self_occluded", "error", "identity"):
        if record[field] is not None:
            row |= {f"{field}_{index}": value + 0 for index, value in enumerate(record[field])}
    if record["iris"] is not None:
        for side, (x, y), radius in zip("RL", record["iris"], record["iris_radius"], strict=True):
            row |= {f"iris_{side}_x": x, f"iris_{side}_y": y, f"iris_{side}_radius": radius}
        row |= {f"gaze_{angle}": value for angle, value in record["gaze"].items()}
        row |= {f"{name}_seen": value for name, value in record["expression_seen"].items()}
        row |= record["action_units"]
    return row


def csv_row(record: dict[str, Any]) -> dict[str, Any]:
    # A spreadsheet would run "=..." as a formula; "./=..." is text, and the same file.
    image = record["image"]
    return _flat(record) | {"image": "./" * (image.lstrip()[:1] in "=+-@") + image}


def columns(faces: Faces, names: Sequence[Any] | None = None) -> dict[str, np.ndarray]:
    """The CSV file's columns, not rounded, with a row for each face that is `valid`.

    Args:
        names: of the images, for the column "image". By default it holds `image_index`.

    Example:
        table = pandas.DataFrame(jfc.columns(jfc.predict(model, images), paths))
    """
    faces = jax.tree.map(np.asarray, faces)
    faces, record = faces[faces.valid], dict[str, Any]()
    for name in (*DECIMALS, "self_occluded"):
        field = getattr(faces, name)
        record[name] = None if field is None else np.moveaxis(field, 0, -1)
    images, order = faces.image_index, np.argsort(faces.image_index, kind="stable")
    within = np.arange(len(images)) - np.searchsorted(images[order], images[order])
    record |= {
        "image": images if names is None else np.array(list(map(str, names)), object)[images],
        "face": within[np.argsort(order)],
        "score": np.full(len(faces), np.nan) if faces.score is None else faces.score,
        "camera": {"source": np.take(SOURCES, faces.camera.source), "focal": faces.camera.focal.T},
    }
    record = _by_name(faces, record)
    return _flat(record if faces.track is None else record | {"track": faces.track})


def coco_result(record: dict[str, Any], image_id: Any, category_id: Any) -> dict[str, Any]:
    points = zip(record["landmarks"], record["visibility"], strict=True)
    return {
        "image_id": image_id,
        "category_id": category_id,
        "file_name": record["image"],
        "bbox": record["box"],
        "keypoints": [
            value for (x, y), seen in points for value in (x, y, 2 if seen >= VISIBLE_FROM else 1)
        ],
        "score": 1.0 if record["score"] is None else record["score"],
    } | ({"track_id": record["track"]} if "track" in record else {})


def track_records(faces: Faces, source: str, frame: int, time: float) -> Iterator[dict[str, Any]]:
    assert faces.track is not None
    for record, track in zip(records(faces, source), faces.track.tolist(), strict=True):
        yield {"image": source, "frame": frame, "time": round(time, 6), "track": track} | record
