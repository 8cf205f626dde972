"""The step in pose and shape that both fits take."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jfacecascade._xla import normal_equations, solve_positive_definite, traced_once
from jfacecascade.head.shape_model import ShapeModel


@traced_once()
def gauss_newton_step(
    model: ShapeModel,
    coefficients: Float[Array, "K"],
    jacobian: Float[Array, "6+K M"],
    errors: Float[Array, "M"],
    trust: Float[Array, "M"],
    hold: Bool[Array, "K"] | None = None,
) -> tuple[Float[Array, "6"], Float[Array, "K"]]:
    """The step in six pose parameters, and the new coefficients under the model's prior and bounds.

    An expression on a bound gets the gradient that it would have without the bound, so that a
    loss can lead it away from there.
    """
    given, coefficients = coefficients, at_rest(coefficients)
    fixed = jnp.asarray(False if hold is None else hold)
    products, pull = normal_equations(jacobian, errors, trust)
    pull -= jnp.pad(model.stiffness * coefficients, (6, 0))
    pressed = ((coefficients <= 0) & (pull[6:] < 0)) | ((coefficients >= 1) & (pull[6:] > 0))
    held = (model.is_expression & pressed) | fixed
    stiffness = jnp.where(held, 1e8, model.stiffness)
    # Damping keeps the system positive definite in float32, however few points are trusted.
    damping = 1e-5 * jnp.diagonal(products) + 1e-3
    normal = products + jnp.diag(jnp.pad(stiffness, (6, 0)) + damping)
    step = solve_positive_definite(normal, pull)
    moved = coefficients + step[6:]
    bounded = jnp.where(model.is_expression, jnp.clip(moved, 0, 1), moved)
    # Where each held one would go, were it alone let free.
    freed = (pull - jnp.sum(products * step, 1))[6:] / (
        jnp.diagonal(products)[6:] + model.stiffness
    )
    unbounded = jnp.where(fixed, given, moved + held * freed)
    return step[:6], with_gradient_of(jnp.where(held, coefficients, bounded), unbounded)


@jax.custom_jvp
def with_gradient_of(value: Array, stand_in: Array) -> Array:
    return value


with_gradient_of.defjvp(lambda values, tangents: (values[0], tangents[1]))


def at_rest(coefficients: Float[Array, "K"]) -> Float[Array, "K"]:
    """The coefficients with their true gradient, which is zero on a bound. All that follows from them uses this."""
    on_bound = (coefficients == 0) | (coefficients == 1)
    return with_gradient_of(coefficients, jnp.where(on_bound, 0, coefficients))
