import dataclasses

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from PIL import Image

import jfacecascade as jfc
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.descent import Schedule, descend

from conftest import warped_portraits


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


def test_a_run_does_not_resume_on_other_data_or_settings(tmp_path, portrait, face):
    labels = jfc.read_labels(warped_portraits(tmp_path, portrait, face.landmarks, 2))
    schedule = Schedule(4, 8, 0.1, stop=2)

    def run(schedule=schedule, labels=labels, augmentation=Augmentation(), size=2):  # noqa: B008
        describe = Sampler([Source(labels)], augmentation).describe
        arguments = jnp.ones(size), lambda rng, size: np.zeros(size), optax.sgd(0.1), schedule
        return descend(lambda w, _: w.sum(), *arguments, tmp_path / "state", describe=describe)

    run()
    for change, cause in (
        ({"schedule": dataclasses.replace(schedule, learning_rate=0.2)}, "settings"),
        ({"labels": labels.replace(points=labels.points + 1)}, "data"),
        ({"augmentation": Augmentation(roll=1)}, "augmentation"),
        ({"size": 3}, "weights"),
    ):
        with pytest.raises(jfc.InputError, match=f"other {cause};"):
            run(**change)
    np.testing.assert_allclose(run(dataclasses.replace(schedule, stop=None)), 0.6, rtol=1e-5)
    Image.fromarray(portrait).save(labels.paths[0])
    with pytest.raises(jfc.InputError, match="other data;"):
        run()


def test_several_batch_makers_take_equal_shares_of_the_steps():
    makers = [lambda _, size, value=value: np.full(size, value) for value in (1.0, 10.0, 100.0)]
    total = descend(
        lambda weight, batch: -weight * batch.mean(),
        jnp.zeros(()),
        makers,
        optax.sgd(1.0),
        Schedule(6, 8),
    )
    assert total == 222
