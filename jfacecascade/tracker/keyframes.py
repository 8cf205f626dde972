"""Reusing the whole-face stage's answer over a few frames of a video.

The later stages cannot start from their own last answer: its errors would feed on themselves.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from jfacecascade.descriptors.features import State
from jfacecascade.estimator import Assessment, Estimator
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import Frame, box_of, roll_of
from jfacecascade.geometry.rotations import compose
from jfacecascade.image.crops import Crop


def no_keyframe(model: Estimator) -> Float[Array, "N"]:
    """Room for a keyframe: that stage's answer in one vector. It is empty if the model has no such stage."""
    if not model.starts_coarsely:
        return jnp.zeros(0)
    start = Frame(jnp.zeros(2), jnp.ones(2))
    shapes = jax.eval_shape(model.coarse, jnp.zeros((8, 8)), start)
    return jnp.zeros(sum(leaf.size for leaf in jax.tree.leaves(shapes)))


def _moved(state: State, to: Frame) -> State:
    """A state that is carried along from its own frame to another."""
    old, fit = state.frame, state.fit
    fit = fit.replace(
        rotation=compose(compose(roll_of(to).T, roll_of(old)), fit.rotation),
        scale=fit.scale * to.size / old.size,
        offset=to.to_pixels(old.from_pixels(fit.offset)),
    )
    return state.replace(
        landmarks=to.to_pixels(old.from_pixels(state.landmarks)), frame=to, fit=fit
    )


def observe_again(
    model: Estimator,
    crop: Crop,
    camera: Camera | None,
    start: Frame,
    keyframe: Float[Array, "N"],
    expected: Float[Array, "D 2"],
    reuse: Bool[Array, ""],
) -> tuple[State, Assessment | None, Float[Array, "N"]]:
    """`observe` from `start`, with an earlier keyframe moved to the `expected` points, or with a new one.

    It also gives the keyframe that was used.
    """
    if not model.starts_coarsely:
        return *model.observe(crop, box_of(start), camera, start), keyframe
    afresh = jax.jit(lambda: model.coarse(crop, start), inline=True)
    _, unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, afresh.eval_shape()))
    first = lax.cond(reuse, lambda: _moved(unravel(keyframe), model.frame_of(expected)), afresh)
    last, assessment = model.refine(crop, box_of(start), first)
    new, _ = ravel_pytree(first.replace(frame=model.frame_of(last.landmarks)))
    return last, assessment, jnp.where(reuse, keyframe, new)
