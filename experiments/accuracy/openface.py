"""How `--openface` agrees with real OpenFace files. Takes videos, each beside its CSV file."""

import csv
import sys
from pathlib import Path

import numpy as np

import jfacecascade as jfc
from jfacecascade.io.results.openface import OpenFaceRows

from support import report

model, ours, theirs = jfc.load("default"), [], []
for video in map(Path, sys.argv[1:]):
    tracker, rows_of = jfc.Tracker(model, max_faces=1), OpenFaceRows(model)
    with video.with_suffix(".csv").open(newline="") as file:
        for frame, real in zip(
            jfc.read_video(video), csv.DictReader(file, skipinitialspace=True), strict=False
        ):
            faces = tracker.update(frame.image, frame.time)
            (row,) = rows_of(faces, frame.number, frame.time, *frame.image.shape[1::-1])
            ours.append({name.strip(): value for name, value in row.items()})
            theirs.append(real)
assert list(ours[0]) == [name for name in theirs[0] if name in ours[0]]


def column(name):
    return np.array([(a[name], b[name]) for a, b in zip(ours, theirs, strict=True)], float).T


rows = []
for name in (
    own for own in ours[0] if own.startswith(("gaze_angle", "pose")) or own.endswith("_r")
):
    mine, real = column(name)
    correlation = float(np.corrcoef(mine, real)[0, 1]) if real.std() * mine.std() else ""
    rows.append([name, correlation, float(mine.mean()), float(real.mean()), float(real.std())])
report.table([f"{len(mine)} frames", "r", "our mean", "its mean", "its spread"], rows)
points = np.array([[column(f"eye_lmk_{axis}_{n}") for axis in "xy"] for n in range(56)])
print(f"eye landmarks: {np.linalg.norm(np.diff(points, axis=2), axis=1).mean():.1f} px apart")
