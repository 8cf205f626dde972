"""Every recipe runs from scratch for a few steps, on made-up data sets."""

import json

import jax
import numpy as np
import pytest
from scipy.spatial import Delaunay

import jfacecascade as jfc
from jfacecascade.geometry.layouts import COFW29
from jfacecascade.io.images import write_image

from conftest import BOX, run_python, warped_portraits, write_coco
from support import sets

pytestmark = pytest.mark.slow

# Each set's label file, its images' folder, and the names of its training images.
SETS = {
    "300w": ("300w/train.json", "train", ["lfpw_1", "lfpw_2", "lfpw_3"]),
    "cofw": ("cofw/train.json", "train", ["11", "12", "13"]),
    "merl-rav": ("aflw/merl-rav-train.json", "crops", ["lfpw_1", "lfpw_2", "lfpw_3"]),
    "300w-lp": ("300w-lp/train.json", "images", ["lfpw_1", "lfpw_2", "lfpw_3"]),
}
CALLS = {
    "detector": "build(effort=1e-5)",
    "default": "stages(effort=6e-5)[-1]",
    "cofw": "build(steps=2)",
    "cofw_paper": "build(dataclasses.replace(recipe.SIFT_SOLVING, starts=4, visibility_starts=4))",
    "multiview": "build(steps=2, part_steps=2)",
}


def write_set(root, name, portrait, points):
    file, images, stems = SETS[name]
    (folder := (root / file).parent / images).mkdir(parents=True)
    labels = jfc.read_labels(warped_portraits(folder, portrait, points, len(stems) + 1))
    paths = [
        path.rename(folder / f"{stem}.png")
        for path, stem in zip(labels.paths, [*stems, held_out(name)], strict=True)
    ]
    keypoints = np.dstack([labels.points, labels.flags])
    keypoints[0, :5, 2] = 1
    write_coco(root / file, [f"{images}/{path.name}" for path in paths], labels.boxes, keypoints)
    boxes = {path.name: [[*box, 1]] for path, box in zip(paths, labels.boxes.tolist(), strict=True)}
    (root / f"{name}-yunet.json").write_text(json.dumps(boxes))


def held_out(name):
    return next(stem for stem in map(str, range(850, 999)) if sets.is_held_out(name, stem))


@pytest.fixture
def root(tmp_path, portrait, face, default):
    for name in SETS:
        places = COFW29.place_matrix() if name == "cofw" else np.eye(68)
        write_set(tmp_path, name, portrait, places @ face.landmarks)
    head = default.shape_model
    (tmp_path / "ict-facekit").mkdir()
    np.savez(
        tmp_path / "ict-facekit/ict_facekit.npz",
        neutral=np.asarray(head.mean) / 10 + [0, 0, 20],
        triangles=Delaunay(head.mean[:, :2]).simplices,
        landmarks68=np.arange(68),
        identity=head.modes[:12] / 10,
        expression=head.modes[12:] / 10,
        expression_names=head.expression_names,
    )
    (tmp_path / "wider").mkdir()
    write_image(tmp_path / "wider/scene.png", portrait[::3, ::3].copy())
    (tmp_path / "wider-yunet.json").write_text(
        json.dumps({"scene.png": [[*(BOX / 3).tolist(), 1]]})
    )
    return tmp_path


@pytest.mark.parametrize("name", CALLS)
def test_it_makes_a_checkpoint_that_names_it(name, root, monkeypatch):
    (runs := root / "runs").mkdir()
    if name == "default":
        (runs / "lures-5.json").write_text(json.dumps({"scene.png": [[0, 120, 60, 60]]}))
    for variable, folder in ("DATA", root), ("UNPACKED", root), ("RUNS", runs):
        monkeypatch.setenv(f"JFC_{variable}", str(folder))
    run_python(
        f"""
import dataclasses, sys, jfacecascade as jfc
sys.path.insert(0, {str(sets.ROOT / "experiments")!r})
from recipes import {name} as recipe
jfc.save(recipe.{CALLS[name]}, {str(root / "made")!r})
"""
    )
    made, shipped = jfc.load(root / "made"), jfc.load(name.replace("_", "-"))
    assert made.provenance.recipe == f"experiments/recipes/{name}.py"
    assert set(made.provenance.terms) == set(shipped.provenance.terms)
    assert type(made) is type(shipped)
    assert len(jax.tree.leaves(made)) == len(jax.tree.leaves(shipped))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(made))
