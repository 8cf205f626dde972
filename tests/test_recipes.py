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
    "default": "stages(effort=6e-5)[-1]",
    "cofw": "build(steps=2)",
    "cofw_paper": "build(dataclasses.replace(recipe.SIFT_SOLVING, starts=4, visibility_starts=4), recipe.CELLS[:2])",
    "multiview": "build(steps=2, part_steps=2)",
}


@pytest.fixture
def made_by(tmp_path, portrait, face, default, monkeypatch):
    made_up_sets.write_all(tmp_path, portrait, face, default)
    for variable, folder in ("DATA", ""), ("UNPACKED", ""), ("RUNS", "runs"):
        monkeypatch.setenv(f"JFC_{variable}", str(tmp_path / folder))
    monkeypatch.setenv("PYTHONPATH", str(sets.ROOT / "experiments"))

    def run(name, call):
        run_python(
            f"""
import dataclasses, jfacecascade as jfc
from recipes import {name} as recipe
from support import made_sets, samplers
made_sets.at_rest = lambda source, _: source  # the portrait's eyes are too narrow for it
samplers.STAGES = samplers.STAGES[:2]  # compiling is most of the time
recipe.STUDENTS = dict([*getattr(recipe, "STUDENTS", {{}}).items()][:1])
jfc.save(recipe.{call}, {str(tmp_path / "made")!r})
"""
        )
        made = jfc.load(tmp_path / "made")
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(made))
        return made

    return run


@pytest.mark.parametrize("name", CALLS)
def test_it_makes_a_checkpoint_that_names_it(name, made_by, tmp_path, default):
    made, shipped = made_by(name, CALLS[name]), jfc.load(name.replace("_", "-"))
    assert made.provenance.recipe == f"experiments/recipes/{name}.py"
    assert shipped.provenance.recipe.endswith(f"{name}.py")  # as it was named at that commit
    # The details have a recipe of their own, and their terms pass on with `default`.
    details = set(default.provenance.built_on[-1].terms)
    assert set(made.provenance.terms) ^ set(shipped.provenance.terms) <= details
    assert type(made) is type(shipped)
    if name in ("default", "cofw_paper"):
        shipped = shipped.replace(stages=shipped.stages[: len(made.stages)], detail_model=None)
    assert len(jax.tree.leaves(made)) == len(jax.tree.leaves(shipped))


@needs_opengl
def test_details_are_added_with_their_terms(made_by, default):
    made = made_by("details", "with_details(jfc.load(), *recipe.networks(effort=2e-4))")
    assert jax.tree.map(np.shape, made.detail_model) == jax.tree.map(np.shape, default.detail_model)
    assert made.provenance.terms == default.provenance.terms
    assert np.abs(made.detail_model.eyes.close.output).max() > 0


@needs_opengl
def test_large_grows_from_default(made_by, default):
    made = made_by(
        "large",
        "learned(dataclasses.replace(recipe.SCHEDULE, steps=4, batch_size=8, part_size=8, warm_up=1), 1e-4)[0]",
    )
    assert len(made.stages) > len(default.stages)
    assert np.abs(made.stages[-1].descriptor.specialise[..., :3]).max() > 0
