import cv2
import jax
import numpy as np
import pytest

import jfacecascade as jfc

from conftest import BOX, SIDE, distance, run_python


def test_the_portraits_fields_make_sense(face):
    assert face.score > 0.9
    assert np.abs(face.pose).max() < 15
    assert distance(jfc.project(face), face.landmarks) < 0.02
    assert 75 < np.linalg.norm(face.landmarks_3d[36] - face.landmarks_3d[45]) < 105
    assert 0.5 < face.error.mean() < 6
    assert face.expression[face.expression_names.index("jawOpen")] < 0.2
    np.testing.assert_allclose(jfc.rotation_from_pose(face.pose), face.rotation, atol=1e-4)


def test_a_face_does_not_depend_on_its_batch_and_nothing_more_is_compiled(
    default, portrait, face, rng, caplog
):
    for count in (1, 6, 32):
        jfc.predict(default, [portrait] * count, [BOX] * count)
    with jax.log_compiles():
        for count in (0, 2, 9, 45):
            images = [
                rng.integers(0, 256, rng.integers(20, 400, 2), np.uint8) for _ in range(count)
            ]
            faces = jfc.predict(
                jfc.load("default"), [*images, portrait], [[5, 5, 50, 60]] * count + [BOX]
            )
            np.testing.assert_allclose(faces.landmarks[-1], face.landmarks, atol=0.0005 * SIDE)
    assert faces.score[:-1].max() < 0.5 < faces.score[-1]
    assert not [record for record in caplog.records if "Compiling" in record.message]


def test_any_number_of_boxes_per_image(default, paper, portrait):
    faces = jfc.predict(default, [portrait] * 3, [np.stack([BOX, BOX + 2]), [], BOX])
    assert faces.image_index.tolist() == [0, 0, 2]
    assert [face.image_index for face in jax.device_put(faces)] == [0, 0, 2]
    np.testing.assert_array_equal(jfc.draw(portrait, faces[0]), jfc.draw(portrait, faces[:1]))
    np.testing.assert_array_equal(faces.box, [BOX, BOX + 2, BOX])
    assert jfc.predict(default, []).landmarks.shape == (0, 68, 2)
    nobody = jfc.predict(paper, [portrait], [[]])
    assert nobody.landmarks.shape == (0, 29, 2)
    assert nobody.score is nobody.expression is nobody.error is None


def test_mirroring_the_image_mirrors_the_answer(default, portrait, face):
    last = portrait.shape[1] - 1
    other = jfc.predict(default, [portrait[:, ::-1]], [[last - BOX[0] - BOX[2], *BOX[1:]]])[0]
    assert (
        distance(other.landmarks[list(default.layout.mirror)] * [-1, 1] + [last, 0], face.landmarks)
        < 0.012
    )
    np.testing.assert_allclose(other.pose * [1, -1, -1], face.pose, atol=3)


@pytest.mark.parametrize(("roll", "zoom"), [(45, 1), (-45, 1), (0, 32 / SIDE), (0, 6)])
def test_turned_small_and_large_faces(default, portrait, face, roll, zoom):
    image = cv2.resize(portrait, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    box = BOX * zoom
    matrix = cv2.getRotationMatrix2D((box[:2] + box[2:] / 2).tolist(), -roll, 1)
    found = jfc.predict(default, [cv2.warpAffine(image, matrix, image.shape[1::-1])], [box])[0]
    expected = ((face.landmarks + 0.5) * zoom - 0.5) @ matrix[:, :2].T + matrix[:, 2]
    assert distance(found.landmarks, expected) / zoom < 0.025
    assert abs(found.pose[2] - face.pose[2] - roll) < 4
    assert 0.5 < found.error.mean() / zoom / face.error.mean() < 2


def test_points_beyond_the_edge_or_under_a_cover_are_hidden(default, portrait, face):
    covered = portrait.copy()
    covered[245:345, 200:340] = portrait[20:120, :140]
    cut, masked = (
        jfc.predict(default, [image], [BOX])[0] for image in (portrait[:, :315], covered)
    )
    outside = cut.landmarks[:, 0] > 314.5
    assert outside.sum() > 3
    assert not cut.visibility[outside].any()
    assert distance(cut.landmarks[~outside], face.landmarks[~outside]) < 0.025
    inner = ~outside & (np.arange(68) > 16)
    assert distance(cut.landmarks[inner], face.landmarks[inner]) < 0.015
    assert masked.visibility[48:].mean() < 0.3 < 0.7 < face.visibility[48:].mean()
    assert not masked.self_occluded[48:].any()
    assert masked.error[48:].mean() > 1.3 * face.error[48:].mean()


@pytest.mark.parametrize(
    ("images", "boxes", "message"),
    [
        (np.zeros((50, 50, 3), np.uint8), None, r"pass \[image\]"),
        (np.zeros((50, 50), np.uint8), None, r"pass \[image\]"),
        (["photo.jpg"], None, "read_image"),
        ([np.full((50, 50, 3), np.nan)], None, "NaN"),
        ([np.zeros((3, 50, 50), np.uint8)], None, "shape"),
        ([np.zeros((0, 50), np.uint8)], None, "shape"),
        ([np.zeros((50, 50), np.uint8)], [1, 2, 3, 4], "one entry"),
        ([np.zeros((50, 50), np.uint8)], [[1, 2, 3]], "shape"),
        ([np.zeros((50, 50), np.uint8)], [[1, 2, 0, 4]], "empty"),
        ([np.zeros((50, 50), np.uint8)], [[np.nan, 2, 3, 4]], "NaN"),
    ],
)
def test_wrong_arrays_get_a_clear_error(default, images, boxes, message):
    with pytest.raises(jfc.InputError, match=message):
        jfc.predict(default, images, boxes)


@pytest.mark.slow
def test_several_devices_give_the_same_faces_and_apply_keeps_the_sharding():
    run_python(
        f"""
import jax, numpy as np, jfacecascade as jfc
from jfacecascade.inference.demo import portrait
model, images = jfc.load("cofw-paper"), np.stack([portrait()[:400, :, 1]] * 4)
model = model.replace(stages=model.stages[:1])
boxes = np.float32({BOX.tolist()}) + np.arange(4, dtype=np.float32)[:, None]
for mesh in jax.sharding.Mesh(jax.devices(), "faces"), jax.make_mesh((2,), ("faces",)):
    by_face = jax.NamedSharding(mesh, jax.P("faces"))
    faces = jfc.apply(model, *jax.device_put((images, boxes), by_face))
    for path, field in jax.tree.leaves_with_path(faces):
        assert field.sharding.is_equivalent_to(by_face, field.ndim), path
np.testing.assert_allclose(faces.landmarks, jfc.predict(model, images, boxes, batch_size=1).landmarks, atol=0.1)
""",
        devices=2,
    )


def test_importing_is_lazy_and_changes_no_setting():
    run_python(
        """
import logging, sys, jfacecascade as jfc
assert "jax" not in sys.modules and "cv2" not in sys.modules
import cv2, jax
settings = lambda: (dict(jax.config.values), cv2.getNumThreads(), logging.root.level, list(logging.root.handlers))
before = settings()
[getattr(jfc, name) for name in jfc.__all__], jfc.load("default")
assert all(settings()[0][name] == value for name, value in before[0].items())
assert settings()[1:] == before[1:], settings()[1:]
"""
    )
