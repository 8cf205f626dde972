import dataclasses

import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.training.growth import grown

from conftest import BOX


def test_a_grown_model_starts_with_the_same_landmarks(default, portrait, face):
    wider = [
        dataclasses.replace(
            own,
            patches=(*own.patches, (2, 4)),
            hidden=own.hidden + 32,
            channels=own.channels + 24,
            blocks=own.blocks + 1,
            groups=4,
        )
        for own in (stage.descriptor.config for stage in default.stages)
    ]
    added = dataclasses.replace(wider[-1], view=(136, 96.0), turn_upright=True)
    config = jfc.CascadeConfig((*wider, added))
    model = grown(default, config)
    fresh = jfc.init_learned_model(config, default.layout, default.shape_model, default.mean_shape)
    assert jax.tree.map(np.shape, model.stages) == jax.tree.map(np.shape, fresh.stages)
    state = jax.jit(jfc.run_cascade)(model, portrait, BOX)
    np.testing.assert_allclose(state.landmarks, face.landmarks, atol=0.05)
