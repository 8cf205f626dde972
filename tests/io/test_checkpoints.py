import json
import shutil

import jax
import numpy as np
import optax
import pytest

import jfacecascade as jfc
from jfacecascade.io.checkpoints import store

from conftest import run_python


@pytest.fixture
def saved(tmp_path, paper):
    jfc.save(paper, tmp_path / "mödel")
    return tmp_path / "mödel"


@pytest.mark.parametrize("name", ["default", "cofw", "cofw-paper", "multiview", "detector"])
def test_round_trip_keeps_arrays_and_structure(tmp_path, name):
    model = jfc.load(name)
    jfc.save(model, tmp_path)
    again = jfc.load(tmp_path)
    assert jax.tree.structure(again) == jax.tree.structure(model)
    assert hash(jax.tree.structure(again)) == hash(jax.tree.structure(model))
    jax.tree.map(np.testing.assert_array_equal, model, again)
    assert all(
        leaf.dtype == np.float32 for leaf in jax.tree.leaves(optax.sgd(0.1, 0.9).init(again))
    )


def test_moves_between_one_device_and_four(saved, tmp_path, paper):
    run_python(
        f"""
import jax, jfacecascade as jfc
mesh = jax.sharding.Mesh(jax.devices(), "d")
model = jfc.load({str(saved)!r}, sharding=jax.NamedSharding(mesh, jax.P()))
assert all(len(leaf.devices()) == 4 for leaf in jax.tree.leaves(model))
first = model.stages[0].descriptor
split = first.replace(projection=jax.device_put(first.projection, jax.NamedSharding(mesh, jax.P("d"))))
model = model.replace(stages=(model.stages[0].replace(descriptor=split), *model.stages[1:]))
jfc.save(model, {str(tmp_path / "four")!r})
""",
        devices=4,
    )
    jax.tree.map(np.testing.assert_array_equal, jfc.load(tmp_path / "four"), paper)


def largest_file(folder):
    return max(
        (path for path in folder.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size
    )


def flip_bytes(folder):
    data = bytearray(largest_file(folder).read_bytes())
    data[len(data) // 2] ^= 0xFF
    largest_file(folder).write_bytes(data)


def edit(folder, **changes):
    (folder / "model.json").write_text(
        json.dumps(json.loads((folder / "model.json").read_text()) | changes)
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no checkpoint there"),
        (lambda folder: shutil.rmtree(folder / "arrays"), "damaged"),
        (lambda folder: largest_file(folder).write_bytes(b"short"), "damaged"),
        (lambda folder: (folder / "model.json").write_text("{"), "damaged"),
        (flip_bytes, "damaged"),
        (lambda folder: edit(folder, format_version=2), "upgrade"),
        (lambda folder: edit(folder, tree={"class": "os.system", "fields": {}}), "custom class"),
    ],
)
def test_a_bad_checkpoint_gets_one_line(saved, damage, message):
    damage(saved)
    with pytest.raises(jfc.InputError, match=message) as error:
        jfc.load(saved)
    assert str(saved) in str(error.value)
    assert "\n" not in str(error.value)


def test_a_failed_save_leaves_the_old_checkpoint(saved, paper, default, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(store.json, "dumps", lambda *_, **__: 1 / 0)
        jfc.save(default, saved)
    assert jfc.load(saved).layout == paper.layout
    assert list(saved.parent.iterdir()) == [saved]
    jfc.save(default, saved)
    assert jfc.load(saved).layout == default.layout


def test_saving_spares_other_files(saved, paper):
    (saved / "notes.txt").write_text("mine")
    with pytest.raises(jfc.InputError, match="choose a new or empty folder"):
        jfc.save(paper, saved)
    assert (saved / "notes.txt").read_text() == "mine"


def test_a_custom_descriptor_is_restored_when_its_class_is_given(tmp_path, paper):
    class Brightness(jfc.Descriptor):
        gain: jax.Array
        side: int = jfc.static(default=3)

    jfc.save(
        paper.replace(
            stages=(paper.stages[0].replace(descriptor=Brightness(np.ones(2, np.float32), 5)),)
        ),
        tmp_path,
    )
    with pytest.raises(jfc.InputError, match="descriptor="):
        jfc.load(tmp_path)
    assert jfc.load(tmp_path, descriptor=Brightness).stages[0].descriptor.side == 5
    assert jfc.load(tmp_path, descriptor=[jfc.Descriptor, Brightness]).layout == paper.layout


def test_a_folder_with_a_shipped_name_is_not_passed_over(tmp_path, paper, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jfc.save(paper, "default")
    with pytest.raises(jfc.InputError, match=r"\./default"):
        jfc.load("default")
    assert jfc.load("./default").layout == paper.layout


def test_a_checkpoint_does_not_tell_where_it_was_saved(saved, tmp_path):
    files = [path for path in saved.rglob("*") if path.is_file()]
    assert not [path for path in files if str(tmp_path).encode() in path.read_bytes()]
