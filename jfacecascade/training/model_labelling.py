"""Model-labelling photos: the mean of several looks at a face, as far as they agree."""

import jax
import numpy as np
from jaxtyping import Float, UInt8

from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces
from jfacecascade.geometry.boxes import boxes_around
from jfacecascade.inference.predict import predict
from jfacecascade.io.images import read_image
from jfacecascade.io.labels.table import NO_POSITION, VISIBLE, Labels
from jfacecascade.runtime.threads import map_in_order
from jfacecascade.training.augment import BOX_PER_EXTENT, extent
from jfacecascade.training.batches import Source

# Each look's shift and scale of the box. Every other one is at the mirror image.
LOOKS = np.array([(0.03, 0.02, 0.95), (0.03, -0.1, 1.05), (-0.03, -0.1, 1.0), (-0.03, 0.02, 1.0)])
# How far the looks may lie from their mean, in box sides: over a whole face, and at one point.
FACE_DOUBT, POINT_DOUBT = 0.014, 0.025
LEAST_SCORE = 0.9
BLOCK = 1024


def _looks(
    model: Estimator, images: list[UInt8[np.ndarray, "H W *rgb"]], boxes: Float[np.ndarray, "N 4"]
) -> Faces:
    """Each face's looks along a second axis, with their points and flags as in the image itself."""
    centre, size = extent(np.asarray(predict(model, images, boxes).landmarks))
    side = BOX_PER_EXTENT * size.max(1)[:, None, None]
    centres, sides = centre[:, None] + side * LOOKS[:, :2], side * LOOKS[:, 2:]
    last_column = np.array([image.shape[1] - 1 for image in images])[:, None]
    centres[:, 1::2, 0] = last_column - centres[:, 1::2, 0]
    around = np.dstack([centres - sides / 2, sides, sides])
    plain, mirrored = (
        jax.tree.map(
            lambda field: field.reshape(len(images), -1, *field.shape[1:]),
            predict(model, own, around[:, first::2]),
        )
        for first, own in enumerate((images, [image[:, ::-1].copy() for image in images]))
    )
    per_point = ("landmarks", "visibility", "self_occluded")
    back = {name: getattr(mirrored, name)[:, :, list(model.layout.mirror)] for name in per_point}
    back["landmarks"][..., 0] = last_column[..., None] - back["landmarks"][..., 0]
    return jax.tree.map(lambda *pair: np.concatenate(pair, 1), plain, mirrored.replace(**back))


def model_labelled(model: Estimator, faces: Labels) -> Source:
    """Those of the faces that the model is sure of, with its points and visibility."""
    grey, parts = not model.cropping.colour, []
    for first in range(0, len(faces), BLOCK):
        own = faces[first : first + BLOCK]
        images = list(map_in_order(lambda path: read_image(path, grey=grey), own.paths))
        looks = _looks(model, images, own.boxes)
        parts.append((looks.landmarks, looks.visibility, looks.self_occluded, looks.score))
    landmarks, visibility, by_head, score = map(np.concatenate, zip(*parts, strict=True))
    outlines = landmarks.mean(1)
    boxes = boxes_around(outlines)
    doubt = (
        np.linalg.norm(landmarks - outlines[:, None], axis=-1).mean(1)
        / boxes[:, 2:].max(1)[:, None]
    )
    agreed = doubt < POINT_DOUBT
    labels = faces.replace(
        boxes=boxes,
        points=np.where(agreed[..., None], outlines, np.nan),
        flags=np.where(agreed, VISIBLE, NO_POSITION).astype(np.int8),
        layout=model.layout,
    )
    kept = (doubt.mean(1) < FACE_DOUBT) & (score.mean(1) > LEAST_SCORE)
    return Source(
        labels, outlines=outlines, visibility=visibility.mean(1), self_occlusion=by_head.mean(1)
    )[kept]
