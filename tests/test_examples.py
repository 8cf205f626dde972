import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import jfacecascade as jfc

from conftest import BOX, output_of, run_python, start_python, warped_portraits

EXAMPLES = Path(__file__).parents[1] / "docs/examples"


@pytest.fixture
def example(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"))

    return run


@pytest.mark.slow
def test_image_gradients_really_lift_the_mouths_corners(example, tmp_path):
    names = example("image_gradients", tmp_path / "smile.png")
    assert names["losses"][-1] < 0.3 * names["losses"][0]
    outward, down = names["shift"]
    assert down < -1 < outward


@pytest.mark.slow
def test_flax_nnx(example, default):
    names = example("flax_nnx")
    assert names["losses"][-1] < 0.3 * names["losses"][0]
    trained = names["classifier"].cascade
    np.testing.assert_array_equal(trained.stages[0].landmark_map, default.stages[0].landmark_map)


@pytest.mark.slow
def test_custom_descriptor(example, tmp_path, portrait, face):
    labels = warped_portraits(tmp_path, portrait, face.landmarks[[36, 45, 30, 48, 54]], 19)
    names = example("custom_descriptor", labels, tmp_path / "model")
    untrained = names["model"].replace(
        stages=tuple(s.replace(landmark_map=0 * s.landmark_map) for s in names["model"].stages)
    )
    assert names["nme"] < 0.5 * jfc.evaluate(untrained, labels).figures["nme"]


def test_pose_from_landmarks(example, tmp_path, face):
    np.savetxt(tmp_path / "points.txt", face.landmarks)
    names = example("pose_from_landmarks", tmp_path / "points.txt", 512, 600, face.camera.focal[0])
    np.testing.assert_allclose(names["fit"].pose, face.pose, atol=2)
    np.testing.assert_allclose(names["head"].translation, face.camera_translation, atol=25)


def test_sharded_evaluation(tmp_path, portrait, face, default):
    labels = warped_portraits(tmp_path, portrait, face.landmarks + 2, 8)
    output = output_of(start_python(EXAMPLES / "sharded_evaluation.py", labels, devices=4))
    nme = float(re.fullmatch(r"NME (\S+) on 4 devices\n", output)[1])
    assert nme == pytest.approx(jfc.evaluate(default, labels).figures["nme"], abs=0.01)


@pytest.mark.slow
def test_an_export_runs_at_any_batch_size_without_the_package(tmp_path, default, portrait, face):
    jfc.export(default, tmp_path / "program", portrait.shape)
    np.save(tmp_path / "image.npy", portrait)
    run_python(
        f"""
import sys; sys.modules["jfacecascade"] = None
import jax, numpy as np, pathlib
folder = pathlib.Path({str(tmp_path)!r})
program = jax.export.deserialize((folder / "program").read_bytes())
assert program.platforms == ("cpu", "cuda", "tpu")
for count in (1, 3):
    faces = program.call(np.stack([np.load(folder / "image.npy")] * count), np.float32([{BOX.tolist()}] * count))
    np.testing.assert_allclose(faces["landmarks"], [{face.landmarks.tolist()}] * count, atol=0.1)
    np.testing.assert_allclose(faces["pose"], [{face.pose.tolist()}] * count, atol=0.05)
"""
    )
