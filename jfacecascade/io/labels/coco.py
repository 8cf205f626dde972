"""COCO keypoint files."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jfacecascade.errors import InputError, first_line
from jfacecascade.geometry.boxes import boxes_around, iou
from jfacecascade.geometry.layouts import LAYOUTS, Layout
from jfacecascade.io.labels.table import (
    NO_POSITION,
    VISIBLE,
    Labels,
    declared_size,
    label_bytes,
    layout_with,
)

MALFORMED = (KeyError, ValueError, TypeError, AttributeError, OverflowError, RecursionError)
MMPOSE_UNIT = 200  # pixels per unit of "scale"


def read_coco(path: str | Path) -> Labels:
    """The faces of a COCO file, in the order of its annotations. Crowd regions are left out."""
    path = Path(path)
    content = label_bytes(path)
    try:
        document = json.loads(content)
        if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
            raise ValueError('is no COCO file: it needs "images" and "annotations"')
        names = {image["id"]: image["file_name"].replace("\\", "/") for image in document["images"]}
        root = _image_folder(path, list(names.values())[:20])
        files = {number: root / name for number, name in names.items()}
        if len(files) < len(document["images"]):
            raise ValueError("two images have the same id")
        sizes = {image["id"]: declared_size(image) for image in document["images"]}
        # Some tools write an id as a number in one place and as text in the other.
        ids = {str(number): number for number in files}
        notes, rows, problems = [], [], []
        for number, note in enumerate(document["annotations"], 1):
            try:
                if note["image_id"] not in files:
                    note["image_id"] = ids.get(str(note["image_id"]), note["image_id"])
                if note["image_id"] not in files:
                    raise ValueError(f"no image has the id {note['image_id']!r}")
                if not _is_crowd(note):
                    rows.append(_read_face(note))
                    notes.append(note)
            except MALFORMED as error:
                problems.append(InputError(f"{path}: annotation {number}: {cause_of(error)}"))
        counts = {len(keypoints) for _, keypoints, _ in rows} - {0}
        if len(counts) > 1:
            raise ValueError(f"its faces have different numbers of keypoints: {sorted(counts)}")
        count, info = max(counts, default=0), document.get("info") or {}
        layout = _layout(info.get("layout"), count)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: line {error.lineno}: is not valid JSON ({error.msg})") from None
    except MALFORMED as error:
        raise InputError(f"{path}: {cause_of(error)}") from None
    if problems and not rows:
        raise problems[0]
    if document["annotations"] and not rows:
        raise InputError(f'{path}: all its annotations are marked "iscrowd"')

    keypoints = np.zeros((len(rows), count, 3), np.float32)
    for row, (_, given, _) in zip(keypoints, rows, strict=True):
        row[: len(given)] = given
    flags = keypoints[..., 2].astype(np.int8)
    if "visibility" not in info and not (flags == VISIBLE).any():
        flags *= VISIBLE  # mmpose gives every point that has a position the flag 1
    labelled = info["visibility"] == "labelled" if "visibility" in info else (flags == 1).any()
    boxes = np.array([box for box, _, _ in rows], np.float32).reshape(-1, 4)
    points = np.where(flags[..., None] == NO_POSITION, np.nan, keypoints[..., :2])
    if _are_corners(boxes, points):
        raise InputError(f'{path}: its "bbox" holds two corners; it must be x, y, width, height')
    return Labels(
        path,
        np.array([files[note["image_id"]] for note in notes], object),
        np.fromiter((note["image_id"] for note in notes), object),
        np.fromiter((note.get("category_id", 1) for note in notes), object),
        boxes,
        points,
        flags,
        np.array([pose for _, _, pose in rows], np.float32).reshape(-1, 3),
        layout,
        np.full(len(rows), labelled),
        tuple(problems),
        (path, *files.values()),
        np.array([sizes[note["image_id"]] for note in notes], int).reshape(-1, 2),
    )


def _is_crowd(note: dict[str, Any]) -> bool:
    word = str(note.get("iscrowd") or 0).strip().lower()
    if word not in ("0", "0.0", "false", "1", "1.0", "true"):
        raise ValueError(f'"iscrowd" must be 0 or 1, not {note["iscrowd"]!r}')
    return word in ("1", "1.0", "true")


def _are_corners(boxes: Float[np.ndarray, "N 4"], points: Float[np.ndarray, "N D 2"]) -> bool:
    """Whether the boxes fit the points when read as x0, y0, x1, y1, and not when read as they should be."""
    extents = boxes_around(points)
    known = (extents[:, 2:] > 0).all(1) & np.isfinite(boxes).all(1)
    boxes, extents = boxes[known], extents[known]
    between = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    if not len(boxes) or (between[:, 2:] <= 0).any():
        return False
    as_sizes, as_corners = (np.median(iou(own, extents)) for own in (boxes, between))
    return bool(as_corners > max(0.55, 1.5 * as_sizes))


def _mmpose_box(note: dict[str, Any], bbox: Float[np.ndarray, "4"]) -> Float[np.ndarray, "4"]:
    """Where there are "center" and "scale", mmpose reads those, and "bbox" may miss the face."""
    centre, sides = np.array(note["center"], float), np.array(note["scale"], float) * MMPOSE_UNIT
    if centre.shape != (2,) or sides.shape not in ((), (1,), (2,)):
        raise ValueError('"center" must be x, y, and "scale" one or two numbers')
    # Another tool's may be in other units.
    if not sides.min() > 0 or sides.max() > 20 * bbox[2:].max() > 0:
        return bbox
    return np.append(centre - sides / 2, sides * np.ones(2)).clip(-1e9, 1e9)


def cause_of(error: Exception) -> str:
    return f"the field {error} is missing" if isinstance(error, KeyError) else first_line(error)


def _image_folder(path: Path, names: list[str]) -> Path:
    """Beside the file; or where CVAT and mmpose put the images of a file in `annotations/`."""
    images = Path(os.path.normpath(path.parent / ".." / "images"))
    folders = path.parent, images / path.stem.removeprefix("person_keypoints_"), images
    return max(folders, key=lambda folder: sum(os.path.exists(folder / name) for name in names))


def _read_face(note: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    box, keypoints, pose = (
        np.array(note.get(field) or absent, float).clip(-1e9, 1e9)
        for field, absent in (("bbox", [None] * 4), ("keypoints", []), ("pose", [None] * 3))
    )
    if box.shape != (4,):
        raise ValueError('"bbox" must be x, y, width, height')
    if note.get("center") and note.get("scale"):
        box = _mmpose_box(note, box)
    if pose.shape != (3,):
        raise ValueError('"pose" must be pitch, yaw, roll')
    if keypoints.size % 3:
        raise ValueError('"keypoints" must be x, y, flag for each point')
    keypoints = keypoints.reshape(-1, 3)
    if not np.isin(keypoints[:, 2], (0, 1, 2)).all():
        raise ValueError("a keypoint's flag must be 0, 1 or 2")
    if not np.isfinite(keypoints[keypoints[:, 2] > 0]).all():
        raise ValueError("a keypoint with flag 1 or 2 needs a position")
    return box, keypoints, pose


def _layout(name: str | None, count: int) -> Layout | None:
    """The named layout, else the built-in one with that many points."""
    if name in LAYOUTS and count and len(LAYOUTS[name]) != count:
        raise ValueError(
            f"the layout {name} has {len(LAYOUTS[name])} points, but its faces have {count}"
        )
    return layout_with(count) if name is None or name in LAYOUTS else None
