"""Every recipe runs from scratch for a few steps, on made-up data sets."""

import ctypes.util

import jax
import numpy as np
import pytest

import jfacecascade as jfc

import made_up_sets
from conftest import run_python
from support import sets

pytestmark = pytest.mark.slow
needs_opengl = pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="EGL is absent")

CALLS = {
    "detector": "build(effort=1e-5)",
    "cofw_paper": "build(dataclasses.replace(recipe.SIFT_SOLVING, starts=4, visibility_starts=4), recipe.CELLS[:1])",
    "multiview": "build(steps=2, part_steps=2)",
}
COMMERCIAL = {"FairFace", "COFW", "COCO, CC BY photos", "Open Images", "MaskTheFace", "ICT-FaceKit"}
COMMERCIAL |= {"YuNet", "MediaPipe face landmarker"}
# Compiling is most of the time, so the cascades have one small stage. They are sure of no face.
SMALL = """
import dataclasses, numpy as np, jfacecascade as jfc
from jfacecascade.training import linear, model_labelling
from recipes import details, detector, large, open as open_recipe, open_detector
from support import made_sets, samplers, sets
stage = jfc.StageConfig(((0, 4),), (40, 24.0), turn_upright=True, hidden=8, channels=8, local=4, context=8)
samplers.DEFAULT = jfc.CascadeConfig((stage,), fit_rounds=(0,))
large.config_from = lambda _: dataclasses.replace(samplers.DEFAULT, stages=(dataclasses.replace(stage, hidden=12),))
model_labelling.FACE_DOUBT = model_labelling.POINT_DOUBT = open_recipe.SAME_FACE = np.inf
model_labelling.LEAST_SCORE = 0
linear.SIFT_COMPONENTS = 8
made_sets.at_rest = lambda source, _: source
for own in detector, open_detector:
    own.ROUNDS = own.ROUNDS[:2]  # the later ones are like the second
for own in large, open_recipe:
    own.ROUNDS = [dataclasses.replace(each, batch_size=8) for each in own.ROUNDS]
"""


@pytest.fixture
def made_by(tmp_path, portrait, face, default, monkeypatch):
    for variable, folder in ("DATA", ""), ("UNPACKED", ""), ("RUNS", "runs"):
        monkeypatch.setenv(f"JFC_{variable}", str(tmp_path / folder))
    monkeypatch.setenv("PYTHONPATH", str(sets.ROOT / "experiments"))

    def run(code, commercial=False):
        """The code leaves its result in `made`."""
        made_up_sets.write_all(tmp_path, portrait, face, default, commercial)
        run_python(f"{SMALL}\n{code}\njfc.save(made, {str(tmp_path / 'made')!r})")
        made = jfc.load(tmp_path / "made")
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(made))
        return made

    return run


@pytest.mark.parametrize("name", CALLS)
def test_it_makes_a_checkpoint_that_names_it(name, made_by, default):
    made = made_by(f"from recipes import {name} as recipe\nmade = recipe.{CALLS[name]}")
    shipped = jfc.load(name.replace("_", "-"))
    assert made.provenance.recipe == f"experiments/recipes/{name}.py"
    assert shipped.provenance.recipe.endswith(f"{name}.py")  # as it was named at that commit
    # The details have a recipe of their own, and their terms pass on with `default`.
    details = set(default.provenance.built_on[-1].terms)
    assert set(made.provenance.terms) ^ set(shipped.provenance.terms) <= details
    assert type(made) is type(shipped)
    if name == "cofw_paper":
        shipped = shipped.replace(stages=shipped.stages[: len(made.stages)])
    assert len(jax.tree.leaves(made)) == len(jax.tree.leaves(shipped))


def test_cofw_is_built_on_a_shipped_cascade(made_by, coarse, tmp_path):
    jfc.save(coarse, tmp_path / "coarse")
    made = made_by(
        f"""
from recipes import cofw
coarse, jfc.load = jfc.load({str(tmp_path / "coarse")!r}), lambda _: coarse
made = cofw.build(steps=2)
"""
    )
    shipped = jfc.load("cofw")
    assert made.provenance.recipe == "experiments/recipes/cofw.py"
    details = set(coarse.provenance.built_on[-1].terms)
    assert set(made.provenance.terms) ^ set(shipped.provenance.terms) <= details
    assert made.provenance.built_on == (coarse.provenance,)
    assert made.layout == shipped.layout
    ours, theirs = (
        len(jax.tree.leaves(own)) - len(jax.tree.leaves(own.stages[0].descriptor.guide.stages))
        for own in (made, shipped)
    )
    assert ours == theirs


@needs_opengl
def test_large_teaches_default_and_details_are_added(made_by, default):
    large, student, made = made_by(
        """
from recipes import default
made_sets.model_labelled = lambda _, faces: model_labelling.model_labelled(jfc.load(), faces)
jfc.save(samplers.untrained_default(), sets.RUNS / "large-0")
student = details.with_details(default.build(1e-5), *details.networks("default", 1e-5))
made = [*large.learned(2), student]
"""
    )
    assert [own.stages[0].descriptor.config.hidden for own in (large, student)] == [12, 8]
    assert made.provenance.recipe == "experiments/recipes/default.py"
    assert set(made.provenance.terms) >= set(default.provenance.terms)
    assert jax.tree.map(np.shape, made.detail_model) == jax.tree.map(np.shape, default.detail_model)
    assert np.abs(made.detail_model.eyes.close.output).max() > 0


@needs_opengl
def test_open_needs_no_data_but_what_a_company_may_use(made_by):
    detector, model = made_by(
        """
load, detector = jfc.load, open_detector.build(1e-5)
jfc.load = lambda name: detector if name == "open-detector" else load(name.absolute())  # no shipped one
made = [detector, open_recipe.build(1e-5)]
""",
        commercial=True,
    )
    assert set(detector.provenance.data) < set(model.provenance.data) == COMMERCIAL
    assert model.detector == "open-detector"
