"""`read_labels`: picks the reader for a file or folder."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from jfacecascade.errors import InputError
from jfacecascade.io.images import files_in, image_beside
from jfacecascade.io.labels.coco import read_coco
from jfacecascade.io.labels.matlab import read_mat
from jfacecascade.io.labels.table import Entries, Labels, collect
from jfacecascade.io.labels.text import read_dlib, read_pts, read_wflw

READERS: dict[str, Callable[[Path], Entries]] = {
    ".pts": lambda path: iter([read_pts(path)]),
    ".mat": read_mat,
    ".xml": read_dlib,
    ".txt": read_wflw,
}


def read_labels(path: str | Path) -> Labels:
    """The faces of a COCO, dlib XML, WFLW, `.pts` or `.mat` file, or of a folder of the last two.

    A face that cannot be read is left out, and named in the result's `problems`.
    """
    path = Path(path)
    if path.is_dir():
        return collect(path, _folder_entries(path))
    if path.suffix.lower() == ".json":
        return read_coco(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path}: labels must be a folder, or end in .json, {', '.join(READERS)}")
    return collect(path, READERS[path.suffix.lower()](path))


def _folder_entries(folder: Path) -> Entries:
    paths, problems = files_in(folder, {".pts", ".mat"})
    yield from problems
    for path in paths:
        yield path
        with contextlib.suppress(InputError):
            yield image_beside(path)
    if not paths:
        yield InputError(
            f"{folder}: holds no .pts or .mat files; for other labels, name their file"
        )
    points = [path for path in paths if path.suffix.lower() == ".pts"]
    for path in points or [path for path in paths if not path.stem.endswith("_pts")]:
        try:
            yield from READERS[path.suffix.lower()](path)
        except InputError as error:
            yield error
