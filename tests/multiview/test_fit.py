import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jfacecascade as jfc
from jfacecascade.descriptors import lbp
from jfacecascade.geometry.rotations import rotation_from_pose
from jfacecascade.multiview.part_model import PartModel, Tree, best_tree, deformation_cost
from jfacecascade.multiview.views import Views, azimuth

from conftest import BOX, warped_portraits, write_coco

INNER = [point for point in range(17, 68) if point not in (60, 64)]


@pytest.fixture(scope="module")
def multiview():
    return jfc.load("multiview")


def dense_descriptor(patch):
    """The paper's Ψ, written out: 256 entries for each 3 × 3 block of the patch at three sizes."""
    entries = []
    for side in (20, 10, 5):
        small = patch.reshape(side, 20 // side, side, -1).mean((1, 3))
        for y, x in itertools.product(range(side - 2), repeat=2):
            block = small[y : y + 3, x : x + 3]
            code = sum(2**bit for bit, at in enumerate(lbp.NEIGHBOURS) if block[at] > block[1, 1])
            entries.append(np.arange(256) == code)
    return np.concatenate(entries)


def test_look_ups_equal_the_product_with_the_dense_descriptor(rng):
    view = rng.integers(0, 256, (48, 48)).astype(np.float32)
    weights, positions = rng.normal(size=(2, 2, 397, 256)), rng.integers(-14, 15, (2, 5, 2))
    scores = jax.jit(
        lambda: lbp.lbp_scores(
            jnp.asarray(weights), 1, lbp.lbp_codes(view, 3), positions, (20, 10, 5)
        )
    )()
    for own, places, found in zip(weights[1], positions, scores, strict=True):
        expected = [
            own.ravel() @ dense_descriptor(view[14 + y :, 14 + x :][:20, :20]) for x, y in places
        ]
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_score_maps_equal_the_scores_one_by_one(rng):
    sides, weights = (4, 4, 3), jnp.asarray(rng.normal(size=(1, 3, 9, lbp.UNIFORM_BINS)))
    view = jnp.asarray(rng.integers(0, 256, (20, 20)), float)
    codes = lbp.binned_codes(view, 3, lbp.UNIFORM_BINS)
    assert codes.max() == lbp.UNIFORM_BINS - 1 == 58
    grid = np.stack(np.meshgrid(*[np.arange(-4, 4, 2)] * 2), -1).reshape(1, -1, 2)
    singly = lbp.lbp_scores(weights, 0, codes, grid.repeat(3, 0), sides)
    maps = lbp.lbp_score_maps(weights[0], codes, sides, 2)
    np.testing.assert_allclose(maps.reshape(-1, 3).T, singly, atol=1e-5)


@pytest.mark.parametrize(("parents", "stride"), [((-1, 0, 1, 2), 1), ((-1, 0, 0, 1), 2)])
def test_dynamic_programming_equals_brute_force(rng, parents, stride):
    every = np.array(list(itertools.product(range(3), repeat=8))).reshape(-1, 4, 2)
    anchors = np.where(np.array(parents)[:, None] < 0, 0, every[:, parents])
    solve = jax.jit(best_tree)
    for _ in range(10):
        rest, stiffness = rng.normal(size=(3, 4, 2)), rng.uniform(0.05, 1, (3, 4, 2))
        maps, bias = rng.normal(size=(2, 3, 4, 3, 3)), rng.normal(size=3)
        costs = (stiffness[:, None] * (stride * (every - anchors) - rest[:, None]) ** 2).sum((2, 3))
        scores = maps[:, :, range(4), every[..., 1], every[..., 0]].sum(-1) - costs + bias[:, None]
        side, view, best = np.unravel_index(scores.argmax(), scores.shape)
        model = PartModel(
            np.zeros(0), rest, np.log(stiffness), bias, (0, 1, 2, 3), parents, stride=stride
        )
        tree = solve(model, maps)
        assert (tree.side, tree.view) == (side, view)
        np.testing.assert_array_equal(tree.cells, stride * every[best])
        cost = deformation_cost(model, Tree(side, view, tree.cells))
        assert cost == pytest.approx(costs[view, best], rel=1e-4)


def test_a_view_is_chosen_by_the_yaw_whatever_the_roll():
    views = Views((10.0, 50.0), mirrored=True)
    rolled = rotation_from_pose(jnp.array([0.0, 0.0, 80.0]))
    for yaw, expected in ((15.0, (0, 0)), (70.0, (0, 1)), (-40.0, (1, 1))):
        rotation = rolled @ rotation_from_pose(jnp.array([0.0, yaw, 0.0]))
        assert views.nearest(azimuth(rotation)) == expected


def test_a_mirror_image_gets_the_mirrored_answer(multiview, portrait):
    """One side's weights serve the other, so any slip in the mirroring shows here."""
    width = portrait.shape[1]
    box = np.float32([width - 1 - BOX[0] - BOX[2], *BOX[1:]])
    images, boxes = [portrait, portrait[:, ::-1].copy()], [BOX[None], box[None]]
    plain, mirrored = jfc.predict(multiview, images, boxes, batch_size=1)
    back = mirrored.landmarks[list(multiview.layout.mirror)] * [-1, 1] + [width - 1, 0]
    np.testing.assert_allclose(back, plain.landmarks, atol=1.5)
    np.testing.assert_allclose(mirrored.pose * [1, -1, -1], plain.pose, atol=1.5)


def test_it_finds_the_portrait_through_predict_and_apply(multiview, portrait, face):
    boxes = np.stack([BOX, BOX + [12, -10, 8, 8]])
    faces = jfc.predict(multiview, [portrait], [boxes], batch_size=1)
    eyes = np.linalg.norm(face.landmarks[36:42].mean(0) - face.landmarks[42:48].mean(0))
    assert (
        np.linalg.norm(faces.landmarks - face.landmarks[INNER], axis=-1).mean(1).max() < 0.08 * eyes
    )
    np.testing.assert_allclose(faces.pose, [face.pose] * 2, atol=8)
    assert faces.score is faces.error is None
    on_device = jfc.apply(multiview, np.stack([portrait] * 2), boxes)
    np.testing.assert_allclose(on_device.landmarks, faces.landmarks, atol=0.1)


def test_hidden_points_have_no_say(multiview, portrait, face, rng):
    """With its normals turned away, a point counts as hidden by the head."""
    hidden = np.arange(49) < 10  # both brows, so that mirroring does not matter
    head = multiview.shape_model
    model = multiview.replace(
        shape_model=head.replace(normals=np.where(hidden[:, None], -head.normals, head.normals))
    )
    noise = hidden[:, None, None] * rng.normal(0, 1, model.scorers.shape).astype(np.float32)
    run = jax.jit(lambda model: jfc.run_multiview(model, portrait, BOX, init=face.landmarks[INNER]))
    clean, spoilt = run(model), run(model.replace(scorers=model.scorers + noise))
    np.testing.assert_allclose(spoilt.landmarks, clean.landmarks, atol=1e-3)
    assert clean.visibility[:10].max() < 0.1 < 0.9 < clean.visibility[10:].mean()
    counted = run(multiview.replace(scorers=model.scorers + noise))
    assert np.abs(counted.landmarks - clean.landmarks).max() > 1


@pytest.mark.slow
def test_train_learns_scores_from_faces_with_missing_points(tmp_path, portrait, face, monkeypatch):
    monkeypatch.setattr("jfacecascade.training.multiview.BATCH_SIZE", 8)
    labels = jfc.read_labels(
        warped_portraits(tmp_path, portrait, face.landmarks[[36, 45, 30, 48, 54]], 8)
    )
    keypoints = np.dstack([labels.points, labels.flags])
    keypoints[::2, 0] = keypoints[1::2, 4] = 0
    path = write_coco(
        tmp_path / "gaps.json", [p.name for p in labels.paths], labels.boxes, keypoints
    )
    jfc.train(path, tmp_path / "model", descriptor="lbp", steps=40)
    model = jfc.load(tmp_path / "model")
    shifted = labels.replace(boxes=labels.boxes + np.float32([8, 8, 0, 0]))
    trained, blank = (
        jfc.evaluate(m, shifted, normaliser="box", batch_size=1).figures["nme"]
        for m in (
            model,
            model.replace(
                scorers=0 * model.scorers,
                parts=model.parts.replace(appearance=0 * model.parts.appearance),
            ),
        )
    )
    assert trained < min(3, blank / 2)
