import os

import jax
import numpy as np
import pytest

import jfacecascade as jfc

from conftest import BOX, SIDE, run_python

RANGES = {
    "levels": lambda image: image,
    "0 to 1": lambda image: image / 255,
    "-1 to 1": lambda image: image / 127.5 - 1,
    "ImageNet": lambda image: (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
    "overshooting": lambda image: 1.3 * image - 40,
    "overshooting -1 to 1": lambda image: 1.2 * (image / 127.5 - 1),
    "mean taken off": lambda image: image - 128.0,
    "16 bits": lambda image: image * 257.0,
}


@pytest.fixture(scope="module")
def floats(portrait):
    return np.stack([change(portrait[80:360, 130:400]) for change in RANGES.values()]).astype(
        np.float32
    )


BOXES = np.tile(BOX - np.float32([130, 80, 0, 0]), (len(RANGES), 1))


def test_floats_of_any_usual_range_give_the_same_face(default, portrait, floats):
    expected = jfc.predict(default, [portrait[80:360, 130:400]], BOXES[:1]).landmarks
    for faces in jfc.apply(default, floats, BOXES), jfc.predict(default, floats, BOXES):
        misses = np.linalg.norm(faces.landmarks - expected, axis=-1).max(1) / SIDE
        assert misses.max() < 0.01, dict(zip(RANGES, misses, strict=True))


def test_a_face_that_is_nan_has_no_pose(default, floats):
    broken = floats.copy()
    broken[1, 100:140] = np.nan
    faces = jfc.apply(default, broken, BOXES)
    assert faces.valid[:3].tolist() == [True, False, True]
    assert faces.score[1] == 0
    for field in ("pose", "rotation", "expression", "camera_translation"):
        assert np.isnan(getattr(faces, field)[1]).all(), field


@pytest.mark.slow
def test_every_expression_has_a_finite_gradient_in_any_range(default, floats):
    def expression(image, index):
        return jfc.apply(default, image[None], BOXES[:1]).expression[0, index]

    step = jax.jit(jax.value_and_grad(expression))
    values, gradients = zip(*(step(floats[n % len(floats)], n) for n in range(53)), strict=True)
    assert min(values) == 0
    assert all(0 < np.abs(gradient).max() < np.inf for gradient in gradients)


def test_boxes_that_cannot_hold_a_face_are_not_valid(default, portrait):
    boxes = [
        BOX,
        BOX / [512, 600, 512, 600],
        BOX + [400, 0, 0, 0],
        BOX - [0, 345, 0, 0],
        BOX - [300, 0, 0, 0],
    ]
    faces = jfc.predict(default, [portrait], [boxes])
    assert faces.valid.tolist() == [True, False, False, False, True]
    assert not faces.score[1:4].any()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="nothing forks here")
def test_a_forked_worker_gets_the_remedy_and_does_not_hang():
    output = run_python(
        """
import multiprocessing, numpy as np, jfacecascade as jfc
model, images, boxes = jfc.load("cofw-paper"), np.zeros((1, 9, 9), np.uint8), np.ones((1, 4))
model = model.replace(stages=model.stages[:1])
jfc.apply(model, images, boxes)

def work(name, *sent):
    calls = {"load": lambda: jfc.load(), "detect": lambda: jfc.detect(images)}
    calls.get(name, lambda: getattr(jfc, name)(model, images, boxes))()

with multiprocessing.get_context("fork").Pool(1) as pool:
    for job in ["load"], ["detect"], ["predict"], ["apply"], ["predict", model]:
        try:
            pool.apply_async(work, job).get(60)
        except RuntimeError as error:
            print(error)
"""
    )
    assert output.count('get_context("spawn")') == 5


def test_one_box_serves_all_images_and_one_channel_is_grey(coarse, portrait):
    grey = np.stack([portrait[::4, ::4, 1]] * 2)
    faces, expected = (
        jfc.apply(coarse, grey[..., None], BOX / 4),
        jfc.predict(coarse, grey[..., None], [BOX / 4] * 2),
    )
    np.testing.assert_allclose(faces.landmarks, expected.landmarks, atol=0.05)
    np.testing.assert_array_equal(faces.box, expected.box)


def test_channels_first_gets_the_remedy(default, portrait):
    planes = portrait.transpose(2, 0, 1)
    for function, images in (
        (jfc.apply, planes[None]),
        (jfc.predict, planes[None]),
        (jfc.predict, [planes]),
    ):
        with pytest.raises(jfc.InputError, match="move the channels last"):
            function(default, images, BOX[None])
