"""One look of `cofw-paper` beside the same cascade looping over OpenCV's SIFT. Run it under `taskset -c 0`."""

import cv2
import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.cascade.stages import update
from jfacecascade.descriptors.features import upright_frame
from jfacecascade.descriptors.sift import CELL_PIXELS

from support import report, sets
from support.timing import best_seconds

model = jfc.load("cofw-paper").replace(mirrored_look=False)
labels, opencv = sets.labels("cofw-test"), cv2.SIFT_create(sigma=0.6)
images = [jfc.read_image(path, grey=True) for path in labels.paths]
projections = [np.asarray(stage.descriptor.projection) for stage in model.stages]


def with_places(state):
    frame = upright_frame(state)
    return state, frame, frame.from_pixels(state.landmarks)


start = jax.jit(lambda model, box: with_places(jfc.init_state(model, box)))
advance = jax.jit(lambda *arguments: with_places(update(*arguments)))


def with_opencv(image, box):
    """Only the descriptors are OpenCV's; the updates and the fit are the library's, compiled."""
    state, frame, places = start(model, box)
    for stage, projection in zip(model.stages, projections, strict=True):
        resolution, side = CELL_PIXELS / stage.descriptor.cell, stage.descriptor.view_side
        (cos, sin), places = np.asarray(frame.axis) / resolution, np.asarray(places)
        linear = np.array([[cos, -sin], [sin, cos]])
        matrix = np.column_stack(
            [linear, np.asarray(frame.origin) - linear.sum(1) * (side - 1) / 2]
        )
        view = cv2.warpAffine(
            image, matrix, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        keypoints = [
            cv2.KeyPoint(x, y, octave * CELL_PIXELS / 1.5, 0)
            for x, y in (places * resolution + (side - 1) / 2).tolist()
            for octave in (1, 2)
        ]
        local = (
            np.sqrt(opencv.compute(view, keypoints)[1].reshape(len(places), -1) / 512 + 1e-3)
            @ projection
        )
        state, frame, places = advance(
            model.shape_model, stage, jfc.Features(local, places.ravel(), frame), state
        )
    return np.asarray(state.landmarks)


ways = {
    "jfc.predict": lambda: jfc.predict(model, images, labels.boxes).landmarks,
    "loop over OpenCV's SIFT": lambda: np.array(
        [with_opencv(*face) for face in zip(images, labels.boxes, strict=True)]
    ),
}
pupils = np.linalg.norm(labels.points[:, 16] - labels.points[:, 17], axis=1)
rows = [
    [
        name,
        round(len(labels) / best_seconds(run, 2)),
        float(jfc.nme(run(), labels.points, pupils).mean()),
    ]
    for name, run in ways.items()
]
report.table(["", "faces per second", "NME"], rows)
