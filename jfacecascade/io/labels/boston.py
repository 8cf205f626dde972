"""The Boston University head-tracking layout: videos, each with a `.dat` file of angles per frame."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from jfacecascade.errors import InputError
from jfacecascade.io.images import files_in
from jfacecascade.io.labels.table import checked_numbers
from jfacecascade.io.labels.text import text_lines

VIDEO_SUFFIXES = (".avi", ".mov", ".mpg", ".mp4", ".mkv")


def video_beside(path: Path) -> Path | None:
    videos = (path.with_suffix(case(s)) for s in VIDEO_SUFFIXES for case in (str.lower, str.upper))
    return next((video for video in videos if video.exists()), None)


def angle_files(path: Path) -> list[Path]:
    """The `.dat` files that a path stands for, if it is one or is a folder of this layout."""
    if path.is_dir():
        found = files_in(path, {".dat"})[0]
        return found if any(map(video_beside, found)) else []
    return [path] if path.suffix.lower() == ".dat" else []


def read_angles(path: Path) -> Float[np.ndarray, "N 3"]:
    """Each line's pitch, yaw and roll with our signs. It holds: frame, x, y, z, roll, yaw, pitch."""
    rows = [checked_numbers(text.split(), 7, path, number) for number, text in text_lines(path)]
    if not rows:
        raise InputError(f"{path}: is empty")
    return -np.array(rows)[:, [6, 5, 4]]
