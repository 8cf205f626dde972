"""Result files: JSON Lines, CSV and COCO keypoint results, written so that a run can be resumed."""

import contextlib
import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

import filelock

from jfacecascade.errors import InputError, first_line
from jfacecascade.io.atomic import (
    NO_ROOM,
    RESULT_FORMATS,
    move,
    naming,
    real_path,
    replacing,
    working_files,
)
from jfacecascade.io.results.records import coco_result, csv_row
from jfacecascade.runtime.interrupts import raise_if_interrupted, uninterrupted


class Span(NamedTuple):
    """Where one input's records lie in the partial file."""

    key: str
    start: int
    end: int


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a lock file, and leave none behind."""
    left = False
    try:
        with filelock.FileLock(path, timeout=0):
            try:
                yield
            finally:
                # Deleted after its release, it might be the next run's. Windows alone deletes no
                # open file, which both forbids deleting it now and makes it safe afterwards.
                try:
                    path.unlink(missing_ok=True)
                except OSError:
                    left = True
    finally:
        if left:
            with contextlib.suppress(OSError):
                path.unlink()


class ResultFile:
    """Writes `faces.partial.csv`, say, and renames it to `faces.csv` when the run ends well.

    `faces.csv.progress` lists each finished input with its place in that file.

    Args:
        job: says what is being computed, so that one run is never resumed as another.
        keys: by each input's number, a text that changes when the input does. A resumed run keeps
            the records of these keys alone, and its result has them in this order.
    """

    def __init__(
        self, path: Path, job: str = "", resume: bool = False, keys: Mapping[int, str] | None = None
    ) -> None:
        self.format = path.suffix.lower()
        if self.format not in RESULT_FORMATS:
            raise InputError(
                f"{path}: the extension picks the format, and must be one of {', '.join(RESULT_FORMATS)}"
            )
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: is a {'folder' if path.is_dir() else 'device or a pipe'}")
        self.path, self.job = real_path(path), job
        self.partial, self.progress, self._lock = working_files(path)
        self._resume, self._keys, self._length = resume, keys or {}, 0
        self._spans: list[Span] = []  # kept only with `keys`
        self.done: set[int] = set()  # the inputs that the resumed run had finished
        self.count = 0  # of finished inputs

    def _read_progress(self) -> int:
        """Take over what is whole of an earlier run. Gives the length of that in the progress file."""
        job, *entries = self.progress.read_bytes().split(b"\n")[:-1] or [b""]
        if entries and job != self.job.encode():
            raise InputError(
                f"{self.partial}: was begun with other inputs, folders, settings or weights; "
                "restore them, or leave out --resume"
            )
        size, length = self.partial.stat().st_size, len(job) + 1
        for entry in entries:
            try:
                span = Span(*json.loads(entry))
            except (ValueError, TypeError):  # a crash may leave anything at the end
                break
            if span.start != self._length or span.end > size:
                break
            self._spans.append(span)
            self._length, length = span.end, length + len(entry) + 1
        finished = {span.key for span in self._spans}
        self.done = {number for number, key in self._keys.items() if key in finished}
        self.count = len(self.done)
        return length if self._spans else 0

    def __enter__(self) -> Self:
        with naming(self.path), contextlib.ExitStack() as stack:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(_locked(self._lock))
                resumed = self._resume and self.progress.exists() and self.partial.exists()
                if not (length := self._read_progress() if resumed else 0):
                    self._remove_working_files()  # so that no link is written through
                stack.callback(self._remove_if_useless)
                self._records = stack.enter_context(self.partial.open("ab"))
                self._entries = stack.enter_context(self.progress.open("ab"))
            except filelock.Timeout:
                raise InputError(f"{self.path}: another run is writing it") from None
            except OSError as error:
                if error.errno in NO_ROOM:
                    raise
                raise InputError(f"{self.path}: cannot be written ({first_line(error)})") from None
            self._records.truncate(self._length)
            self._entries.truncate(length)
            self._entries.write(b"" if length else self.job.encode() + b"\n")
            self._open = stack.pop_all()
        return self

    def _remove_working_files(self) -> None:
        self.progress.unlink(missing_ok=True)
        self.partial.unlink(missing_ok=True)

    def _remove_if_useless(self) -> None:
        if not self.count and not self._spans:
            self._remove_working_files()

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
        # A file name's bytes that are no UTF-8 get the escapes that JSON gives them.
        content = text.encode("utf-8", "backslashreplace")
        span = Span(self._keys.get(number, str(number)), self._length, self._length + len(content))
        with naming(self.path), uninterrupted():
            self._records.write(content)
            self._records.flush()
            self._entries.write(json.dumps(span).encode() + b"\n")
            self._entries.flush()
            self._length, self.count = span.end, self.count + 1
            self._spans += [span] if self._keys else []

    def _ending(self, empty: bool) -> bytes:
        if self.format == ".json":
            return b"[]\n" if empty else b"\n]\n"
        return b"image,face\r\n" if empty and self.format == ".csv" else b""

    def _copy(self, spans: Iterable[Span], draft: Path) -> None:
        """Write some inputs' records as a whole file."""
        with self.partial.open("rb") as source, draft.open("wb") as target:
            opening = {".csv": source.readline(), ".json": b"[\n", ".jsonl": b""}[self.format]
            separator = b",\n" if self.format == ".json" else b""
            for _, start, end in spans:
                if end > start:
                    start = source.seek(start + len(separator if start else opening))
                    target.write(separator if target.tell() else opening)
                    target.write(source.read(end - start))
            target.write(self._ending(empty=not target.tell()))

    def _finish(self) -> None:
        span_of = {span.key: span for span in self._spans}
        wanted = [key for key in self._keys.values() if key in span_of]
        in_order = wanted == [span.key for span in self._spans]
        self._records.write(self._ending(empty=not self._length))
        self._records.flush()
        os.fsync(self._records.fileno())
        self._records.close()  # Windows renames no open file
        self._entries.close()
        if not in_order:
            with replacing(self.path) as draft:
                self._copy((span_of[key] for key in wanted), draft)
        with uninterrupted():
            if in_order:
                raise_if_interrupted()
                move(self.partial, self.path)
            self._remove_working_files()

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            with self._open:
                # A run that got through no input at all must not wipe out an earlier result.
                if kind is None and self.count:
                    self._finish()
        except OSError as failure:
            if kind is None:  # else closing only met the same full disk again
                raise OSError(failure.errno, failure.strerror, str(self.path)) from failure
