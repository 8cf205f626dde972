"""A model's answers for labelled faces, over all processes."""

import itertools
from collections.abc import Sequence

import jax
import numpy as np

from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.faces import Faces
from jfacecascade.geometry.boxes import boxes_around
from jfacecascade.inference.detect import detect_one
from jfacecascade.inference.image_files import image_files_of, invalid_faces
from jfacecascade.inference.image_stream import predict_stream
from jfacecascade.inference.predict import Predictor, join
from jfacecascade.io.images import read_image
from jfacecascade.io.labels.table import Labels, image_numbers
from jfacecascade.runtime.devices import gathered, own_share
from jfacecascade.runtime.progress import Progress
from jfacecascade.runtime.threads import map_in_order

LIKELY_FACE = 0.4  # labels say that a face is there, so a weak detection will do
LEAST_OVERLAP = 0.3


def with_boxes(labels: Labels, predictor: Predictor) -> Labels:
    """Give each face without a box the detector's box on its points, or else the box around them.

    A face with no points gets the detection that is largest and nearest to the image's middle.
    """
    rows_of: dict = {}
    for row in np.flatnonzero(np.isnan(labels.boxes).all(1)):
        rows_of.setdefault(labels.paths[row], []).append(row)

    def find(rows: list[int]) -> np.ndarray:
        boxes = boxes_around(labels.points[rows])
        try:
            image = read_image(labels.paths[rows[0]], grey=True)
        except InputError:
            return np.ones_like(boxes)  # it is reported when the faces are cut out
        found = detect_one(predictor.detector, image, LIKELY_FACE)[0]
        if not len(found):
            return boxes
        off_centre = np.linalg.norm(
            found[:, :2] + found[:, 2:] / 2 - np.array(image.shape[::-1]) / 2, axis=1
        )
        main = found[np.argmax(found[:, 2] - off_centre)]
        # A few points, such as eyes and mouth alone, span only a part of the box.
        grown = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, 2 * boxes[:, 2:]])
        overlaps = np.nan_to_num(np.fmax(box_iou(boxes, found), box_iou(grown, found)))
        matched = np.where(
            overlaps.max(1, keepdims=True) > LEAST_OVERLAP, found[overlaps.argmax(1)], boxes
        )
        return np.where(np.isnan(matched), main, matched)

    boxes = labels.boxes.copy()
    found = Progress(map_in_order(find, rows_of.values()), "detecting", len(rows_of))
    for own, rows in zip(found, rows_of.values(), strict=True):
        boxes[rows] = own
    return labels.replace(boxes=boxes)


def predict_for_labels(
    model: Estimator,
    labels: Labels,
    batch_size: int | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> tuple[Labels, Faces]:
    """The labels whose image and box can be used, with the rest among their `problems`, and the answers.

    Under `jax.distributed` each process works on its share, and all get the whole result.
    """
    predictor = Predictor(model, batch_size, devices)
    share = np.array(own_share(range(len(labels))), int)
    photos, problems = image_files_of(with_boxes(labels[share], predictor))
    parts, rows = [], list[int]()
    stream = predict_stream(predictor, photos)
    for photo, faces in Progress(stream, "predicting", len(photos)):
        if isinstance(faces, InputError):
            problems.append(faces)
        else:
            problems += invalid_faces(photo, faces)
            parts.append(faces[faces.valid])
            rows += itertools.compress(photo.rows, faces.valid)
    own = (
        share[rows],
        join(parts or [predictor.analyse([], [])]),
        np.array(list(map(str, problems)), str),
    )
    kept, found, messages = zip(*gathered(own), strict=True)
    problems = [*labels.problems, *map(InputError, np.concatenate(messages).tolist())]
    labels, faces = labels[np.concatenate(kept)], join(found)
    if not len(labels):
        raise InputError(f"{labels.source}: none of its faces could be used; {problems[0]}")
    faces = faces.replace(image_index=image_numbers(labels.paths))
    return labels.replace(boxes=faces.box, problems=tuple(problems)), faces
