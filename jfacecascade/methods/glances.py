"""Reusing the whole-face stage's answer over a few frames of a video.

The later stages cannot start from their own last answer: its errors would feed on themselves.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float

from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.crops import Crop
from jfacecascade.geometry.frames import Frame, box_of, roll_of
from jfacecascade.geometry.rotations import compose
from jfacecascade.methods.cascade import Assessment, Model, init_state, run_stage, run_stages
from jfacecascade.methods.faces import AnyModel, observe
from jfacecascade.parts.features import State, upright_frame


def _takes_glances(model: AnyModel) -> bool:
    return (
        isinstance(model, Model) and len(model.stages) > 1 and model.stages[0].descriptor.whole_face
    )


def _first_stage(model: Model, crop: Crop | Array, start: Frame) -> State:
    state = init_state(model, box_of(start), start)
    return run_stage(model, model.stages[0], crop, state)[0].replace(views=())


def no_glance(model: AnyModel) -> Float[Array, "N"]:
    """Room for a glance: that stage's answer in one vector. It is empty if the model has no such stage."""
    if not _takes_glances(model):
        return jnp.zeros(0)
    start = Frame(jnp.zeros(2), jnp.ones(2))
    shapes = jax.eval_shape(_first_stage, model, jnp.zeros((8, 8)), start)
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
    model: AnyModel,
    crop: Crop,
    camera: Camera | None,
    start: Frame,
    glance: Float[Array, "N"],
    reuse: Bool[Array, ""],
) -> tuple[State, Assessment | None, Float[Array, "N"]]:
    """`observe` from `start`, with an earlier glance or a new one; and the glance that was used."""
    if not _takes_glances(model):
        return *observe(model, crop, box_of(start), camera, start), glance
    assert isinstance(model, Model)
    afresh = jax.jit(lambda: _first_stage(model, crop, start), inline=True)
    _, unravel = ravel_pytree(jax.tree.map(jnp.zeros_like, afresh.eval_shape()))
    first = lax.cond(reuse, lambda: _moved(unravel(glance), start), afresh)
    rest = model.replace(stages=model.stages[1:])
    (*_, last), assessment = run_stages(rest, crop, box_of(start), first)
    new, _ = ravel_pytree(first.replace(frame=upright_frame(last)))
    return last, assessment, jnp.where(reuse, glance, new)
