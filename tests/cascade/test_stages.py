import jax
import jax.numpy as jnp
import jaxtyping
import numpy as np
import optax
import pytest
import scipy.special

import jfacecascade as jfc
from jfacecascade.cascade.stages import UPDATE_UNIT, run_stage

from conftest import BOX

run_cascade = jax.jit(jfc.run_cascade)
SAME = 0.0005 * np.sqrt(BOX[2] * BOX[3])


@pytest.fixture(params=["default", "paper"])
def model(request):
    return request.getfixturevalue(request.param)


def test_the_documented_loop_is_run_cascade(model, portrait):
    @jax.jit
    def loop(model, image, box):
        state = jfc.init_state(model, box)
        for stage in model.stages:
            features = jfc.describe(stage, image, state)
            state = jfc.update_visibility(stage, features, state)
            state = jfc.update_landmarks(stage, features, state)
            fit = jfc.fit_pose_shape(
                model.shape_model, state.landmarks, weights=state.visibility, init=state.fit
            )
            state = state.replace(fit=fit)
        return state

    ours, theirs = run_cascade(model, portrait, BOX), loop(model, portrait, BOX)
    assert len(model.stages) == (2 if model.mirrored_look else 4)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=0.02), ours, theirs)


def test_updates_are_the_papers_linear_maps(paper, rng):
    stage, start = paper.stages[1], jfc.init_state(paper, BOX)
    rotation, deformation = (
        jfc.rotation_from_pose([5, 20, -3]),
        rng.normal(size=start.fit.coefficients.shape),
    )
    state = start.replace(
        visibility=rng.uniform(0, 1, 29),
        fit=start.fit.replace(rotation=rotation, coefficients=deformation),
    )
    local, context, pose = (
        rng.normal(0, 0.2, (29, 88)),
        rng.normal(0, 0.1, 58),
        (rotation - np.eye(3)).ravel(),
    )
    features = jfc.Features(local, context, state.frame)

    change = np.concatenate([local.ravel(), context, pose, [1]]) @ np.asarray(stage.visibility_map)
    np.testing.assert_allclose(
        jfc.update_visibility(stage, features, state).visibility,
        np.clip(state.visibility + change, 0, 1),
        atol=1e-4,
    )
    weighted = np.sqrt(state.visibility[:, None] + 0.01) * local
    step = np.concatenate([weighted.ravel(), context, pose, deformation, [1]]) @ np.asarray(
        stage.landmark_map
    )
    expected = state.landmarks + UPDATE_UNIT * np.sqrt(BOX[2] * BOX[3]) * step.reshape(29, 2)
    np.testing.assert_allclose(
        jfc.update_landmarks(stage, features, state).landmarks, expected, atol=1e-2
    )


def assert_matches_finite_differences(function, arguments, rng):
    """Along one random direction per argument."""
    value_and_grad = jax.jit(jax.value_and_grad(function, range(len(arguments))))
    for index, gradient in enumerate(value_and_grad(*arguments)[1]):
        direction = jax.tree.map(
            lambda leaf: (
                rng.normal(size=leaf.shape) * (np.abs(leaf).mean() + 1e-3 if leaf.size else 0)
            ),
            arguments[index],
        )
        ends = [
            value_and_grad(
                *arguments[:index],
                optax.tree.add_scale(arguments[index], size, direction),
                *arguments[index + 1 :],
            )[0]
            for size in (1e-9, -1e-9)
        ]
        slope = (ends[0] - ends[1]) / 2e-9
        assert abs(slope) > 1e-2
        np.testing.assert_allclose(optax.tree.vdot(gradient, direction), slope, rtol=5e-3)


def in_float64(tree):
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), tree)


def test_gradients_in_image_box_and_weights(model, portrait, rng):
    mix = rng.normal(size=(len(model.layout), 2))
    image = portrait[::2, ::2, 1] + rng.uniform(0, 1, (300, 256))

    def total(stages, image, box):
        state = jfc.run_cascade(in_float64(model).replace(stages=stages), image, box)
        return jnp.sum(state.landmarks * mix) + state.visibility.sum() + state.fit.pose.sum()

    with jax.enable_x64():
        assert_matches_finite_differences(
            total, in_float64([model.stages[:2], image, BOX / 2 + 0.3]), rng
        )


def test_gradients_at_visibility_0_and_1(paper, rng):
    local, mix = rng.normal(0, 0.2, (29, 88)), rng.normal(size=(29, 2))

    def total(visibility):
        model = in_float64(paper)
        state = jfc.init_state(model, BOX).replace(visibility=visibility)
        state = jfc.update_landmarks(
            model.stages[1], jfc.Features(local, np.zeros(58), state.frame), state
        )
        fit = jfc.fit_pose_shape(model.shape_model, state.landmarks, visibility, state.fit)
        return jnp.sum(state.landmarks * mix) + fit.pose.sum()

    with jax.enable_x64():
        assert_matches_finite_differences(total, [np.arange(29) % 2.0], rng)
        assert np.isfinite(jax.jit(jax.grad(total))(np.zeros(29))).all()


def test_a_face_with_no_visible_point_stays_finite(paper, portrait):
    blind = paper.replace(
        stages=tuple(
            s.replace(visibility_map=s.visibility_map.at[-1].set(-99)) for s in paper.stages
        )
    )
    state = run_cascade(blind, portrait, BOX)
    assert not state.visibility.any()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))


def test_every_stage_is_available_and_convergence_holds_the_answer(portrait):
    paper = jfc.load("cofw-paper")
    states, _ = jax.jit(jfc.run_stages)(paper, portrait, BOX, tolerance=0.04)
    moves = [
        np.sqrt(np.mean(np.sum((b.landmarks - a.landmarks) ** 2, -1))) / b.frame.size
        for a, b in zip(states, states[1:], strict=False)
    ]
    first_small = np.argmax(np.array(moves) <= 0.04)
    assert len(states) == len(paper.stages) + 1 == 7
    assert moves[0] > 0.04
    assert moves[first_small] > 0
    assert first_small < 3
    assert not np.any(moves[first_small + 1 :])


def test_init_lets_the_cascade_follow_a_face_on_its_side(default, portrait, face):
    height = len(portrait)
    turned = np.stack([height - 1 - face.landmarks[:, 1], face.landmarks[:, 0]], 1)
    box = np.array([height - 1 - BOX[1] - BOX[3], BOX[0], BOX[3], BOX[2]])
    init = jfc.init_state(default, box).replace(
        landmarks=turned, fit=jfc.fit_pose_shape(default.shape_model, turned)
    )
    state = run_cascade(default, np.rot90(portrait, -1), box, init)
    assert np.linalg.norm(state.landmarks - turned, axis=1).mean() < 3
    assert abs(state.fit.pose[2] - 90) < 15


def test_apply_agrees_with_predict_and_isolates_bad_faces(model, portrait):
    images = np.stack([portrait, portrait, 0 * portrait, portrait, portrait])
    boxes = np.stack([BOX, BOX * np.nan, BOX, BOX * [1, 1, 0, 1], BOX + [-150, 0, 200, 200]])
    faces = jfc.apply(model, images, boxes)
    assert faces.valid.tolist() == [True, False, True, False, True]
    assert faces.image_index.tolist() == [0, 1, 2, 3, 4]
    assert np.isfinite(faces.landmarks).all()
    assert np.isfinite(faces.pose).all()
    alone = jfc.predict(model, [portrait], [boxes[::4]], batch_size=1)
    np.testing.assert_allclose(faces.landmarks[::4], alone.landmarks, atol=0.1)
    one_look = jfc.apply(model.replace(mirrored_look=False), images, boxes)
    np.testing.assert_allclose(
        one_look.landmarks[0], run_cascade(model, portrait, BOX).landmarks, atol=SAME
    )


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_apply_lowers_for_accelerators_without_the_host(model, platform):
    images, boxes = (
        jax.ShapeDtypeStruct((8, 128, 128, 3), np.uint8),
        jax.ShapeDtypeStruct((8, 4), np.float32),
    )
    text = jfc.apply.trace(model, images, boxes).lower(lowering_platforms=(platform,)).as_text()
    assert "stablehlo.dot_general" in text
    for word in (
        "callback",
        "infeed",
        "outfeed",
        "stablehlo.send",
        "lapack",
        "optimization_barrier",
    ):
        assert word not in text


def test_wrong_shapes_are_refused(default, portrait, monkeypatch):
    monkeypatch.setattr(jaxtyping.config, "jaxtyping_disable", True)  # as it is for users
    with pytest.raises(AssertionError, match="shape"):
        jfc.init_state(default, np.ones(3))
    with pytest.raises(AssertionError, match="shape"):
        jfc.fit_pose_shape(default.shape_model, np.ones((29, 2)))
    with pytest.raises(jfc.InputError, match="shape.*single image"):
        jfc.apply(default, portrait, BOX[None])


def test_the_last_stage_alone_gives_the_assessment_whatever_is_traced(default, portrait):
    def last_two(model, stage):
        model = model.replace(stages=(*model.stages[:2], stage, stage))
        state = jfc.run_cascade(
            model.replace(stages=model.stages[:2], assessment_map=None), portrait, BOX
        )
        return [run_stage(model, number, portrait, state)[2] for number in (2, 3)]

    before, last = jax.eval_shape(last_two, default, default.stages[-1])
    assert before is None
    assert last.log_error.shape == (68,)


def test_a_start_in_a_rolled_frame_has_that_roll(default):
    frame = jfc.Frame(np.array([90.0, 80]), 100 * np.array([np.cos(0.5), np.sin(0.5)]))
    state = jax.jit(jfc.init_state)(default, BOX, frame)
    np.testing.assert_allclose(state.fit.pose, [0, 0, np.degrees(0.5)], atol=1e-3)


def test_visibility_in_log_odds_builds_on_the_last_stages(default, rng):
    stage = default.stages[1]
    stage = stage.replace(visibility_map=(0 * stage.visibility_map).at[-1].set(0.3))
    state = jfc.init_state(default, BOX).replace(visibility=rng.uniform(0, 1, 68))
    features = jfc.Features(np.zeros((68, 8)), np.zeros(128), state.frame)
    expected = scipy.special.expit(scipy.special.logit(0.05 + 0.9 * state.visibility) + 0.3)
    np.testing.assert_allclose(
        jfc.update_visibility(stage, features, state).visibility, expected, atol=1e-5
    )


def test_tokens_carry_the_share_of_the_last_stages_that_stored_models_learned(default, portrait):
    stage = default.stages[1].replace(descriptor=default.stages[1].descriptor.replace(blocks=()))

    @jax.jit
    def tokens(memory):
        state = jfc.init_state(default, BOX).replace(context=jnp.zeros(160), memory=memory)
        return jfc.describe(stage, portrait[::3, ::3], state).memory

    np.testing.assert_allclose(
        tokens(np.ones((68, 48))) - tokens(np.zeros((68, 48))), 0.7, atol=1e-3
    )
