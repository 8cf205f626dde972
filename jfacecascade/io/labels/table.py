"""Labelled faces, whatever file they came from."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jfacecascade.errors import InputError, first_line
from jfacecascade.geometry.layouts import LAYOUTS, Layout

NO_POSITION, OCCLUDED, VISIBLE = 0, 1, 2
MAX_BYTES = 2 * 2**30
# A point's distances to the others differ by up to 0.1 of the face between files of other poses.
MOST_CHANGE_OF_SPACING, ENOUGH_FACES = 0.2, 20


@dataclasses.dataclass(frozen=True)
class Labels:
    """N faces with their boxes and whichever labels they have. Images stay on disk."""

    source: Path
    paths: np.ndarray  # of Path: each face's image
    image_ids: np.ndarray
    category_ids: np.ndarray
    boxes: Float[np.ndarray, "N 4"]  # NaN where the file gives none
    points: Float[np.ndarray, "N D 2"]  # NaN where a point has no position
    flags: Int[np.ndarray, "N D"]
    poses: Float[np.ndarray, "N 3"]  # NaN where an angle is not labelled
    layout: Layout | None
    visibility_labelled: Bool[np.ndarray, "N"]  # where false, flag 2 says nothing about occlusion
    problems: tuple[InputError, ...] = ()  # with the faces that were left out
    files: tuple[Path, ...] = ()  # all that were read or are named, for faces left out too
    declared_sizes: Int[np.ndarray, "N 2"] | None = None

    @property
    def image_sizes(self) -> Int[np.ndarray, "N 2"]:
        """The width and height that the file gives for each face's image; 0 where it gives none."""
        return np.zeros((len(self), 2), int) if self.declared_sizes is None else self.declared_sizes

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, faces: Any) -> "Labels":
        """Some of the faces, chosen by a slice, mask or array of indices."""
        arrays = {
            name: value[faces]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray)
        }
        return dataclasses.replace(self, **arrays)

    def replace(self, **changes: Any) -> "Labels":
        return dataclasses.replace(self, **changes)

    def with_points(self, layout: Layout) -> "Labels":
        """Only the points of a layout that is a subset of this one."""
        assert self.layout is not None
        kept = [self.layout.names.index(name) for name in layout.names]
        return self.replace(points=self.points[:, kept], flags=self.flags[:, kept], layout=layout)


def _spacing(labels: Labels) -> Float[np.ma.MaskedArray, "D D"]:
    """The typical distance between each two points, as a share of the largest; masked if unsure."""
    points = labels.points[:: max(len(labels) // 50, 1)]
    distances = np.ma.masked_invalid(np.linalg.norm(points[:, :, None] - points[:, None], axis=-1))
    typical = np.ma.median(distances / distances.max((1, 2), keepdims=True), 0)
    return np.ma.masked_where(distances.count(0) < ENOUGH_FACES, typical)


def _in_same_order(first: Labels, second: Labels) -> bool:
    if first is second or not first.flags.any() or not second.flags.any():
        return True
    change = abs(_spacing(first) - _spacing(second)).mean(1)
    return not (change.filled(0) > MOST_CHANGE_OF_SPACING).any()


def concatenate(parts: Sequence[Labels]) -> Labels:
    """The faces of several files with the same points."""
    parts = [part.replace(declared_sizes=part.image_sizes) for part in parts]
    first = parts[0]
    for part in parts:
        if part.flags.shape[1] != first.flags.shape[1]:
            raise InputError(
                f"{part.source}: has {part.flags.shape[1]} points, but {first.source} has {first.flags.shape[1]}"
            )
        if not _in_same_order(first, part):
            raise InputError(
                f"{part.source}: the layouts differ: its points are not in the order of {first.source}'s"
            )
    names = [name for name, value in vars(first).items() if isinstance(value, np.ndarray)]
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    problems = tuple(problem for part in parts for problem in part.problems)
    files = tuple(path for part in parts for path in part.files)
    return first.replace(**arrays, problems=problems, files=files)


@dataclasses.dataclass(frozen=True)
class LabelledFace:
    """What a reader found about one face."""

    path: Path
    points: Float[np.ndarray, "D 2"]  # D is 0 if it has none
    flags: Int[np.ndarray, "D"] | None = None  # by default visible, where a point is not NaN
    box: Float[np.ndarray, "4"] | None = None
    pose: Float[np.ndarray, "3"] | None = None
    image_size: tuple[int, int] = (0, 0)


# A path is a file that was read or is named, whether or not a face comes of it.
Entries = Iterator[LabelledFace | InputError | Path]


def collect(source: Path, entries: Iterable[LabelledFace | InputError | Path]) -> Labels:
    """A reader's faces as `Labels`. Those with another number of points than most are left out."""
    entries = list(entries)
    counts = collections.Counter(len(e.points) for e in entries if isinstance(e, LabelledFace))
    count = next((count for count, _ in counts.most_common() if count), 0)
    faces, problems = [], []
    files = [e.path if isinstance(e, LabelledFace) else e for e in entries]
    for entry in entries:
        if isinstance(entry, Path):
            continue
        if isinstance(entry, InputError):
            problems.append(entry)
        elif len(entry.points) in (0, count):
            faces.append(entry)
        else:
            problems.append(
                InputError(
                    f"{entry.path}: has {len(entry.points)} points, but the others have {count}"
                )
            )
    if not faces:
        raise problems[0] if problems else InputError(f"{source}: holds no labelled faces")

    points = np.full((len(faces), count, 2), np.nan, np.float32)
    flags = np.full((len(faces), count), VISIBLE, np.int8)
    boxes, poses = (np.full((len(faces), width), np.nan, np.float32) for width in (4, 3))
    for row, face in enumerate(faces):
        for rows, value in (
            (points, face.points),
            (flags, face.flags),
            (boxes, face.box),
            (poses, face.pose),
        ):
            if value is not None and len(value):
                rows[row] = value
    labelled = (flags != VISIBLE).any()
    flags[~np.isfinite(points).all(-1)] = NO_POSITION
    points[flags == NO_POSITION] = np.nan
    paths = np.array([face.path for face in faces], object)
    image_ids = image_numbers(paths).astype(object)
    arrays = paths, image_ids, np.ones(len(faces), object), boxes, points, flags, poses
    return Labels(
        source,
        *arrays,
        layout_with(count),
        np.full(len(faces), labelled),
        tuple(problems),
        tuple(dict.fromkeys(path for path in (source, *files) if isinstance(path, Path))),
        np.array([face.image_size for face in faces]),
    )


def image_numbers(paths: np.ndarray) -> Int[np.ndarray, "N"]:
    """Each path's place among the different ones, sorted."""
    return np.unique(paths.astype(str), return_inverse=True)[1].astype(np.int32)


def declared_size(fields: dict[str, Any]) -> tuple[int, int]:
    """An image's "width" and "height". Tools that do not know them write 0, -1, null or nothing."""
    try:
        width, height = (round(float(fields[side])) for side in ("width", "height"))
    except (KeyError, TypeError, ValueError, OverflowError):
        return 0, 0
    return (width, height) if 1 < min(width, height) <= max(width, height) < 2**31 else (0, 0)


def layout_with(count: int) -> Layout | None:
    """The built-in layout with that many points."""
    return next((layout for layout in LAYOUTS.values() if len(layout) == count), None)


def label_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is over {MAX_BYTES >> 30} GB; split it")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {first_line(error)}") from None


def label_text(path: Path) -> str:
    try:
        return label_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as that") from None


def checked_numbers(
    words: Sequence[str], count: int, path: Path, line: int
) -> Float[np.ndarray, "N"]:
    try:
        values = np.array(words, float)
    except ValueError as error:
        hint = (
            "; use points for decimals and spaces between numbers" if "," in "".join(words) else ""
        )
        raise InputError(
            f"{path}: line {line}: {str(error).split(': ', 1)[-1][:40]} is no number{hint}"
        ) from None
    if len(values) != count:
        raise InputError(f"{path}: line {line}: needs {count} numbers, but has {len(values)}")
    if not (np.abs(values) < 1e9).all():
        raise InputError(f"{path}: line {line}: has a number that is not finite, or far too large")
    return values
