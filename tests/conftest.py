import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
from PIL import Image

import shape_checks  # noqa: F401  # isort: skip
import jfacecascade as jfc
from jfacecascade.cli import main as cli
from jfacecascade.inference import demo

DATA = Path(os.environ.get("JFC_DATA", Path(__file__).parents[2] / "shared/data"))
BOX = np.array([170, 105, 185, 235], np.float32)  # the face in the portrait
DISTORTION = [-0.25, 0.08, 0.002, -0.003, 0.01, 0.02, -0.01, 0.005, 0.001, -0.002, 0.002, 0.001]
CAMERA = jfc.make_camera((1000, 980), (630, 350), DISTORTION)
SIDE = np.sqrt(BOX[2] * BOX[3])
QUICK_COMPILING = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
    " --xla_cpu_parallel_codegen_split_count=1"
    " --xla_backend_extra_options=xla_cpu_disable_tiled_emitter"
)
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the data sets are absent")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the slow tests too, as CI does")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.option.slow:
        pytest.skip("slow; add --slow")


def pytest_configure(config):
    """Compiling is most of the tests' time, so it is unoptimised, and all processes share a cache."""
    os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # they share a GPU too
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])


@pytest.fixture(scope="session")
def portrait():
    return demo.portrait()


@pytest.fixture(scope="session")
def default():
    return jfc.load("default")


@pytest.fixture(scope="session")
def coarse(default):
    """Its first stage alone, which compiles in under half the time. It is sure of every face."""
    first = default.stages[0]
    sure = jax.numpy.zeros((len(first.visibility_map), 2 * 68 + 1)).at[-1, -1].set(5)
    return default.replace(stages=(first,), assessment_map=sure, detail_model=None)


@pytest.fixture(scope="session")
def paper():
    """Two of its six stages, which compile in a third of the time."""
    whole = jfc.load("cofw-paper")
    return whole.replace(stages=whole.stages[:2])


@pytest.fixture(scope="session")
def face(default, portrait):
    return jfc.predict(default, [portrait], [BOX])[0]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def start_python(*arguments, devices=1):
    flags = f"--xla_force_host_platform_device_count={devices} {QUICK_COMPILING}"
    environment = {**os.environ, "XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, **pipes)


def output_of(process):
    try:
        output, errors = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output


def run_python(code, devices=1):
    return output_of(start_python("-c", code, devices=devices))


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    """Runs the command line in this process, without its caches, which are global."""
    monkeypatch.setattr(cli, "start_jax", lambda options: None)
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (cli.main(list(map(str, arguments))), *capsys.readouterr())


def write_coco(path, files, boxes, keypoints=None, **info):
    """One annotation per entry; equal file names share an image."""
    ids = {name: 10 + number for number, name in enumerate(dict.fromkeys(files))}
    notes = [
        {"image_id": ids[name], "bbox": np.asarray(box).tolist()}
        for name, box in zip(files, boxes, strict=True)
    ]
    for note, points in zip(notes, [] if keypoints is None else keypoints, strict=False):
        note["keypoints"] = np.asarray(points).ravel().tolist()
    images = [{"id": number, "file_name": name} for name, number in ids.items()]
    path.write_text(json.dumps({"info": info, "images": images, "annotations": notes}))
    return path


def warped_portraits(folder, portrait, points, count):
    """A COCO file of turned and scaled copies of the portrait, with its points carried along."""
    rng, files, boxes, keypoints = np.random.default_rng(1), [], [], []
    centre = BOX[:2] + BOX[2:] / 2
    for number in range(count):
        zoom = rng.uniform(0.45, 0.6)
        matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(-10, 10), zoom)
        matrix[:, 2] += 110 - centre
        files.append(f"{number}.png")
        Image.fromarray(cv2.warpAffine(portrait, matrix, (220, 220))).save(folder / files[-1])
        boxes.append([*(110 - zoom * BOX[2:] / 2 + rng.normal(0, 2, 2)), *(zoom * BOX[2:])])
        keypoints.append(
            np.column_stack([points @ matrix[:, :2].T + matrix[:, 2], np.full(len(points), 2)])
        )
    return write_coco(folder / "labels.json", files, boxes, keypoints)


def write_calibration(path, size=(512, 600), **more):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    fields = {
        "image_width": size[0],
        "image_height": size[1],
        "camera_matrix": np.array([[900.0, 0, 250], [0, 910, 290], [0, 0, 1]]),
        "distortion_coefficients": np.array([DISTORTION[:5]]),
    }
    for name, value in (fields | more).items():
        storage.write(name, value)
    storage.release()
    return path


def distance(first, second):
    return np.linalg.norm(first - second, axis=-1).mean() / SIDE
