"""The mean of a cascade's answers for a face and for its mirror image."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jfacecascade.descriptors.features import State
from jfacecascade.geometry.frames import Frame
from jfacecascade.geometry.layouts import Layout
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.head.weak_perspective import fit_pose_shape
from jfacecascade.image.crops import Crop

FLIP = np.array([-1, 1], np.float32)  # the mirror stands at x = 0


def mean_of_both_looks[Rest](
    look: Callable[[Crop, Frame], tuple[State, Rest]],
    shape_model: ShapeModel,
    layout: Layout,
    crop: Crop,
    frame: Frame,
) -> tuple[State, Rest]:
    """Landmarks and visibility are the means, and the head is fitted to them. All else is the plain look's."""
    top_right: Float[Array, "2"] = crop.origin.at[0].add((crop.pixels.shape[1] - 1) * crop.step)
    plain = crop.replace(blocks=None), frame
    mirrored = (
        crop.replace(pixels=crop.pixels[:, ::-1], origin=top_right * FLIP, blocks=None),
        Frame(frame.origin * FLIP, frame.axis * -FLIP),
    )
    both = jax.vmap(look)(*jax.tree.map(lambda *pair: jnp.stack(pair), plain, mirrored))
    (state, rest), (other, _) = (jax.tree.map(lambda pair, n=n: pair[n], both) for n in range(2))
    partners = np.array(layout.mirror)
    landmarks = (state.landmarks + other.landmarks[partners] * FLIP) / 2
    visibility = (state.visibility + other.visibility[partners]) / 2
    fit = fit_pose_shape(shape_model, landmarks, visibility, state.fit)
    return state.replace(landmarks=landmarks, visibility=visibility, fit=fit), rest
