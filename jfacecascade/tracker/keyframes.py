"""Reusing the whole-face stage's answer over a few frames of a video.

The later stages cannot start from their own last answer: its errors would feed on themselves.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from jfacecascade.cascade.stages import Model, init_state, run_stage, run_stages
from jfacecascade.descriptors.features import State
from jfacecascade.estimator import Assessment
from jfacecascade.faces import AnyModel, observe
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import Frame, box_of, roll_of
from jfacecascade.geometry.rotations import compose
from jfacecascade.image.crops import Crop


def _takes_keyframes(model: AnyModel) -> bool:
    return (
        isinstance(model, Model) and len(model.stages) > 1 and model.stages[0].descriptor.whole_face
    )


def _first_stage(model: Model, crop: Crop | Array, start: Frame) -> State:
    state = init_state(model, box_of(start), start)
    return run_stage(model, model.stages[0], crop, state)[0].replace(views=())


def no_keyframe(model: AnyModel) -> Float[Array, "N"]:
    """Room for a keyframe: that stage's answer in one vector. It is empty if the model has no such stage."""
    if not _takes_keyframes(model):
        return jnp.zeros(0)
    start = Frame(jnp.zeros(2), jnp.ones(2))
    shapes = jax.eval_shape(_first_stage, model, jnp.zeros((8, 8)), start)
    return jnp.zeros(sum(leaf.size for leaf in jax.tree.leaves(shapes)))


def _steady_frame(model: Model, points: Float[Array, "D 2"]) -> Frame:
    """The frame that fits the mean shape to the points. The jaw, which wanders, hardly counts."""
    share = (model.shape_model.precision / model.shape_model.precision.sum())[:, None]
    outward = model.mean_shape - jnp.sum(share * model.mean_shape, 0)
    around = outward[:, ::-1] * jnp.array([-1.0, 1.0])
    axis = jnp.sum(jnp.stack([outward, around]) * share * points, (1, 2))
    return Frame(jnp.sum(share * points, 0), axis / jnp.sum(share * outward**2))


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
    model: AnyModel,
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
    if not _takes_keyframes(model):
        return *observe(model, crop, box_of(start), camera, start), keyframe
    assert isinstance(model, Model)
    afresh = jax.jit(lambda: _first_stage(model, crop, start), inline=True)
    _, unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, afresh.eval_shape()))
    first = lax.cond(
        reuse, lambda: _moved(unravel(keyframe), _steady_frame(model, expected)), afresh
    )
    rest = model.replace(stages=model.stages[1:])
    (*_, last), assessment = run_stages(rest, crop, box_of(start), first)
    new, _ = ravel_pytree(first.replace(frame=_steady_frame(model, last.landmarks)))
    return last, assessment, jnp.where(reuse, keyframe, new)
