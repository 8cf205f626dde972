"""`predict` beside dlib and MediaPipe on 554 different faces. Run it under `taskset -c 0`, and without."""

import cv2
import numpy as np

import jfacecascade as jfc
from jfacecascade.workflows.parallel import core_count

import peers
import report
import sets
from timing import best_seconds

model, labels = jfc.load("default"), sets.labels("300w-common")
images, boxes = peers.images_of(labels), labels.boxes
frames = [
    cv2.copyMakeBorder(cv2.resize(image, (360, 360)), 60, 60, 140, 140, cv2.BORDER_REPLICATE)
    for image in images[:200]
]


def ours(run, count):
    return best_seconds(run, 5) / count


seconds = {
    "boxes given, in a batch": ours(lambda: jfc.predict(model, images, boxes), len(images)),
    "boxes given, one at a time": ours(
        lambda: [jfc.predict(model, [i], [b]) for i, b in zip(images, boxes, strict=True)],
        len(images),
    ),
    "640 × 480 with detection, in a batch": ours(lambda: jfc.predict(model, frames), len(frames)),
    "640 × 480 with detection, one at a time": ours(
        lambda: [jfc.predict(model, [frame]) for frame in frames], len(frames)
    ),
}
if core_count() == 1:
    seconds["dlib, boxes given"] = peers.run("dlib", images, boxes, 5)[1]
    seconds["dlib, 640 × 480 with detection"] = peers.run(
        "dlib-detect", frames[:60], np.ones((60, 4)), 2
    )[1]
    seconds["MediaPipe, 640 × 480, static mode"] = peers.run(
        "mediapipe", frames, np.ones((len(frames), 4)), 3
    )[1]
report.table(
    [f"{core_count()} cores", "µs per face", "faces per second"],
    [[name, round(1e6 * s), round(1 / s)] for name, s in seconds.items()],
)
