"""Reading results back: any tool's COCO keypoint results, and our JSON Lines and CSV."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jfacecascade.errors import InputError
from jfacecascade.io.atomic import RESULT_FORMATS
from jfacecascade.io.labels.coco import MALFORMED, cause_of
from jfacecascade.io.labels.table import label_text
from jfacecascade.io.results.records import ANGLES


class Result(NamedTuple):
    """One face as some tool gave it."""

    image_id: str | None
    file_name: str | None
    box: Float[np.ndarray, "4"]  # NaN if there is none; likewise the pose
    landmarks: Float[np.ndarray, "D 2"]
    visibility: Float[np.ndarray, "D"]  # or a COCO file's third values, whatever they mean
    pose: Float[np.ndarray, "3"]


def _result(image_id: Any, name: Any, box: Any, points: Any, pose: Any) -> Result:
    points = np.array(points, float).reshape(-1, 3)
    box, pose = (
        np.array(own or [None] * count, float).reshape(count)
        for own, count in ((box, 4), (pose, 3))
    )
    if image_id is None and name is None:
        raise KeyError("image_id")
    texts = (None if own is None else str(own) for own in (image_id, name))
    return Result(*texts, box, points[:, :2], points[:, 2], pose)  # type: ignore[call-arg, arg-type]


def _from_coco(note: dict[str, Any]) -> Result:
    return _result(
        note.get("image_id"),
        note.get("file_name"),
        note.get("bbox"),
        note["keypoints"],
        note.get("pose"),
    )


def _from_line(line: str) -> Result:
    face = json.loads(line)
    points = np.column_stack([face["landmarks"], face["visibility"]])
    return _result(None, face["image"], face["box"], points, [face["pose"][a] for a in ANGLES])


def _from_row(row: dict[str, str]) -> Result:
    count = sum(name.startswith("visibility_") for name in row)
    points = [[row[f"{name}_{n}"] for name in ("x", "y", "visibility")] for n in range(count or 1)]
    box = [row[f"box_{name}"] for name in ("x", "y", "width", "height")]
    return _result(None, row["image"], box, points, [row[angle] for angle in ANGLES])


def _entries(suffix: str, text: str) -> Iterator[tuple[str, Any, Any]]:
    """Each face's place in the file, its content, and what reads that."""
    if suffix == ".json":
        notes = json.loads(text)
        if not isinstance(notes, list):
            raise ValueError(
                'is no COCO result file, which is a list with "image_id" and "keypoints"'
            )
        yield from ((f"result {n}", note, _from_coco) for n, note in enumerate(notes, 1))
    elif suffix == ".jsonl":
        lines = enumerate(io.StringIO(text, None), 1)
        yield from ((f"line {n}", line, _from_line) for n, line in lines if line.strip())
    else:
        rows = csv.DictReader(io.StringIO(text, ""))
        yield from ((f"line {rows.line_num}", row, _from_row) for row in rows)


def read_results(path: Path) -> list[Result]:
    if (suffix := path.suffix.lower()) not in RESULT_FORMATS:
        raise InputError(f"{path}: results must end in one of {', '.join(RESULT_FORMATS)}")
    text, results, place = label_text(path), [], ""
    try:
        for where, content, read in _entries(suffix, text):
            place = f"{where}: "
            results.append(read(content))
    except (*MALFORMED, csv.Error) as error:
        raise InputError(f"{path}: {place}{cause_of(error)}") from None
    if len(counts := {len(result.landmarks) for result in results}) != 1:
        cause = f"its faces have different numbers of points: {sorted(counts)}"
        raise InputError(f"{path}: {cause if counts else 'holds no faces'}")
    return results
