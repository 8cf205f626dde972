"""The step in pose and shape that both fits take."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jfacecascade._xla import normal_equations, solve_positive_definite
from jfacecascade.head.shape_model import ShapeModel


def gauss_newton_step(
    model: ShapeModel,
    coefficients: Float[Array, "K"],
    jacobian: Float[Array, "6+K M"],
    errors: Float[Array, "M"],
    trust: Float[Array, "M"],
    hold: Bool[Array, "K"] | None = None,
) -> tuple[Float[Array, "6"], Float[Array, "K"]]:
    """The step in six pose parameters, and the new coefficients under the model's prior and bounds."""
    products, pull = normal_equations(jacobian, errors, trust)
    pull -= jnp.pad(model.stiffness * coefficients, (6, 0))
    pressed = ((coefficients <= 0) & (pull[6:] < 0)) | ((coefficients >= 1) & (pull[6:] > 0))
    held = (model.is_expression & pressed) | (False if hold is None else hold)
    stiffness = jnp.where(held, 1e8, model.stiffness)
    # Damping keeps the system positive definite in float32, however few points are trusted.
    damping = 1e-5 * jnp.diagonal(products) + 1e-3
    normal = products + jnp.diag(jnp.pad(stiffness, (6, 0)) + damping)
    step = solve_positive_definite(normal, pull)
    moved = coefficients + step[6:]
    bounded = jnp.where(model.is_expression, jnp.clip(moved, 0, 1), moved)
    return step[:6], jnp.where(held, coefficients, bounded)
