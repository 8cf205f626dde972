import jax
import numpy as np
import pytest

import jfacecascade as jfc

from conftest import BOX


def test_the_default_configuration_is_the_shipped_models(default):
    made = jfc.init_learned_model(
        jfc.CascadeConfig(), default.layout, default.shape_model, default.mean_shape
    )
    made = made.replace(provenance=default.provenance, detail_model=default.detail_model)
    assert jax.tree.map(np.shape, made) == jax.tree.map(np.shape, default)


def test_another_shape_with_colour_is_stored_and_runs_on_host_and_device(
    default, portrait, tmp_path
):
    stage = jfc.StageConfig(
        ((0, 4), (1, 3)), (60, 40.0), turn_upright=True, hidden=12, channels=6, context=7
    )
    config = jfc.CascadeConfig((stage,), jfc.Cropping(96, 60, colour=True))
    jfc.save(
        jfc.init_learned_model(config, default.layout, default.shape_model, default.mean_shape),
        tmp_path,
    )
    model = jfc.load(tmp_path)
    assert (model.stages[0].descriptor.config, model.cropping) == (stage, config.cropping)

    grey = portrait[..., 1]
    images = np.stack([portrait, portrait[..., ::-1], np.dstack([grey] * 3)])
    on_host = jfc.predict(model, [*images, grey], [BOX] * 4, batch_size=1).landmarks
    np.testing.assert_allclose(
        jfc.apply(model, images, np.stack([BOX] * 3)).landmarks, on_host[:3], atol=0.01
    )
    np.testing.assert_array_equal(on_host[2], on_host[3])
    assert np.abs(on_host[0] - on_host[1]).max() > 0.5


def test_a_stage_without_a_view_is_refused():
    with pytest.raises(ValueError, match="view"):
        jfc.CascadeConfig((jfc.StageConfig(((0, 4),), (60, 40.0)),))
