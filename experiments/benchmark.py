"""Faces per second of `apply` and `predict` by batch size, on any backend: benchmark.py [CHECKPOINT [SIZE...]]

It needs no data set: the faces are turned and shifted copies of the demo's portrait.
"""

import sys

import cv2
import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.workflows.demo import portrait

import report
from timing import best_seconds

model = jfc.load(sys.argv[1] if len(sys.argv) > 1 else "default")
sizes = [int(size) for size in sys.argv[2:]] or [
    1,
    32,
    256,
    *([] if jax.default_backend() == "cpu" else [4096, 16384]),
]
rng, source, rows = (
    np.random.default_rng(0),
    cv2.resize(portrait()[70:380, 107:417], (128, 128), interpolation=cv2.INTER_AREA),
    [],
)
for size in sizes:
    turns = (
        cv2.getRotationMatrix2D(rng.uniform(40, 88, 2).tolist(), rng.uniform(-20, 20), 1)
        for _ in range(size)
    )
    images, boxes = (
        np.stack([cv2.warpAffine(source, turn, (128, 128)) for turn in turns]),
        np.tile(np.float32([26, 15, 76, 97]), (size, 1)),
    )
    on_device, repeats = jax.device_put((images, boxes)), max(100 // size, 3)
    runs = (lambda: jfc.apply(model, *on_device), lambda: jfc.predict(model, images, boxes))  # noqa: B023
    rows.append([size] + [round(size / best_seconds(run, repeats)) for run in runs])
print(jax.local_device_count(), "x", jax.devices()[0].device_kind)
report.table(["batch", "apply", "predict"], rows)
