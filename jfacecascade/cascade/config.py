"""The shape of a learned cascade, and an untrained one of that shape."""

import dataclasses
import itertools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jfacecascade.cascade.stages import Model, Stage, zero_maps
from jfacecascade.descriptors.learned import StageConfig, init_learned_descriptor
from jfacecascade.geometry.layouts import Layout
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.image.crops import Cropping

UPRIGHT_VIEW = (120, 82.0)


@dataclasses.dataclass(frozen=True)
class CascadeConfig:
    """By default the shape of `default`: a whole-face stage, then three that look at the landmarks."""

    stages: tuple[StageConfig, ...] = (
        StageConfig(((1, 8), (2, 6)), (88, 54.0), grid=8, blocks=3, local=10, context=160),
        StageConfig(((1, 8), (2, 8)), UPRIGHT_VIEW, turn_upright=True),
        StageConfig(((0, 8), (1, 8)), UPRIGHT_VIEW),
        StageConfig(((0, 10), (1, 8)), UPRIGHT_VIEW),
    )
    cropping: Cropping = Cropping()
    # Per stage, the rounds of the 3D fit, where 0 is a quick one. Stages not named take one.
    fit_rounds: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        for before, own in zip((None, *self.stages), self.stages, strict=False):
            if not (own.grid or own.turn_upright or (before and before.view == own.view)):
                raise ValueError(
                    "a stage keeps the view before it, unless it has grid or turn_upright"
                )
            if before and not before.grid and (own.grid or own.channels != before.channels):
                raise ValueError("after a stage at the landmarks, all are there, with its channels")


def config_of(model: Model) -> CascadeConfig:
    """The shape of a learned cascade."""
    stages = tuple(stage.descriptor.config for stage in model.stages)  # type: ignore[attr-defined]
    rounds = tuple(stage.fit_rounds for stage in model.stages)
    return CascadeConfig(stages, model.cropping, rounds if set(rounds) != {1} else ())


def init_learned_model(
    config: CascadeConfig,
    layout: Layout,
    shape_model: ShapeModel,
    mean_shape: Float[np.ndarray, "D 2"],
    seed: int = 0,
) -> Model:
    """A cascade with random descriptors."""
    rng, count, stages, context = np.random.default_rng(seed), len(layout), [], 0
    for own, rounds in zip(
        config.stages, itertools.chain(config.fit_rounds, itertools.repeat(1)), strict=False
    ):
        descriptor = init_learned_descriptor(
            rng, own, count, context, 3 if config.cropping.colour else 1
        )
        width, context = 0 if own.grid else own.local, own.context
        visibility_map, landmark_map = zero_maps(count * width + context, shape_model)
        if width:
            # A token's first channels start out as its own point's step and visibility.
            points = np.arange(count)
            landmark_map[points * width, 2 * points] = 0.5
            landmark_map[points * width + 1, 2 * points + 1] = 0.5
            visibility_map[points * width + 2, points] = 1.0
        maps = jnp.asarray(visibility_map), jnp.asarray(landmark_map)
        stages.append(
            Stage(descriptor, *maps, True, own.feedback, own.feedback, config.cropping, rounds)
        )
    assessment_map = jnp.zeros((len(visibility_map), 2 * count + 1))
    return Model(tuple(stages), shape_model, jnp.asarray(mean_shape), assessment_map, layout)
