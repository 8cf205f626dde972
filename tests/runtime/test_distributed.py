import socket

import numpy as np
import optax
import pytest

import jfacecascade as jfc
from jfacecascade.training.descent import Schedule, descend

from conftest import BOX, lines, output_of, start_python, warped_portraits

JOB = """
import sys, jax, jax.numpy as jnp, numpy as np, optax
from jfacecascade.cli import main as cli
from jfacecascade.training import linear
from jfacecascade.training.descent import Schedule
from jfacecascade.training.descent import descend
from jfacecascade.inference import image_stream
import jfacecascade as jfc

folder, *hosts = sys.argv[1:]
labels, read, read_photo = folder + "/labels.json", [], image_stream.read_photo
image_stream.read_photo = lambda path, grey: read.append(path.name) or read_photo(path, grey)
start, out = folder + "/start", folder + "/faces.jsonl"
assert cli.main(["predict", labels, "--checkpoint", start, "--out", out, "--batch-size", "2", *hosts]) == 0
read.clear()
errors = jfc.evaluate(jfc.load(start), labels, batch_size=2).errors
evaluated = list(read)
linear.BLOCK = 64
model = jfc.train(labels, checkpoint=start, starts=30).model
schedule = Schedule(5, 32, 0.1, warm_up=1, chunk_size=4)
loss, batch = lambda w, b: jnp.mean((w - b) ** 4), lambda rng, size: rng.normal(1, 1, (size, 2))
weights = descend(loss, jnp.zeros(2), batch, optax.sgd(0.01), schedule)
change = model.stages[0].landmark_map
path = f"{folder}/{jax.process_index()}-of-{jax.process_count()}"
np.savez(path, errors=errors, read=evaluated, change=change, weights=weights)
"""


@pytest.mark.slow
def test_two_processes_of_two_devices_give_what_one_device_gives(
    tmp_path, portrait, face, coarse, monkeypatch
):
    labels = warped_portraits(tmp_path, portrait, face.landmarks + [1, 2], 7)
    jfc.save(coarse, tmp_path / "start")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    hosts = "--coordinator", coordinator, "--processes", 2, "--process-id"
    processes = [start_python("-c", JOB, tmp_path, *hosts, number, devices=2) for number in (0, 1)]
    alone = jfc.evaluate(coarse, labels)
    model = jfc.train(labels, checkpoint=coarse, starts=30).model
    weights = descend(
        lambda w, b: ((w - b) ** 4).mean(),
        np.zeros(2, np.float32),
        lambda rng, size: rng.normal(1, 1, (size, 2)),
        optax.sgd(0.01),
        Schedule(5, 32, 0.1, warm_up=1, chunk_size=4),
    )
    list(map(output_of, processes))

    records = [r for number in (0, 1) for r in lines(tmp_path / f"faces.{number}-of-2.jsonl")]
    assert [record["image"] for record in records] == list(map(str, alone.labels.paths))
    np.testing.assert_allclose([r["landmarks"] for r in records], alone.faces.landmarks, atol=0.05)
    answers = [np.load(tmp_path / f"{number}-of-2.npz") for number in (0, 1)]
    assert sorted(np.concatenate([own["read"] for own in answers])) == [
        f"{n}.png" for n in range(7)
    ]
    for own in answers:
        np.testing.assert_allclose(own["errors"], alone.errors, atol=0.01)
        np.testing.assert_allclose(own["weights"], weights, rtol=1e-4)
        theirs = model.replace(stages=(model.stages[0].replace(landmark_map=own["change"]),))
        np.testing.assert_allclose(
            *(jfc.predict(m, [portrait], [BOX]).landmarks for m in (model, theirs)), atol=0.1
        )
