"""Reusing the whole-face stage's answer over a few frames of a video.

The later stages cannot start from their own last answer: its errors would feed on themselves.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jfacecascade.descriptors.features import State
from jfacecascade.estimator import Assessment, Estimator
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import Frame, box_of, roll_of
from jfacecascade.geometry.rotations import compose
from jfacecascade.image.crops import Crop
from jfacecascade.tracker.flattening import Flattening

SAME_ANSWER = 0.04  # in face sides: points that move further between keyframes do so in truth


def keyframe_size(model: Estimator) -> int:
    """A keyframe is that stage's answer in one vector. It is empty if the model has no such stage."""
    if not model.starts_coarsely:
        return 0
    start = Frame(jnp.zeros(2), jnp.ones(2))
    return Flattening(jax.eval_shape(model.coarse, jnp.zeros((8, 8)), start)).size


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


def _blended(new: State, earlier: State, memory: Float[Array, ""]) -> State:
    """Averaging takes the jump out of a new keyframe. Where the face has changed, it counts alone."""
    change = jnp.sum((new.landmarks - earlier.landmarks) ** 2, 1).mean() / new.frame.size**2
    share = memory * jnp.exp(-change / SAME_ANSWER**2)
    mean = jax.tree.map(lambda a, b: jnp.where(share > 0, a + share * (b - a), a), new, earlier)
    return mean.replace(box=new.box, frame=new.frame)


def observe_again(
    model: Estimator,
    crop: Crop,
    camera: Camera | None,
    start: Frame,
    keyframe: Float[Array, "N"],
    expected: Float[Array, "D 2"],
    reuse: Bool[Array, ""],
    memory: Float[Array, ""],
) -> tuple[State, Assessment | None, Float[Array, "N"]]:
    """`observe` from `start`, with an earlier keyframe moved to the `expected` points, or with a new one.

    A new one keeps the share `memory` of the earlier. It also gives the keyframe that was used.
    """
    if not model.starts_coarsely:
        return *model.observe(crop, box_of(start), camera, start), keyframe
    afresh = jax.jit(lambda: model.coarse(crop, start), inline=True)
    flattening = Flattening(afresh.eval_shape())
    earlier = _moved(flattening.unflatten(keyframe), model.frame_of(expected))
    first = lax.cond(reuse, lambda: earlier, lambda: _blended(afresh(), earlier, memory))
    last, assessment = model.refine(crop, box_of(start), first)
    new = flattening.flatten(first.replace(frame=model.frame_of(last.landmarks)))
    return last, assessment, jnp.where(reuse, keyframe, new)
