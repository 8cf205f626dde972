import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from PIL import Image

import jfacecascade as jfc
from jfacecascade.cascade.config import CascadeConfig, init_learned_model
from jfacecascade.cli import main as cli
from jfacecascade.detector.network import init_detector, score_cells
from jfacecascade.training import detector as detector_training
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.descent import Schedule, descend
from jfacecascade.training.learned import train_descriptors, train_score
from jfacecascade.training.occluders import Occluders

from conftest import BOX, warped_portraits, write_coco


def test_a_killed_run_resumes_to_the_same_weights_and_workers_change_nothing(tmp_path):
    schedule = Schedule(40, 8, 0.1, warm_up=1, chunk_size=4, save_every=10)

    def run(folder=None, report=None, workers=0):
        def loss(weights, batch):
            return jnp.mean((weights - batch) ** 2)

        return descend(
            loss,
            jnp.zeros(2),
            lambda rng, size: rng.normal(1, 0.1, (size, 2)),
            optax.adam(schedule.rate),
            dataclasses.replace(schedule, workers=workers),
            folder,
            report,
        )

    with pytest.raises(ZeroDivisionError):
        run(tmp_path / "state", lambda step, _: 1 / (20 - step))
    steps = []
    np.testing.assert_array_equal(
        run(tmp_path / "state", lambda step, _: steps.append(step)), run()
    )
    assert steps == [30, 40]
    np.testing.assert_allclose(run(), 1, atol=0.15)
    np.testing.assert_array_equal(run(workers=2), run())


def test_augmented_labels_stay_on_their_pixels(tmp_path, face, rng):
    y, x = np.mgrid[:600, :512]
    spot = 255 * np.exp(-((x - face.landmarks[36, 0]) ** 2 + (y - face.landmarks[36, 1]) ** 2) / 60)
    Image.fromarray(spot.astype(np.uint8)).save(tmp_path / "spot.png")
    keypoints = np.column_stack([face.landmarks, np.full(68, 2)])
    labels = jfc.read_labels(write_coco(tmp_path / "a.json", ["spot.png"], [BOX], [keypoints]))
    batch = Sampler(
        [Source(labels)], Augmentation(occluded_share=0, cut_share=0, degraded_share=0.5)
    ).random_batch(rng, 60)
    y, x = np.mgrid[: batch.crop.pixels.shape[1], : batch.crop.pixels.shape[2]]
    centres = np.array(
        [[np.average(axis, weights=pixels) for axis in (x, y)] for pixels in batch.crop.pixels]
    )
    misses = np.linalg.norm(batch.points[:, [36, 45]] - centres[:, None], axis=-1)
    assert np.median(misses.min(1)) < 0.25
    assert 15 < misses.argmin(1).sum() < 45  # mirrored samples swap the two eye corners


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
    assert jfc.evaluate(model, labels).figures["nme"] < 2


def test_a_new_layout_on_the_default_descriptors(tmp_path, portrait, face):
    points = np.stack(
        [
            face.landmarks[36],
            face.landmarks[[48, 31]].mean(0),
            face.landmarks[30] + [0, 9],
            face.landmarks[8],
        ]
    )
    training = jfc.train(warped_portraits(tmp_path, portrait, points, 30))
    assert training.model.layout.mirror == ()
    assert training.validation.figures["faces"] == 3
    assert training.validation.figures["nme"] < 1
    assert training.validation.faces.score.min() > 0.9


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


def test_the_detector_learns_one_scene(portrait, rng):
    scene = detector_training.make_scene(
        np.ascontiguousarray(portrait[..., 1]), BOX[None], np.ones(1, bool)
    )
    start = init_detector(rng)
    trained = detector_training.train_detector(
        start, [([scene], 0.7, 0.3)], Occluders(), Schedule(100, 16, warm_up=10)
    )
    pixels, faces = map(
        np.stack,
        zip(
            *(detector_training.sample_window(rng, scene, True, Occluders()) for _ in range(16)),
            strict=True,
        ),
    )
    pixels = pixels.astype(np.float32)

    @jax.jit
    def losses(detector):
        cells = score_cells(detector.scan, pixels)
        close = jax.vmap(detector_training.close_look_loss, (None, 0, 0, 0))
        return (
            jax.vmap(detector_training.scan_loss)(cells, faces).mean(),
            close(detector.close_look, pixels, cells, faces).mean(),
        )

    assert losses(trained)[0] < 0.5 * losses(start)[0]
    assert losses(trained)[1] < 0.8 * losses(trained.replace(close_look=start.close_look))[1]


def test_the_score_learns_what_is_no_face_and_nothing_else_changes(
    tmp_path, portrait, face, default
):
    labels = jfc.read_labels(warped_portraits(tmp_path, portrait, face.landmarks, 2))
    unplaced = labels.replace(points=labels.points * np.nan, flags=0 * labels.flags)
    sampler = Sampler([Source(unplaced, outlines=labels.points, are_faces=False)], Augmentation())
    model = train_score(default, sampler, Schedule(30, 8, 0.05, warm_up=1))
    found = jfc.predict(model, [portrait], [BOX])[0]
    assert found.score < 0.1
    np.testing.assert_array_equal(found.error, face.error)


def test_training_refuses_what_it_cannot_use(tmp_path):
    path = write_coco(tmp_path / "a.json", ["a.png"], [BOX])
    with pytest.raises(jfc.InputError, match="no keypoints"):
        jfc.train(path)
    with pytest.raises(jfc.InputError, match="empty folder"):
        jfc.train(path, tmp_path)


def test_fine_tuning_changes_the_descriptors_and_keeps_the_fit(tmp_path, portrait, face, default):
    labels = warped_portraits(tmp_path, portrait, face.landmarks[[36, 45, 30, 48, 54]], 8)
    model = jfc.train(labels, steps=5).model
    before, after = (
        m.stages[-1].descriptor.gather for m in (default, model.stages[0].descriptor.guide)
    )
    assert 0 < np.abs(after - before).max() < 0.01
    assert model.layout.normalising_pair == (0, 1)
    assert jfc.evaluate(model, labels).figures["nme"] < 2
