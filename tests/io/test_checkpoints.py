import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest

import jfacecascade as jfc
from jfacecascade.io.checkpoints import format2, store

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


@pytest.mark.slow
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


def rewrite(folder, old, new):
    text = (folder / "model.json").read_text()
    assert old in text
    (folder / "model.json").write_text(text.replace(old, new, 1))


def signed(folder, node):
    description = json.loads((folder / "model.json").read_text())
    description["tree"]["fields"]["layout"] = node
    del description["checksum"]
    edit(folder, **description, checksum=format2._checksum(description))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no checkpoint there"),
        (lambda folder: shutil.rmtree(folder / "ocdbt.process_0"), "damaged"),
        (lambda folder: largest_file(folder).write_bytes(b"short"), "damaged"),
        (lambda folder: (folder / "model.json").write_text("{"), "damaged"),
        (flip_bytes, "damaged"),
        (lambda folder: edit(folder, format_version=3), "upgrade"),
        (lambda folder: rewrite(folder, '"cell":0.075', '"cell":0.076'), "checksum"),
        (
            lambda folder: signed(folder, {"custom": "os.system", "fields": {"a": "ls"}}),
            "custom class",
        ),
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


def test_plain_orbax_restores_named_leaves(saved, paper):
    tree = ocp.StandardCheckpointer().restore(saved)
    for stored, stage in zip(tree["stages"], paper.stages, strict=True):
        np.testing.assert_array_equal(stored["landmark_map"], stage.landmark_map)
        np.testing.assert_array_equal(
            stored["descriptor"]["projection"], stage.descriptor.projection
        )
    np.testing.assert_array_equal(tree["shape_model"]["mean"], paper.shape_model.mean)
    assert "Descriptor" not in (saved / "model.json").read_text()


def test_a_description_that_an_editor_rewrote_still_opens(saved, paper):
    text = json.dumps(json.loads((saved / "model.json").read_text()), indent=2)
    (saved / "model.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert jfc.load(saved).layout == paper.layout


def test_containers_keep_their_types_and_a_class_may_be_renamed(tmp_path):
    class Before(jfc.Descriptor):
        listed: list
        mixed: dict

    class After(jfc.Descriptor):
        listed: list
        mixed: dict

    fields = (
        [np.ones(2, np.float32), (np.zeros((0, 3), np.int32), None)],
        {7: [np.float32(2)], 9: []},
    )
    jfc.save(Before(*fields), tmp_path)
    again = jfc.load(tmp_path, descriptor=After)
    assert jax.tree.structure(again) == jax.tree.structure(After(*fields))
    jax.tree.map(
        lambda *both: np.testing.assert_array_equal(*both, strict=True), again, After(*fields)
    )
    assert type(jfc.load(tmp_path, descriptor=[After, Before])) is Before


def test_a_class_with_a_built_in_name_and_its_fields_stays_the_users(tmp_path, paper):
    class SiftDescriptor(type(paper.stages[0].descriptor)):
        pass

    own = paper.stages[0].replace(descriptor=SiftDescriptor(np.ones((2, 2), np.float32), 0.1))
    jfc.save(paper.replace(stages=(own, paper.stages[1])), tmp_path)
    with pytest.raises(jfc.InputError, match="descriptor="):
        jfc.load(tmp_path)
    stages = jfc.load(tmp_path, descriptor=SiftDescriptor).stages
    assert [type(stage.descriptor) is SiftDescriptor for stage in stages] == [True, False]


def test_the_shipped_checkpoints_record_their_origins():
    for name in store.shipped_names():
        record = jfc.load(name).provenance
        assert record.recipe.endswith(".py") and len(record.commit) >= 7 and record.samples > 10**4
        assert [term.split(":")[0] for term in record.terms] == list(record.data)
    # `cofw` builds on the cascade, without the details that `default` has on top.
    (parent,), default = jfc.load("cofw").provenance.built_on, jfc.load("default").provenance
    assert (parent.recipe, parent.commit, parent.samples) == (
        default.recipe,
        default.commit,
        default.samples,
    )
    assert parent.built_on == default.built_on[:-1]
    assert "300-W" in jfc.load("cofw").provenance.data


@pytest.mark.parametrize("name", ["cofw", "multiview", "detector"])
def test_an_export_of_a_function_of_a_model_serialises(name):
    model = jfc.load(name)
    program = jax.export.export(jax.jit(lambda model: model))(model).serialize()
    again = jax.export.deserialize(program).call(model)
    assert jax.tree.structure(again) == jax.tree.structure(model)


def test_a_full_disk_gets_one_line_and_leaves_the_old_checkpoint(saved, paper):
    pytest.importorskip("resource")
    code = f"""
import resource, signal, jfacecascade as jfc
model = jfc.load("default")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))
try:
    jfc.save(model, {str(saved)!r})
except jfc.InputError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    assert (done.stdout, done.stderr) == (f"{saved}: cannot be written (File too large)\n", "")
    assert jfc.load(saved).layout == paper.layout
    assert list(saved.parent.iterdir()) == [saved]
