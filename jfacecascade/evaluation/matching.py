"""Pairing a tool's results with labelled faces."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jfacecascade.errors import InputError
from jfacecascade.geometry.boxes import boxes_around
from jfacecascade.io.labels.table import VISIBLE, Labels
from jfacecascade.io.results.reader import Result

FARTHEST = 0.5  # in face sides: a result whose points lie farther off on average is of another face


class Answers(NamedTuple):
    """A result for each labelled face, with the fields of `Faces` that are compared."""

    valid: Bool[np.ndarray, "N"]  # false where the tool missed the face
    landmarks: Float[np.ndarray, "N D 2"]
    visibility: Float[np.ndarray, "N D"] | None
    pose: Float[np.ndarray, "N 3"]


def _images_of(results: Sequence[Result], labels: Labels, source: Path) -> list[Path | None]:
    """By file name where a result has one, since a tool may have numbered the images itself."""
    by_id = dict(zip(map(str, labels.image_ids), labels.paths, strict=True))
    by_name = collections.defaultdict(list)
    for path in dict.fromkeys(labels.paths):
        by_name[path.name].append(path)

    def image_of(result: Result) -> Path | None:
        if result.file_name is None:
            return by_id.get(result.image_id or "")
        given = PureWindowsPath(result.file_name).parts[::-1]  # which takes both kinds of slash
        paths = by_name.get(given[0] if given else "", [])
        if len(paths) < 2:
            return next(iter(paths), None)
        shared = [len(os.path.commonprefix([given, p.absolute().parts[::-1]])) for p in paths]
        if shared.count(max(shared)) > 1:
            raise InputError(f"{source}: several labelled images are called {result.file_name}")
        return paths[np.argmax(shared)]

    return list(map(image_of, results))


def _distances(labels: Labels, results: Sequence[Result]) -> Float[np.ndarray, "N R"]:
    """In face sides: between the points where there are labelled ones, and else between the centres."""
    found = np.array([result.landmarks for result in results])
    sides = np.fmax(boxes_around(labels.points), labels.boxes)[:, 2:].max(1, keepdims=True)
    centres = labels.boxes[:, None, :2] + labels.boxes[:, None, 2:] / 2
    apart = np.linalg.norm(centres - np.ma.masked_invalid(found).mean(1).filled(np.nan), axis=-1)
    if labels.points.size:
        misses = np.ma.masked_invalid(np.linalg.norm(labels.points[:, None] - found, axis=-1))
        apart = np.where(labels.flags.any(1, keepdims=True), misses.mean(2).filled(np.inf), apart)
    return np.nan_to_num(apart / sides, nan=0.0)  # a face with no place at all takes any result


def _visibility(values: Float[np.ndarray, "N D"]) -> Float[np.ndarray, "N D"] | None:
    """COCO's flags, or confidences. Many tools write one number throughout, which says nothing."""
    if not np.ptp(values) > 0:
        return None
    if np.isin(values, (0, 1, VISIBLE)).all() and values.max() == VISIBLE:
        return 1.0 * (values == VISIBLE)
    return values.clip(0) / max(values.max(), 1)


def matched(results: Sequence[Result], labels: Labels, source: Path) -> Answers:
    """Each labelled face takes the nearest result in its image that no nearer face has."""
    numbers_of, rows_of = collections.defaultdict(list), collections.defaultdict(list)
    for number, path in enumerate(_images_of(results, labels, source)):
        numbers_of[path].append(number)
    for row, path in enumerate(labels.paths):
        rows_of[path].append(row)
    chosen = np.full(len(labels), -1)
    for path in rows_of.keys() & numbers_of.keys():
        rows, numbers = rows_of[path], numbers_of[path]
        apart = _distances(labels[rows], [results[number] for number in numbers])
        while apart.min() < FARTHEST:
            row, column = divmod(int(apart.argmin()), len(numbers))
            chosen[rows[row]], apart[row], apart[:, column] = numbers[column], np.inf, np.inf
    if not (valid := chosen >= 0).any():
        raise InputError(
            f"{source}: none of its faces lies on one of {labels.source}; "
            "images are matched by file name, or else by id, and points are in pixels"
        )
    landmarks, visibility, pose = (
        np.array([getattr(results[number], name) for number in chosen])
        for name in ("landmarks", "visibility", "pose")
    )
    visibility[~valid] = visibility[valid][0]
    landmarks[~valid], pose[~valid] = np.nan, np.nan
    return Answers(valid, landmarks, _visibility(visibility), pose)
