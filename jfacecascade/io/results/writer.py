"""Result files: JSON Lines, CSV and COCO keypoint results, written so that a run can be resumed."""

import contextlib
import csv
import io
import json
import os
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import filelock

from jfacecascade.errors import InputError, first_line
from jfacecascade.io.results.records import coco_result, csv_row

FORMATS = (".jsonl", ".csv", ".json")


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
            self.write_rows(number, map(csv_row, faces))
        elif self.format == ".jsonl":
            self._add(number, "".join(json.dumps(face) + "\n" for face in faces))
        else:
            text = ",\n".join(json.dumps(coco_result(face, *ids)) for face in faces)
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
