import numpy as np
from PIL import Image

import jfacecascade as jfc
from jfacecascade.training.model_labelling import model_labelled

from conftest import warped_portraits


def test_faces_get_their_points_and_what_is_no_face_is_dropped(
    tmp_path, portrait, face, default, rng
):
    labels = jfc.read_labels(warped_portraits(tmp_path, portrait, face.landmarks, 3))
    Image.fromarray(rng.integers(0, 256, (220, 220), np.uint8)).save(labels.paths[1])
    source = model_labelled(default, labels.replace(points=labels.points[:, :0]))
    assert source.labels.paths.tolist() == labels.paths[[0, 2]].tolist()
    misses = source.labels.points[:, 17:] - labels.points[[0, 2], 17:]
    assert np.median(np.linalg.norm(misses, axis=-1)) < 1
    assert np.abs(misses.mean((0, 1))).max() < 0.25  # a mirror that is off by a pixel gives 0.5
    assert source.visibility[:, 48:].min() > 0.8
