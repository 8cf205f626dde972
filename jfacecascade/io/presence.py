"""Telling an input that is out of reach, as on an unplugged drive, from one that is merely bad."""

import collections
import errno
import os
from collections.abc import Iterable
from pathlib import Path

from jfacecascade.io.images import SUFFIXES, files_in

# These are the file's own faults, which are the same on every run.
LASTING = (errno.EACCES, errno.EPERM, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG)


def stamp(path: Path) -> tuple[int, ...] | None:
    """What changes when a file is edited or replaced; none if it is not there."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_out_of_reach(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            while file.read(2**20):
                pass
    except OSError as error:
        return error.errno not in LASTING
    return False


def is_gone(folder: Path) -> bool:
    """An unmounted drive leaves no folder, or an empty one."""
    try:
        with os.scandir(folder) as entries:
            return all(entry.name.startswith(".") for entry in entries)
    except OSError:
        return True


def missing_folders(files: Iterable[Path]) -> list[Path]:
    """The folders that are gone, of those that should hold several of the files."""
    counts = collections.Counter(path.parent for path in set(files))
    return [folder for folder, count in counts.items() if count > 1 and is_gone(folder)]


def missing_inputs(inputs: Iterable[Path], found: Iterable[Path]) -> list[Path]:
    """The folders and label files that are not there, given the images that were listed for them."""
    parents, missing = {path.parent for path in found}, []
    for path in inputs:
        if os.path.isdir(path):
            lost = path not in parents and not files_in(path)[0]
        else:
            lost = not os.path.exists(path) and path.suffix.lower() not in SUFFIXES
        missing += [path] * lost
    return missing
