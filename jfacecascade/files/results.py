"""Result files: JSON Lines, CSV and COCO keypoint results, written so that a run can be resumed."""

import contextlib
import csv
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import filelock
import numpy as np

from jfacecascade.errors import InputError, first_line
from jfacecascade.methods.faces import VISIBLE_FROM, Faces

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


def _coco_result(record: dict[str, Any], image_id: Any, category_id: Any) -> dict[str, Any]:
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
        self._resume, self._length = resume, 0
        self._lock = filelock.FileLock(self.path.with_name(self.path.name + ".lock"), timeout=0)
        self.done: dict[int, int] = {}  # each finished input, with the file's length after it

    def _read_progress(self) -> None:
        job, *entries = self.progress.read_text().split("\n")[:-1] or [""]
        if entries and job != self.job:
            raise InputError(
                f"{self.partial}: was begun with other inputs or another checkpoint; leave out --resume"
            )
        size = self.partial.stat().st_size
        self.done = {
            number: length for number, length in map(json.loads, entries) if length <= size
        }
        self._length = max(self.done.values(), default=0)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(self._lock)
                stack.callback(Path(self._lock.lock_file).unlink, missing_ok=True)
                if self._resume and self.progress.exists() and self.partial.exists():
                    self._read_progress()
                self._records = stack.enter_context(self.partial.open("ab"))
                self._entries = stack.enter_context(self.progress.open("w", buffering=1))
            except filelock.Timeout:
                raise InputError(f"{self.path}: another run is writing it") from None
            except OSError as error:
                raise InputError(f"{self.path}: cannot be written ({first_line(error)})") from None
            self._records.truncate(self._length)
            self._entries.write("\n".join([self.job, *map(json.dumps, self.done.items()), ""]))
            self._open = stack.pop_all()
        return self

    def write(self, number: int, ids: tuple[Any, Any], faces: list[dict[str, Any]]) -> None:
        """Add all the faces of one input, in a single write. `ids` are its COCO image and category."""
        text = io.StringIO()
        for face in faces:
            first = self._length + text.tell() == 0
            if self.format == ".jsonl":
                text.write(json.dumps(face) + "\n")
            elif self.format == ".json":
                text.write(("[\n" if first else ",\n") + json.dumps(_coco_result(face, *ids)))
            else:
                row = _csv_row(face)
                csv.writer(text).writerows([row.keys(), row.values()] if first else [row.values()])
        self._length += self._records.write(text.getvalue().encode("utf-8", "surrogateescape"))
        self._records.flush()
        self._entries.write(json.dumps([number, self._length]) + "\n")
        self.done[number] = self._length

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._open:
            if kind is not None and self.done:
                return
            if self.format == ".json":
                self._records.write(b"\n]\n" if self._length else b"[]\n")
            elif self.format == ".csv" and not self._length:
                self._records.write(b"image,face\r\n")
            self._records.flush()
            os.fsync(self._records.fileno())
            self._records.close()
            self._entries.close()
            # A run that got through no input at all must not wipe out an earlier result.
            if self.done:
                os.replace(self.partial, self.path)
            self.partial.unlink(missing_ok=True)
            self.progress.unlink()
