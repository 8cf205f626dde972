"""Blinks in a video, judged against each track's own open eyes."""

import array
import collections
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jfacecascade.errors import InputError
from jfacecascade.faces import Faces

# How far `eyeBlink` must have risen over the open eye's: to begin a blink, and to make it one.
BEGUN, DEEP = 0.08, 0.2
LEAST_SEEN = 0.3  # behind glasses, an eye that shuts seems half hidden
LONGEST_SECONDS = 1.0  # eyes that stay down longer are resting, or looking down
AROUND_SECONDS = 0.6  # before and after, in both of which the eye must be more open
GAP_SECONDS = 0.25  # without a frame: what happened then is not known


class Blink(NamedTuple):
    track: int
    eye: str  # "both", or the subject's "left" or "right"
    start: float  # in seconds
    end: float


def _closure(times: Float[np.ndarray, "T"], shut: Float[np.ndarray, "T"]) -> Float[np.ndarray, "T"]:
    """The rise over the eye's open level. Of the levels before and after, the higher counts."""
    rows = np.arange(len(times))
    first, last = (np.searchsorted(times, times + way * AROUND_SECONDS) for way in (-1, 1))
    # The minima over [first, row] and [row, last), as every other of a run of reductions.
    before, after = (
        np.minimum.reduceat(np.append(shut, 1), np.column_stack(ends).ravel())[::2]
        for ends in ((first, rows + 1), (rows, np.maximum(last, rows + 1)))
    )
    return shut - np.maximum(before, after)


def _runs(chosen: Bool[np.ndarray, "T"]) -> Iterator[slice]:
    return map(
        slice, *np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2).T
    )


def find_blinks(
    times: Float[np.ndarray, "T"], shut: Float[np.ndarray, "T 2"], seen: Bool[np.ndarray, "T 2"]
) -> Iterator[tuple[str, float, float]]:
    """In one track's `eyeBlink` of the right and the left eye. An eye that is not seen makes none."""
    for rows in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times) > GAP_SECONDS) + 1):
        own = times[rows]
        closure = np.column_stack([_closure(own, eye) for eye in shut[rows].T]) * seen[rows]
        for run in _runs(closure.max(1) > BEGUN):
            right, left = closure[run].max(0)
            start, end = own[max(run.start - 1, 0)], own[min(run.stop, len(own) - 1)]
            if max(right, left) > DEEP and end - start <= LONGEST_SECONDS:
                alone = min(right, left) < max(right, left) / 3
                yield ("right" if right > left else "left") if alone else "both", start, end


class Blinks:
    """Collects a tracker's faces, at 40 bytes each, and then gives their blinks in order of time.

    Example:
        blinks = jfc.Blinks()
        for frame in jfc.read_video("clip.mp4"):
            blinks.add(tracker.update(frame.image, frame.time), frame.time)
        print(list(blinks))
    """

    def __init__(self) -> None:
        self._rows: dict[int, array.array] = collections.defaultdict(lambda: array.array("d"))

    def add(self, faces: Faces, time: float) -> None:
        if faces.track is None or faces.expression is None or faces.expression_seen is None:
            raise InputError(
                'blinks need a tracker\'s faces, and a checkpoint with eyes, such as "default"'
            )
        eyes = [faces.expression_names.index(f"eyeBlink_{side}") for side in "RL"]
        shut, seen = (np.asarray(own)[:, eyes] for own in (faces.expression, faces.expression_seen))
        for row in np.flatnonzero(faces.valid):
            self._rows[int(faces.track[row])].extend([time, *shut[row], *seen[row]])

    def __iter__(self) -> Iterator[Blink]:
        found = []
        for track, values in self._rows.items():
            rows = np.array(values).reshape(-1, 5)
            own = find_blinks(rows[:, 0], rows[:, 1:3], rows[:, 3:] >= LEAST_SEEN)
            found += [
                Blink(track, eye, round(float(start), 6), round(float(end), 6))
                for eye, start, end in own
            ]
        return iter(sorted(found, key=lambda blink: (blink.start, blink.track)))
