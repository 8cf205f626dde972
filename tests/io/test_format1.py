"""The files under format1/ hold small random models, and their answers, as 34bef74 wrote them."""

import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jfacecascade as jfc

from conftest import BOX

FILES = Path(__file__).with_name("format1")


class SiftDescriptor(jfc.Descriptor):
    """A user's, with the name of one of ours."""

    gains: list
    resolution: float = jfc.static()

    def __call__(self, crop, state):
        view = jfc.sample_view(crop, state.frame, 24, self.resolution)
        centres = state.frame.from_pixels(state.landmarks) * self.resolution
        local = jfc.sample_patches(view, centres, 2).reshape(-1, 4) * self.gains[0]
        return jfc.Features(local, jnp.zeros(0), state.frame)


@pytest.mark.parametrize("name", ["learned", "sift", "lbp", "custom", "detector"])
def test_it_gives_the_released_answers_and_can_be_saved_again(name, portrait, tmp_path):
    model, image = jfc.load(FILES / name, descriptor=SiftDescriptor), portrait[::4, ::4, 1]
    if name == "detector":
        found = jax.jit(jfc.find_faces, static_argnums=2)(model, image, 2, 0.1)
    else:
        found = jfc.predict(model, [image], [BOX / 4])
    for field, expected in json.loads((FILES / "answers.json").read_text())[name].items():
        np.testing.assert_allclose(getattr(found, field), expected, atol=5e-3, err_msg=field)

    shutil.copytree(FILES / name, tmp_path / name)
    jfc.save(model, tmp_path / name)
    jax.tree.map(
        np.testing.assert_array_equal, jfc.load(tmp_path / name, descriptor=SiftDescriptor), model
    )


def test_a_users_class_is_not_taken_for_ours():
    with pytest.raises(jfc.InputError, match="descriptor="):
        jfc.load(FILES / "custom")


def test_a_shifted_offset_is_noticed(tmp_path):
    path = shutil.copytree(FILES / "sift", tmp_path / "sift") / "model.json"
    path.write_text(path.read_text().replace('"start":768', '"start":769'))
    with pytest.raises(jfc.InputError, match="damaged"):
        jfc.load(path.parent)
