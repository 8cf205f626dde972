"""Telling a cut in a video from motion, a change of light, or something that passes in front."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Real

from jfacecascade._xla import look_up
from jfacecascade.image.pixels import halve

CELLS = 24  # along each side of a thumbnail
BLANK = (
    4.0  # grey levels of contrast under which a frame shows nothing, as when the lens is covered
)
CHANGED_LEVELS, CHANGED_SHARE, SAME_EDGES = 12.0, 0.45, 0.3


def thumbnail(grey: Real[Array, "H W"]) -> Float[Array, "24 24"]:
    rows, columns = (np.linspace(0, side - 1, 4 * CELLS).astype(int) for side in grey.shape)
    samples = look_up(grey, rows[:, None] * grey.shape[1] + columns).astype(float)
    return halve(halve(samples))


def is_blank(picture: Float[Array, "24 24"]) -> Bool[Array, ""]:
    return picture.std() < BLANK


def is_cut(before: Float[Array, "24 24"], after: Float[Array, "24 24"]) -> Bool[Array, ""]:
    """Much of the picture has changed, and its edges no longer match, even shifted as by a pan."""
    changed = jnp.mean(jnp.abs(after - before) > CHANGED_LEVELS) > CHANGED_SHARE
    return lax.cond(
        changed,
        lambda: (_likeness(before, after) < SAME_EDGES) & ~is_blank(before) & ~is_blank(after),
        lambda: changed,
    )


def _likeness(before: Float[Array, "24 24"], after: Float[Array, "24 24"]) -> Float[Array, ""]:
    old, new = (
        jnp.stack([(p[1:] - p[:-1])[:, 1:], (p[:, 1:] - p[:, :-1])[1:]]) for p in (before, after)
    )
    # The cap keeps a few strong edges, such as a letterbox's, from deciding.
    old, new, inner = jnp.clip(old, -20, 20), jnp.clip(new, -20, 20)[:, 2:-2, 2:-2], CELLS - 5
    shifted = jnp.stack([old[:, y : y + inner, x : x + inner] for y in range(5) for x in range(5)])
    norms = jnp.sqrt(jnp.sum(shifted**2, (1, 2, 3)) * jnp.sum(new**2) + 1e-6)
    return jnp.max(jnp.sum(shifted * new, (1, 2, 3)) / norms)
