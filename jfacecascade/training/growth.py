"""A larger cascade that starts with a smaller one's answers."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jfacecascade.cascade.config import CascadeConfig, init_learned_model
from jfacecascade.cascade.stages import Model
from jfacecascade.descriptors.learned import Block, LearnedDescriptor


def _inside(old: Float[Any, "..."], new: Float[Any, "..."]) -> Float[Any, "..."]:
    both = np.array(new)
    corner: list[Any] = [..., *map(slice, old.shape)]
    both[tuple(corner)] = old
    return both


def _halves_inside(old: Float[Any, "..."], new: Float[Any, "..."]) -> Float[Any, "..."]:
    """The same for a layer whose first half gates its second."""
    return np.concatenate(list(map(_inside, np.split(old, 2, -1), np.split(new, 2, -1))), -1)


def _grown_block(old: Block, new: Block) -> Block:
    # The tokens' new channels start at 0, which lowers the mean square that they are divided by.
    gain = (old.widen.shape[-2] / new.widen.shape[-2]) ** 0.5
    return Block(
        old.mix,
        _halves_inside(gain * old.widen, new.widen),
        _halves_inside(old.bias, new.bias),
        _inside(old.narrow, 0 * new.narrow),
    )


def _grown_descriptor(old: LearnedDescriptor, new: LearnedDescriptor) -> LearnedDescriptor:
    """New units read with random weights and write with zeros."""
    new_units = np.arange(new.config.hidden) >= old.config.hidden
    embed = [matrix * new_units for matrix in new.embed]
    idle = [block.replace(narrow=0 * block.narrow) for block in new.blocks[len(old.blocks) :]]
    return old.replace(
        embed=(*map(_inside, old.embed, embed), *embed[len(old.embed) :]),
        embed_hints=_inside(old.embed_hints, new.embed_hints * new_units),
        embed_bias=_inside(old.embed_bias, new.embed_bias),
        embed_gain=_inside(old.embed_gain, new.embed_gain),
        narrow=_inside(old.narrow, 0 * new.narrow),
        blocks=(*map(_grown_block, old.blocks, new.blocks), *idle),
        specialise=_inside(old.specialise, new.specialise),
        config=new.config,
    )


def grown(model: Model, config: CascadeConfig, seed: int = 0) -> Model:
    """`config` may add hidden units, channels, groups, blocks, and patches and stages after the model's own.

    The landmarks stay the same. An added stage leaves the assessment to be learned again.
    """
    new = init_learned_model(
        config, model.layout, model.shape_model, np.asarray(model.mean_shape), seed
    )
    old, new = jax.device_get((model, new))
    stages = [
        stage.replace(
            descriptor=_grown_descriptor(stage.descriptor, wider.descriptor),
            cropping=config.cropping,
            fit_rounds=wider.fit_rounds,
        )
        for stage, wider in zip(old.stages, new.stages, strict=False)
    ]
    for stage in new.stages[len(stages) :]:
        # The first three features are a point's step and the change in its visibility.
        last_layer = stage.descriptor.specialise * (np.arange(stage.descriptor.config.local) >= 3)
        stages.append(stage.replace(descriptor=stage.descriptor.replace(specialise=last_layer)))
    assessment_map = (old if len(stages) == len(old.stages) else new).assessment_map
    return jax.tree.map(
        jnp.asarray, old.replace(stages=tuple(stages), assessment_map=assessment_map)
    )
