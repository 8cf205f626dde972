"""A descriptor made of a whole trained cascade, from which another layout's points are regressed."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jfacecascade.cascade.stages import UPDATE_UNIT, Model, init_state, run_stage
from jfacecascade.descriptors.features import Descriptor, Features, State
from jfacecascade.image.crops import Crop


class TransferDescriptor(Descriptor, kind="transfer"):
    """Runs the guide, then describes each point by the guide's features at the points nearest to it.

    The context starts with a guess at everything the stage must give: the step to each point's
    place among the guide's points, the change in its log odds, and the assessment.
    """

    guide: Model
    places: Float[Array, "D G"]  # each point as a weighted sum of the guide's
    neighbours: Float[Array, "D G"]  # the same with no negative weight, for what is not a position

    @property
    def whole_face(self) -> bool:
        return True

    def __call__(self, crop: Crop, state: State) -> Features:
        inner = init_state(self.guide, state.box, state.frame)
        for number in range(len(self.guide.stages)):
            inner, features, assessment = run_stage(self.guide, number, crop, inner)
        assert assessment is not None
        found = features.frame.from_pixels(inner.landmarks)
        with jax.default_matmul_precision("highest"):
            guesses = [
                (
                    (self.places @ found - features.frame.from_pixels(state.landmarks))
                    / UPDATE_UNIT
                ).ravel(),
                self.neighbours @ jax.scipy.special.logit(1e-3 + 0.998 * inner.visibility),
                self.neighbours @ assessment.log_error - jnp.log(UPDATE_UNIT * features.frame.size),
                self.neighbours @ assessment.self_occlusion,
                assessment.score[None],
            ]
            local = self.neighbours @ features.local
        return features.replace(
            local=local, context=jnp.concatenate([*guesses, found.ravel(), features.context])
        )
