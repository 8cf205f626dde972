import jax
import numpy as np
import pytest

import jfacecascade as jfc
from jfacecascade.cascade.config import CascadeConfig, init_learned_model
from jfacecascade.cli import main as cli
from jfacecascade.detector.network import init_detector, score_cells
from jfacecascade.geometry.layouts import COFW29
from jfacecascade.head.expressions import FITTED
from jfacecascade.training import detector as detector_training
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.descent import Schedule
from jfacecascade.training.learned import train_descriptors, train_score
from jfacecascade.training.occluders import Occluders
from jfacecascade.training.transfer import placed_shape_model

from conftest import BOX, warped_portraits, write_coco


@pytest.mark.slow
def test_the_command_trains_sift_with_missing_points(tmp_path, portrait, face, capsys, monkeypatch):
    monkeypatch.setattr(cli, "start_jax", lambda options: None)
    labels = jfc.read_labels(
        warped_portraits(tmp_path, portrait, face.landmarks[[36, 45, 48, 54, 8]], 30)
    )
    keypoints = np.dstack([labels.points, labels.flags])
    keypoints[::2, 4] = 0
    path = write_coco(
        tmp_path / "gaps.json", [p.name for p in labels.paths], labels.boxes, keypoints
    )
    assert (
        cli.main(
            [
                "train",
                str(path),
                "--out",
                str(tmp_path / "model"),
                "--descriptor",
                "sift",
                "--starts",
                "16",
            ]
        )
        == 0
    )
    assert "NME" in capsys.readouterr().out
    model = jfc.load(tmp_path / "model")
    assert model.layout.mirror == (1, 0, 3, 2, 4)
    assert jfc.evaluate(model, labels, batch_size=1).figures["nme"] < 2


@pytest.mark.slow
def test_a_new_layout_learns_what_the_guides_points_do_not_give(tmp_path, portrait, face, default):
    # A point on the cap, far from any of the 68, and one that is labelled hidden though it is not.
    points = np.vstack([face.landmarks[[36, 30, 8]], [300, 30]])
    labels = jfc.read_labels(warped_portraits(tmp_path, portrait, points, 30))
    labels.flags[:, 1], labels.visibility_labelled[:] = 1, True
    training = jfc.train(labels, seed=3)
    model, figures, faces = training.model, training.validation.figures, training.validation.faces
    assert (model.layout.mirror, figures["faces"]) == ((), 3)
    assert figures["nme"] < 1
    assert faces.visibility[:, 1].max() < face.visibility[30] - 0.1
    assert faces.score.min() > 0.9
    assert faces.expression is None

    record = model.provenance
    assert (record.seed, record.samples, record.data[-1]) == (3, 27 * 12, "labels.json (30 faces)")
    assert (record.terms, record.built_on) == (default.provenance.terms, (default.provenance,))


@pytest.mark.parametrize(
    ("places", "kinds"),
    [
        (np.eye(68)[[36, 45, 30, 48, 54]], set()),
        (np.eye(68)[36:48], {"eyeBlink"}),
        (np.eye(68)[48:], {"jawOpen", "mouthSmile", "mouthPucker"}),
        (COFW29.place_matrix(), {name.split("_")[0] for name in FITTED}),
    ],
)
def test_a_layout_keeps_the_expressions_that_its_points_show(default, places, kinds):
    model = placed_shape_model(default.shape_model, places, places)
    assert {name.split("_")[0] for name in model.expression_names} == kinds
    assert model.identity_count == 12


@pytest.mark.slow
def test_optax_lowers_the_error_of_a_new_cascade(tmp_path, portrait, face, default):
    labels = jfc.read_labels(warped_portraits(tmp_path, portrait, face.landmarks, 4))
    model = init_learned_model(
        CascadeConfig(), default.layout, default.shape_model, default.mean_shape
    )
    model = model.replace(stages=model.stages[:2])
    sampler = Sampler([Source(labels, 1, 0.1)], Augmentation(wide_roll_share=0))
    trained = train_descriptors(model, sampler, Schedule(120, 16, warm_up=10))
    before, after = (jfc.evaluate(m, labels, batch_size=1).figures["nme"] for m in (model, trained))
    assert after < 0.6 * before


@pytest.mark.slow
def test_the_detector_learns_one_scene(portrait, rng):
    scene = detector_training.make_scene(
        np.ascontiguousarray(portrait[..., 1]), BOX[None], np.zeros(1), np.ones(1, bool)
    )
    start = init_detector(rng)
    trained = detector_training.train_detector(
        start, [([scene], 0.7, 0.3)], Occluders(), Schedule(100, 16, warm_up=10)
    )
    pixels, faces = map(
        jax.numpy.stack,
        zip(
            *(detector_training.sample_window(rng, scene, True, Occluders()) for _ in range(16)),
            strict=True,
        ),
    )

    @jax.jit
    def losses(detector):
        cells = score_cells(detector.scan, pixels.astype(np.float32))
        scan = jax.vmap(detector_training.scan_loss)(*cells, faces).mean()
        return scan, detector_training.detector_loss(detector, (pixels, faces)) - scan

    assert losses(trained)[0] < 0.5 * losses(start)[0]
    assert losses(trained)[1] < 0.8 * losses(trained.replace(close_look=start.close_look))[1]


@pytest.mark.slow
def test_the_score_learns_what_is_no_face_and_nothing_else_changes(
    tmp_path, portrait, face, default
):
    labels = jfc.read_labels(warped_portraits(tmp_path, portrait, face.landmarks, 2))
    unplaced = labels.replace(points=labels.points * np.nan, flags=0 * labels.flags)
    false = Source(unplaced, outlines=labels.points, are_faces=False)
    # The same samples as faces must leave the score high, or a mere drift would pass.
    lowered, kept = (
        jfc.predict(
            train_score(
                default, Sampler([source], Augmentation()), Schedule(30, 8, 0.05, warm_up=1)
            ),
            [portrait],
            [BOX],
        )[0]
        for source in (false, Source(labels))
    )
    assert lowered.score < 0.1 < 0.9 < kept.score
    np.testing.assert_array_equal(lowered.error, face.error)


def test_training_refuses_what_it_cannot_use(tmp_path):
    path = write_coco(tmp_path / "a.json", ["a.png"], [BOX])
    with pytest.raises(jfc.InputError, match="no keypoints"):
        jfc.train(path)
    with pytest.raises(jfc.InputError, match="empty folder"):
        jfc.train(path, tmp_path)


@pytest.mark.slow
def test_fine_tuning_teaches_the_guide_the_labels(tmp_path, portrait, face, coarse):
    wanted = face.landmarks + np.outer(np.arange(68) >= 48, [0, 8])
    labels = jfc.read_labels(warped_portraits(tmp_path, portrait, wanted, 8))
    model = jfc.train(labels, checkpoint=coarse, steps=60, batch_size=16).model
    before, after = (
        np.linalg.norm(
            jfc.evaluate(own, labels, batch_size=1).faces.landmarks - labels.points, axis=-1
        )[:, 48:].mean()
        for own in (coarse, model.stages[0].descriptor.guide)
    )
    assert after < 0.6 * before


@pytest.mark.slow
def test_an_interrupted_run_from_scratch_resumes_to_the_same_model(
    tmp_path, portrait, face, default
):
    labels = jfc.read_labels(
        warped_portraits(tmp_path, portrait, face.landmarks[[36, 45, 30, 8]], 8)
    )
    shape = CascadeConfig((jfc.StageConfig(((1, 6),), (64, 40.0), grid=4, hidden=32, channels=16),))
    small = init_learned_model(shape, default.layout, default.shape_model, default.mean_shape)
    small = small.replace(assessment_map=small.assessment_map.at[-1, -1].set(5))
    options = {"checkpoint": small, "from_scratch": True, "validation": labels[6:]}
    options |= {"steps": 60, "batch_size": 16, "rate": 0.01}

    def run(**more):
        return jfc.train(labels[:6], tmp_path / "model", **options | more)

    with pytest.raises(ZeroDivisionError):
        run(report=lambda step, _: 1 / (step - 30))
    with pytest.raises(jfc.InputError, match="other settings"):
        run(resume=True, rate=0.02)
    resumed = run(resume=True)
    assert not (tmp_path / "model.progress").exists()
    whole = run()
    assert resumed.curve == whole.curve[6:]
    assert [step for step, _ in whole.curve] == list(range(0, 61, 6))
    assert whole.curve[-1][1] < 0.8 * whole.curve[0][1]
    assert (len(whole.model.stages), len(whole.validation.labels)) == (1, 2)
    jax.tree.map(np.testing.assert_array_equal, resumed.model, whole.model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"), [("cofw-paper", ["--starts", 4]), ("multiview", ["--steps", 40])]
)
def test_other_checkpoints_are_trained_further(
    command, tmp_path, portrait, name, options, monkeypatch
):
    monkeypatch.setattr("jfacecascade.training.multiview.BATCH_SIZE", 8)
    start = jfc.load(name)
    start = (
        start.replace(stages=start.stages[:1], mirrored_look=False)
        if name == "cofw-paper"
        else start
    )
    jfc.save(start, tmp_path / "start")
    wanted = jfc.predict(start, [portrait], [BOX]).landmarks[0] + [0, 5]
    labels = warped_portraits(tmp_path, portrait, wanted, 12)
    assert command("train", labels, "--checkpoint", "start", "--out", "model", *options)[0] == 0
    model = jfc.load(tmp_path / "model")
    before, after = (
        jfc.evaluate(own, labels, batch_size=1).figures["nme"] for own in (start, model)
    )
    assert after < 0.8 * before
    assert model.provenance.built_on[0] == start.provenance
