import jax
import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import jfacecascade as jfc
from jfacecascade.geometry.layouts import COFW29, IBUG68
from jfacecascade.geometry.rotations import geodesic_degrees
from jfacecascade.head.shape_model import deform
from jfacecascade.head.weak_perspective import frontal_fit, quick_fit
from jfacecascade.training.head_mesh import build_shape_model

from conftest import DATA, needs_data
from support.synthetic_heads import synthetic_faces

fit_all = jax.jit(jax.vmap(jfc.fit_pose_shape, (None, 0, 0)))
COUNT = 200


@pytest.fixture(scope="module")
def head(default):
    return default.shape_model


@pytest.fixture(scope="module")
def faces(head):
    return synthetic_faces(head, np.random.default_rng(0), COUNT)


def test_visibility_weights_save_the_pose_from_corrupted_points(head, faces):
    weighted = fit_all(head, faces.landmarks, faces.visibility)
    plain = fit_all(head, faces.landmarks, np.ones_like(faces.visibility))
    errors = [
        np.median(geodesic_degrees(fit.rotation, faces.rotation)) for fit in (weighted, plain)
    ]
    assert errors[0] <= 2.0
    assert errors[1] > 1.5 * errors[0]
    np.testing.assert_allclose(
        np.matmul(weighted.rotation, weighted.rotation.mT),
        np.tile(np.eye(3), (COUNT, 1, 1)),
        atol=1e-4,
    )
    np.testing.assert_allclose(np.linalg.det(weighted.rotation), 1, atol=1e-4)
    expression = weighted.coefficients[:, head.identity_count :]
    assert 0 <= expression.min() < expression.max() <= 1


def test_reaches_scipys_minimum(paper, rng):
    head = paper.shape_model
    face = synthetic_faces(head, rng, 1, max_yaw=50)
    points, weights = face.landmarks[0].astype(float), rng.uniform(0.2, 1, 29)
    fit = jfc.fit_pose_shape(head, points, weights)
    mean, modes, trust = (
        np.asarray(head.mean),
        np.asarray(head.modes),
        np.sqrt(weights * np.asarray(head.precision)),
    )

    def residuals(v):
        turned = Rotation.from_rotvec(v[:3]).apply(mean + np.tensordot(v[6:], modes, 1))
        errors = (v[3] * turned[:, :2] * [1, -1] + v[4:6] - points) / float(fit.scale)
        return np.append(errors * trust[:, None], v[6:])

    best = least_squares(residuals, [0, 0, 0, 1, *points.mean(0), *np.zeros(len(modes))]).x
    assert geodesic_degrees(fit.rotation, Rotation.from_rotvec(best[:3]).as_matrix()) < 0.3
    np.testing.assert_allclose(fit.coefficients, best[6:], atol=0.1)


def test_degenerate_faces_stay_finite_and_leave_their_batch_alone(head, faces):
    points, weights = faces.landmarks.copy(), faces.visibility.copy()
    weights[0], weights[1, 1:] = 0, 0
    points[2], points[3], points[4, :, 1] = np.nan, 7.0, 3.0
    points[5, weights[5] == 0] = np.nan
    before, after = fit_all(head, faces.landmarks, faces.visibility), fit_all(head, points, weights)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(after))
    np.testing.assert_allclose(np.linalg.det(after.rotation), 1, atol=1e-3)
    np.testing.assert_allclose(after.rotation[5:], before.rotation[5:], atol=2e-3)


def test_named_expressions_come_back(head):
    for name in ("jawOpen", "eyeBlink_L", "mouthSmile_R"):
        coefficients = np.zeros(len(head.spread), np.float32)
        coefficients[head.identity_count + head.expression_names.index(name)] = 0.9
        points = deform(head, coefficients, np.eye(3))[:, :2] * np.array([1, -1])
        found = jfc.fit_pose_shape(head, points).coefficients[head.identity_count :]
        assert head.expression_names[found.argmax()] == name
        assert found.max() > 0.45


def test_the_far_jaw_slides_forward_to_the_silhouette(head):
    rest = np.zeros(len(head.spread), np.float32)
    shift = deform(head, rest, jfc.rotation_from_pose([0, 60, 0])) - deform(head, rest, np.eye(3))
    assert shift[1:5, 2].min() > 10  # the nose points to image left, so points 0 to 7 are far
    assert np.abs(shift[12:16]).max() < 8


@needs_data
@pytest.mark.parametrize("layout", [IBUG68, COFW29], ids=["68", "29"])
def test_the_papers_basis_is_orthonormal_and_just_keeps_90_percent(layout):
    mesh = dict(np.load(DATA / "ict-facekit/ict_facekit.npz"))
    model, whole = (build_shape_model(mesh, layout, energy) for energy in (0.9, 0.99999))
    basis, energy = model.basis.reshape(len(model.basis), -1), np.sum(whole.spread**2)
    np.testing.assert_allclose(np.matmul(basis, basis.T), np.eye(len(basis)), atol=1e-5)
    assert np.sum(model.spread[:-1] ** 2) < 0.9 * energy <= np.sum(model.spread**2)
    assert model.normals[layout.group("nose"), 2].min() > 0.3


def test_a_batched_fit_makes_no_batched_lapack_call(default):
    """Those deadlock when every core runs one, as in `predict`."""
    text = (
        jax.jit(jax.vmap(jfc.fit_pose_shape, (None, 0)))
        .lower(default.shape_model, np.ones((64, 68, 2)))
        .as_text()
    )
    calls = [line for line in text.splitlines() if "@lapack" in line]
    assert calls or jax.default_backend() != "cpu"
    assert not [line for line in calls if "tensor<64x" in line]


def test_rounds_may_be_traced_and_zero_means_none(default, face):
    head, camera = default.shape_model, jfc.make_camera(600, (255, 300))

    @jax.jit
    def fits(rounds):
        fit = jfc.fit_pose_shape(head, face.landmarks, rounds=rounds)
        return fit, jfc.fit_perspective(head, camera, face.landmarks, init=fit, rounds=rounds)

    (start, rigid), (fit, full) = fits(0), fits(8)
    np.testing.assert_array_equal(start.rotation, np.eye(3))
    assert not start.coefficients.any() and not rigid.coefficients.any()
    assert np.linalg.norm(jfc.project(fit) - face.landmarks, axis=1).mean() < 4
    assert np.abs(full.coefficients - fit.coefficients).max() > 1e-3


def test_an_expression_on_its_bound_has_a_gradient_that_frees_it(default):
    head = default.shape_model
    smile = head.identity_count + head.expression_names.index("mouthSmile_L")
    points = (head.mean - 0.2 * head.modes[smile])[:, :2] * np.array([1, -1])

    def weight(points):
        return jfc.fit_pose_shape(head, points, rounds=3).coefficients[smile]

    step, weights = jax.jit(jax.value_and_grad(weight)), []
    for _ in range(12):
        value, gradient = step(points)
        points += gradient / np.linalg.norm(gradient)
        weights.append(value)
    assert weights[0] == 0
    assert 0.1 < weights[-1] <= 1


def test_expressions_stay_within_their_bounds_however_far_the_points_go(default):
    head = default.shape_model
    points = (head.mean + 1.6 * head.modes[12] - 0.5 * head.modes[16])[:, :2] * np.array([1, -1])
    expression = jax.jit(jfc.fit_pose_shape)(head, points).coefficients[12:]
    assert (expression.min(), expression.max()) == (0, 1)


def test_quick_fits_approach_the_full_fit_and_never_overshoot(head, faces):
    def misfits(points, weights):
        def misfit(fit):
            squares = ((jfc.project(fit) - points) ** 2).sum(1) / fit.scale**2
            return (weights * head.precision * squares).sum() + head.stiffness @ fit.coefficients**2

        def step(fit, _):
            return (fit := quick_fit(head, points, weights, fit)), misfit(fit)

        steps = jax.lax.scan(step, frontal_fit(head, points), length=40)[1]
        return steps / misfit(jfc.fit_pose_shape(head, points, weights))

    ratios = np.asarray(jax.jit(jax.vmap(misfits))(faces.landmarks, faces.visibility))
    assert (np.diff(np.median(ratios, 0)) < 1e-3).all()
    assert np.median(ratios[:, -1]) < 1.15 < np.median(ratios[:, 0])
    assert (ratios[:, -1] < 1.05 * ratios[:, 2]).all()
