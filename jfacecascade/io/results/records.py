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
        record = {name: values[row] for name, values in columns.items()}
        record["pose"] = dict(zip(ANGLES, record["pose"], strict=True))
        if faces.expression is not None:
            record["expression"] = dict(
                zip(faces.expression_names, record["expression"], strict=True)
            )
        camera = {
            "source": SOURCES[faces.camera.source[row]],
            "focal": focal[row],
            "centre": centre[row],
        }
        yield {"image": image, "face": first_face + row, **record, "camera": camera}


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """A record's values by the CSV's names. Each may be an array whose last axis is the faces."""
    row = {k: record[k] for k in ("image", "frame", "time", "track", "face") if k in record}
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
        "pose": dict(zip(ANGLES, record["pose"], strict=True)),
        "camera": {"source": np.take(SOURCES, faces.camera.source), "focal": faces.camera.focal.T},
    }
    if faces.expression is not None:
        record["expression"] = dict(zip(faces.expression_names, record["expression"], strict=True))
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
