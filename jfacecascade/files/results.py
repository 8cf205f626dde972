"""Result files: JSON Lines, CSV and COCO keypoint results, written so that a run can be resumed."""

import csv
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from jfacecascade.errors import InputError, first_line
from jfacecascade.methods.faces import Faces

ANGLES = ("pitch", "yaw", "roll")
FORMATS = (".jsonl", ".csv", ".json")
DECIMALS = {
    "box": 2,
    "score": 4,
    "landmarks": 3,
    "visibility": 4,
    "pose": 3,
    "expression": 3,
    "error": 2,
}
DECIMALS |= {"rotation": 6, "scale": 6, "offset": 3, "landmarks_3d": 2, "identity": 3}


def records(faces: Faces, image: str, first_face: int = 0) -> Iterator[dict[str, Any]]:
    """One image's faces as the lines of a `.jsonl` file."""
    columns = {name: getattr(faces, name) for name in DECIMALS}
    columns = {
        name: np.asarray(v, float).round(DECIMALS[name]).tolist()
        for name, v in columns.items()
        if v is not None
    }
    columns["self_occluded"] = np.asarray(faces.self_occluded).tolist()
    for row in range(len(faces)):
        record = {
            name: columns[name][row] if name in columns else None
            for name in (*DECIMALS, "self_occluded")
        }
        record["pose"] = dict(zip(ANGLES, columns["pose"][row], strict=True))
        if faces.expression is not None:
            record["expression"] = dict(
                zip(faces.expression_names, columns["expression"][row], strict=True)
            )
        yield {"image": image, "face": first_face + row, **record}


def _csv_row(record: dict[str, Any]) -> dict[str, Any]:
    # A spreadsheet would run "=..." as a formula; "./=..." is text, and the same file.
    image = (
        record["image"] if record["image"].lstrip()[:1] not in "=+-@" else "./" + record["image"]
    )
    row = {"image": image, "face": record["face"]}
    row |= dict(zip(("box_x", "box_y", "box_width", "box_height"), record["box"], strict=True))
    row |= {"score": record["score"], **record["pose"], **(record["expression"] or {})}
    for field, axes in (("landmarks", "xy"), ("landmarks_3d", "XYZ")):
        for axis, values in zip(axes, zip(*record[field], strict=True), strict=True):
            row |= {f"{axis}_{point}": value for point, value in enumerate(values)}
    for field in ("visibility", "self_occluded", "error", "identity"):
        row |= {f"{field}_{index}": value + 0 for index, value in enumerate(record[field] or ())}
    return row


def _coco_result(record: dict[str, Any], image_id: Any) -> dict[str, Any]:
    points = zip(record["landmarks"], record["visibility"], strict=True)
    return {
        "image_id": image_id,
        "category_id": 1,
        "file_name": record["image"],
        "bbox": record["box"],
        "keypoints": [
            value for (x, y), seen in points for value in (x, y, 2 if seen >= 0.5 else 1)
        ],
        "score": 1.0 if record["score"] is None else record["score"],
    }


class ResultFile:
    """Writes `faces.partial.csv`, say, and renames it to `faces.csv` when the run ends well.

    `faces.csv.progress` lists each finished input with the file's length after it. `job` says
    what is being computed, so that one run is never resumed as another.
    """

    def __init__(self, path: Path, job: str, resume: bool = False) -> None:
        self.format = path.suffix.lower()
        if self.format not in FORMATS:
            raise InputError(
                f"{path}: the extension picks the format, and must be one of {', '.join(FORMATS)}"
            )
        if path.is_dir():
            raise InputError(f"{path}: is a folder")
        self.path, self.job = path.resolve(), job
        self.partial = self.path.with_suffix(".partial" + self.path.suffix)
        self.progress = self.path.with_name(self.path.name + ".progress")
        self.done: set[str] = set()
        self._length = 0
        if resume and self.progress.exists() and self.partial.exists():
            self._read_progress()

    def _read_progress(self) -> None:
        job, *entries = self.progress.read_bytes().split(b"\n")[:-1] or [b""]
        if entries and job.decode() != json.dumps(self.job):
            raise InputError(
                f"{self.partial}: was begun with other inputs or another checkpoint; leave out --resume"
            )
        size = self.partial.stat().st_size
        self._kept = [entry for entry in entries if json.loads(entry)[1] <= size]
        for key, length in map(json.loads, self._kept):
            self.done.add(key)
            self._length = length

    def __enter__(self) -> Self:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._records = self.partial.open("ab")
            self._records.truncate(self._length)
            self._entries = self.progress.open("wb")
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written ({first_line(error)})") from None
        kept = self._kept if self.done else []
        self._entries.write(b"\n".join([json.dumps(self.job).encode(), *kept, b""]))
        self._entries.flush()
        self.written = len(kept)
        return self

    def write(self, key: str, image_id: Any, faces: list[dict[str, Any]]) -> None:
        """Add all the faces of one input, in a single write."""
        text = io.StringIO()
        for face in faces:
            first = self._length + text.tell() == 0
            if self.format == ".jsonl":
                text.write(json.dumps(face) + "\n")
            elif self.format == ".json":
                text.write(("[\n" if first else ",\n") + json.dumps(_coco_result(face, image_id)))
            else:
                row = _csv_row(face)
                csv.writer(text).writerows([row.keys(), row.values()] if first else [row.values()])
        self._length += self._records.write(text.getvalue().encode("utf-8", "surrogateescape"))
        self._records.flush()
        self._entries.write(json.dumps([key, self._length]).encode() + b"\n")
        self._entries.flush()
        self.written += 1

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._entries.close()
        with self._records:
            if kind is None and self.format == ".json":
                self._records.write(b"\n]\n" if self._length else b"[]\n")
            elif kind is None and self.format == ".csv" and not self._length:
                self._records.write(b"image,face\r\n")
            self._records.flush()
            os.fsync(self._records.fileno())
        # A run that got through no input at all must not wipe out an earlier result.
        if not self.written:
            self.partial.unlink()
        elif kind is None:
            os.replace(self.partial, self.path)
        else:
            return
        self.progress.unlink()
