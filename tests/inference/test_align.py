import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jfacecascade as jfc
from jfacecascade.geometry.layouts import COFW29, IBUG68
from jfacecascade.io.images import write_image

from conftest import BOX, write_coco

ARCFACE = np.float32(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)


@pytest.fixture(scope="module")
def turned(portrait, face):
    """A smooth photo, rolled by 25°, whose face is near its edge."""
    matrix = cv2.getRotationMatrix2D((256, 250), 25, 1) - [[0, 0, 110], [0, 0, 0]]
    image = cv2.warpAffine(cv2.GaussianBlur(portrait, (0, 0), 4), matrix, (512, 600))
    return image, face.replace(
        landmarks=np.float32(face.landmarks @ matrix[:, :2].T + matrix[:, 2])
    )


def differs(first, second):
    return np.abs(np.float32(first) - second).mean()


def test_arcface_is_the_least_squares_similarity(turned):
    image, face = turned
    points = face.landmarks
    x, y = np.array([points[36:42].mean(0), points[42:48].mean(0), *points[[30, 48, 54]]]).T
    design = np.vstack([np.c_[x, -y, x**0, 0 * x], np.c_[y, x, 0 * x, x**0]])
    a, b, across, down = np.linalg.lstsq(design, ARCFACE.T.ravel())[0]
    expected = cv2.warpAffine(image, np.array([[a, -b, across], [b, a, down]]), (112, 112))
    assert differs(jfc.align([image], face)[0], expected) < 0.6
    assert differs(jfc.align(jnp.asarray(image)[None], face)[0], expected) < 0.8


@pytest.mark.parametrize("size", [128, 600])
def test_ffhq_is_its_oriented_rectangle_with_the_edges_mirrored(turned, size):
    image, face = turned
    right, left = face.landmarks[36:42].mean(0), face.landmarks[42:48].mean(0)
    down = face.landmarks[[48, 54]].mean(0) - (right + left) / 2
    x = left - right + [down[1], -down[0]]
    x *= max(2 * np.hypot(*(left - right)), 1.8 * np.hypot(*down)) / np.hypot(*x)
    y, centre = np.array([-x[1], x[0]]), (right + left) / 2 + 0.1 * down
    corners = np.array([centre - x - y, centre - x + y, centre + x + y, centre + x - y])
    assert corners.min() < -20
    padded = Image.fromarray(np.pad(image, [(200, 200), (200, 200), (0, 0)], "symmetric"))
    quad = Image.Transform.QUAD, (corners + 200.5).ravel(), Image.Resampling.BILINEAR
    expected = np.asarray(padded.transform((size, size), *quad))
    assert differs(jfc.align([image], face, "ffhq", size=size)[0], expected) < 1
    assert differs(jfc.align(jnp.asarray(image)[None], face, "ffhq", size=size)[0], expected) < 1.2


def test_fine_stripes_turn_grey_and_do_not_alias(face):
    stripes = np.tile(np.uint8([0, 0, 255, 255]), (1800, 400))
    large = face.replace(landmarks=3 * face.landmarks)
    for images in ([stripes], jnp.asarray(stripes)[None]):
        np.testing.assert_allclose(jfc.align(images, large), 127.5, atol=6)


def test_gradients_reach_the_image_and_the_points_of_valid_faces(turned):
    image, face = turned
    faces = jax.tree.map(lambda field: np.stack([field] * 2), face).replace(
        valid=np.array([True, False])
    )
    images, points = jnp.asarray(image, float)[None], faces.landmarks.copy()
    points[1] = np.nan

    def brightness(images, points):
        return (
            jfc.align(images, faces.replace(landmarks=points), "ffhq", size=32)[:, :, :16]
            .mean((1, 2, 3))
            .sum()
        )

    by_image, by_points = jax.grad(brightness, (0, 1))(images, points)
    assert by_image.sum() == pytest.approx(1, abs=0.01)
    np.testing.assert_array_equal(by_points[1], 0)
    slope = np.subtract(*(brightness(images, points + np.float32([d, 0])) for d in (1, -1))) / 2
    assert by_points[0, :, 0].sum() == pytest.approx(slope, rel=0.1)
    assert not jfc.align([image], faces)[1].any()


def test_other_layouts_give_the_same_crop_or_say_what_they_lack(turned):
    image, face = turned
    cofw = face.replace(landmarks=COFW29.place_matrix() @ face.landmarks, layout=COFW29)
    assert differs(jfc.align([image], cofw), jfc.align([image], face)) < 1
    eyes = face.replace(
        landmarks=face.landmarks[36:48], layout=IBUG68.subset("eyes", range(36, 48), ())
    )
    with pytest.raises(jfc.InputError, match="cannot be aligned"):
        jfc.align([image], eyes)


def test_the_command_writes_crops_that_the_next_run_takes_for_no_photos(
    command, tmp_path, portrait, default
):
    write_image(tmp_path / "in/a.png", portrait)
    for _ in range(2):
        status, _, errors = command("predict", "in", "--crops", "in", "--out", "faces.csv")
        assert (status, errors.splitlines()[-1]) == (0, "1 face in 1 image")
    expected = jfc.align([portrait], jfc.predict(default, [portrait]))[0]
    assert differs(jfc.read_image(tmp_path / "in/a.png.face-0.png"), expected) < 0.1
    assert command("predict", "in", "--crops", "out", "--template", "ffhq")[0] == 0
    assert jfc.read_image(tmp_path / "out/a.png.face-0.png").shape == (1024, 1024, 3)


def test_a_labelled_image_is_never_replaced_by_a_crop(command, tmp_path, portrait):
    for name in (names := ["a.png", "a.png.face-0.png"]):
        write_image(tmp_path / name, portrait)
    status, _, errors = command(
        "predict", write_coco(tmp_path / "a.json", names, [BOX] * 2), "--crops", "."
    )
    assert (status, "is an input" in errors) == (2, True)
