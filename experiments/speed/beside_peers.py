"""`predict` beside dlib and MediaPipe on 554 different faces. Run it under `taskset -c 0`, and without."""

import cv2
import numpy as np

import jfacecascade as jfc
from jfacecascade.runtime.threads import core_count

from support import peers, report, sets
from support.timing import in_turns, per_item

model, labels = jfc.load(report.checkpoint()), sets.labels("300w-common")
images, boxes = peers.images_of(labels), labels.boxes
frames = [
    cv2.copyMakeBorder(cv2.resize(image, (360, 360)), 60, 60, 140, 140, cv2.BORDER_REPLICATE)
    for image in images[:200]
]
anywhere = np.ones((len(frames), 4))
contenders = {
    "boxes given, in a batch": per_item(lambda: jfc.predict(model, images, boxes), len(images)),
    "boxes given, one at a time": per_item(
        lambda: [jfc.predict(model, [i], [b]) for i, b in zip(images, boxes, strict=True)],
        len(images),
    ),
    "640 × 480 with detection, in a batch": per_item(
        lambda: jfc.predict(model, frames), len(frames)
    ),
    "640 × 480 with detection, one at a time": per_item(
        lambda: [jfc.predict(model, [frame]) for frame in frames], len(frames)
    ),
}
if core_count() == 1:
    contenders |= {
        "dlib, boxes given": lambda: peers.run("dlib", images, boxes, 3)[1],
        "dlib, 640 × 480 with detection": lambda: peers.run(
            "dlib-detect", frames[:30], anywhere[:30], 3
        )[1],
        "MediaPipe, 640 × 480, static mode": lambda: peers.run("mediapipe", frames, anywhere, 3)[1],
    }
seconds = in_turns(contenders)
report.table(
    [f"{core_count()} cores", "µs per face", "faces per second"],
    [[name, round(1e6 * s), round(1 / s)] for name, s in seconds.items()],
)
