"""Writing that never leaves a half-written result, and never takes an input's place."""

import atexit
import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jfacecascade.errors import InputError
from jfacecascade.runtime.interrupts import raise_if_interrupted, uninterrupted

RESULT_FORMATS = (".jsonl", ".csv", ".json")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
scratch_folders: set[Path] = set()  # those to remove when the process ends


class NoRoom(OSError):
    """The disk or quota is full. `filename` is the output that was being written."""


@atexit.register
def remove_scratch_folders() -> None:
    for folder in list(scratch_folders):
        shutil.rmtree(folder, ignore_errors=True)


def real_path(path: str | Path) -> Path:
    """Unlike `Path.resolve`, this raises nothing for a loop of links."""
    return Path(os.path.realpath(path))


@contextlib.contextmanager
def naming(target: Path) -> Iterator[None]:
    """Make a full disk's error, which names no file or a temporary one, name the user's."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM or isinstance(error, NoRoom):
            raise
        raise NoRoom(error.errno, os.strerror(error.errno), str(target)) from error


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it takes `target`'s place once all went well."""
    target = real_path(target)
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise InputError(f"{target}: is a device or a pipe, not a file")
    # Not `mkdtemp`: on Windows the result would inherit its access for the owner alone.
    scratch = target.with_name(f".partial-{secrets.token_hex(6)}")
    draft, previous = scratch / "new" / target.name, scratch / "previous"
    scratch_folders.add(scratch)
    with naming(target):
        try:
            draft.parent.mkdir(parents=True)
            yield draft
            if target.exists():
                _reach_disk(draft)
            with uninterrupted():
                raise_if_interrupted()
                scratch_folders.discard(scratch)
                # A folder cannot be renamed over another, so the old one steps aside first.
                if draft.is_dir() and target.is_dir():
                    os.replace(target, previous)
                move(draft, target)
                shutil.rmtree(scratch, ignore_errors=True)
        except BaseException:
            with uninterrupted():
                if os.path.exists(previous) and not target.exists():
                    os.replace(previous, target)
                scratch_folders.add(scratch)  # a writer's threads may yet make it again
                shutil.rmtree(scratch, ignore_errors=True)
            raise


def move(source: Path, target: Path) -> None:
    """`os.replace`, whose error names the target: Windows refuses one that a program has open."""
    try:
        os.replace(source, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error


def _reach_disk(draft: Path) -> None:
    """A network drive may say only now that it is full."""
    for path in files_below(draft):
        with path.open("r+b") as file:  # Windows syncs only what is open for writing
            os.fsync(file.fileno())


def files_below(path: Path) -> list[Path]:
    """All the files in a folder and its subfolders, or the path itself if it is no folder."""
    if not os.path.isdir(path):
        return [path]
    return [Path(parent, name) for parent, _, names in os.walk(path) for name in names]


def working_files(result: Path) -> tuple[Path, Path, Path]:
    """The partial, progress and lock files of a result file."""
    result = real_path(result)
    return (
        result.with_suffix(".partial" + result.suffix),
        result.with_name(result.name + ".progress"),
        result.with_name(result.name + ".lock"),
    )


def _identity(path: str | Path) -> object:
    """The same for all names of a file: links, and other cases or Unicode forms where those count."""
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(path)
        if status.st_ino:  # some network drives number no files
            return status.st_dev, status.st_ino
        return os.path.normcase(os.path.realpath(path))
    return os.path.normcase(os.path.abspath(path))


def check_not_overwritten(inputs: Iterable[Any], outputs: Iterable[Path | None]) -> None:
    """Refuse outputs that would take an input's place. Inputs that are no paths are ignored.

    An output stands for its working files too, and a folder for all that is in it.
    """
    targets = set()
    for output in filter(None, outputs):
        working = working_files(output) if output.suffix.lower() in RESULT_FORMATS else ()
        targets |= set(map(_identity, [*files_below(output), *working]))
    for path in inputs if targets else ():
        if isinstance(path, str | Path) and _identity(path) in targets:
            raise InputError(f"{path}: is an input, and an output would overwrite it")
