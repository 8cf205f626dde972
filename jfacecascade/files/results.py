"""Result files: JSON Lines, CSV and COCO keypoint results, written so that a run can be resumed."""

import contextlib
import csv
import io
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import filelock
import numpy as np

from jfacecascade.errors import InputError, first_line
from jfacecascade.geometry.cameras import SOURCES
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


def _csv_row(record: dict[str, Any]) -> dict[str, Any]:
    # A spreadsheet would run "=..." as a formula; "./=..." is text, and the same file.
    image = (
        record["image"] if record["image"].lstrip()[:1] not in "=+-@" else "./" + record["image"]
    )
    row = {"image": image} | {
        k: record[k] for k in ("frame", "time", "track", "face") if k in record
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
    } | ({"track_id": record["track"]} if "track" in record else {})


class ResultFile:
    """Writes `faces.partial.csv`, say, and renames it to `faces.csv` when the run ends well.

    `faces.csv.progress` lists each finished input with the file's length after it. `job` says
    what is being computed, so that one run is never resumed as another.
    """

    def __init__(self, path: Path, job: str = "", resume: bool = False) -> None:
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
        self.done: dict[
            int, int
        ] = {}  # each input of the resumed run, with the file's length after it
        self.count = 0  # of finished inputs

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
        self._length, self.count = max(self.done.values(), default=0), len(self.done)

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
        if self.format == ".csv":
            self.write_rows(number, map(_csv_row, faces))
        elif self.format == ".jsonl":
            self._add(number, "".join(json.dumps(face) + "\n" for face in faces))
        else:
            text = ",\n".join(json.dumps(_coco_result(face, *ids)) for face in faces)
            self._add(number, text and (",\n" if self._length else "[\n") + text)

    def write_rows(self, number: int, rows: Iterable[dict[str, Any]]) -> None:
        """The same for rows of a CSV file, the first of which gives the header."""
        text = io.StringIO()
        for row in rows:
            first = self._length + text.tell() == 0
            csv.writer(text).writerows([row.keys(), row.values()] if first else [row.values()])
        self._add(number, text.getvalue())

    def _add(self, number: int, text: str) -> None:
        self._length += self._records.write(text.encode("utf-8", "surrogateescape"))
        self._records.flush()
        self._entries.write(json.dumps([number, self._length]) + "\n")
        self.count += 1

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._open:
            if kind is not None and self.count:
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
            if self.count:
                os.replace(self.partial, self.path)
            self.partial.unlink(missing_ok=True)
            self.progress.unlink()
