"""Head pose and deformation from 2D landmarks, under weak perspective (Wu, Gou and Ji, eq. 8-9)."""

from typing import Any

import chex
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jfacecascade._xla import einsum, kernel, tensordot, traced_once
from jfacecascade.geometry.rotations import (
    compose,
    pose_from_rotation,
    rotate,
    rotation_from_rows,
    rotation_from_step,
)
from jfacecascade.head.gauss_newton import at_rest, gauss_newton_step
from jfacecascade.head.shape_model import ShapeModel, deform
from jfacecascade.pytree import Struct

Y_UP = (1.0, -1.0)  # image rows run down and the head's y runs up


class Fit(Struct):
    """A posed and deformed head."""

    rotation: Float[Array, "3 3"]
    scale: Float[Array, ""]  # pixels per millimetre
    offset: Float[Array, "2"]  # the pixel at which the head's origin is seen
    coefficients: Float[Array, "K"]
    landmarks_3d: Float[Array, "D 3"]

    @property
    def pose(self) -> Float[Array, "3"]:
        """Pitch, yaw and roll in degrees."""
        return pose_from_rotation(self.rotation)


def project(
    fit: Any, points: Float[ArrayLike, "*faces P 3"] | None = None
) -> Float[Array, "*faces P 2"]:
    """Pixels of a `Fit`'s or `Faces`' 3D landmarks, or of other points in the head's frame."""
    points = jnp.asarray(fit.landmarks_3d if points is None else points)
    turned = jnp.vectorize(rotate, signature="(m,3),(p,3)->(p,m)")(fit.rotation[..., :2, :], points)
    return turned * jnp.array(Y_UP) * fit.scale[..., None, None] + fit.offset[..., None, :]


def frontal_fit(model: ShapeModel, landmarks: Float[Array, "D 2"]) -> Fit:
    """The mean head, facing the camera, at the place and size of the landmarks."""
    flat = model.mean[:, :2] * jnp.array(Y_UP)
    scale = jnp.sqrt((landmarks.var(0).sum() + 1e-6) / flat.var(0).sum())
    offset = landmarks.mean(0) - scale * flat.mean(0)
    return Fit(
        jnp.eye(3, dtype=scale.dtype),
        scale,
        offset,
        jnp.zeros_like(model.spread, scale.dtype),
        model.mean.astype(scale.dtype),
    )


def fit_pose_shape(
    model: ShapeModel,
    landmarks: Float[ArrayLike, "D 2"],
    weights: Float[ArrayLike, "D"] | None = None,
    init: Fit | None = None,
    rounds: int | None = None,
    hold: Bool[Array, "K"] | None = None,
) -> Fit:
    """Fit rotation, scale, offset and deformation to one face's landmarks, from any source.

    Minimises Σ weight × precision × (projection error in mm)² plus a Gaussian prior on the
    coefficients, with expressions kept in [0, 1]. Each round takes the paper's pose step and
    then its shape step. Unlike the paper's, the shape step lets the pose follow to first order,
    because with one of them frozen the two take dozens of rounds to settle.

    Args:
        weights: how far to trust each point, such as its visibility. NaN points get none.
        init: an earlier fit to continue from.
        rounds: by default 8, or 1 when continuing, as the cascade does after each stage.
        hold: the coefficients that keep `init`'s values.

    Example:
        fit = jfc.fit_pose_shape(jfc.load("default").shape_model, dlib_points)
        pitch, yaw, roll = fit.pose
    """
    points, trust = trusted_points(model, landmarks, weights)

    def one_round(_: int, fit: Fit) -> Fit:
        return _shape_step(model, points, trust, _pose_step(points, trust, fit), hold, True)

    if init is not None and rounds is None:
        return one_round(0, init)
    start = frontal_fit(model, points) if init is None else init
    return lax.fori_loop(0, 8 if rounds is None else rounds, one_round, start)


@traced_once()
def quick_fit(
    model: ShapeModel, landmarks: Float[Array, "D 2"], weights: Float[Array, "D"], init: Fit
) -> Fit:
    """The paper's pose step, then a shape step in which each coefficient moves as if it were alone.

    It solves no system, and is near enough to be fed back between stages.
    """
    points, trust = trusted_points(model, landmarks, weights)
    fit = _pose_step(points, trust, init)
    errors = jnp.pad(_residuals(points, fit)[0], ((0, 0), (0, 1)))
    pulls = rotate(fit.rotation.T, errors) * trust[:, None]
    before = at_rest(fit.coefficients)
    pull = tensordot(model.modes, pulls) - model.stiffness * before
    # Modes that move the same points share the step, so that together they do not overshoot.
    overlaps = einsum("kda,jda,d->kj", model.modes, model.modes, model.precision)
    own = jnp.diagonal(overlaps) + model.stiffness
    moved = before + pull / jnp.maximum(
        own, jnp.abs(overlaps * jnp.sqrt(own[:, None] / own)).sum(1)
    )
    coefficients = jnp.where(model.is_expression, jnp.clip(moved, 0, 1), moved)
    return fit.replace(
        coefficients=coefficients, landmarks_3d=deform(model, coefficients, fit.rotation)
    )


def fit_shape(
    model: ShapeModel, landmarks: Float[Array, "D 2"], weights: Float[Array, "D"], init: Fit
) -> Fit:
    """One shape step that keeps the rotation."""
    return _shape_step(model, *trusted_points(model, landmarks, weights), init, None, False)


def trusted_points(
    model: ShapeModel, landmarks: Float[ArrayLike, "D 2"], weights: Float[ArrayLike, "D"] | None
) -> tuple[Float[Array, "D 2"], Float[Array, "D"]]:
    """The landmarks with none NaN, and each one's weight times its precision."""
    points = jnp.asarray(landmarks, float)
    trust = jnp.ones(len(points)) if weights is None else jnp.asarray(weights, float)
    chex.assert_shape(points, (len(model.mean), 2))
    chex.assert_shape(trust, (len(model.mean),))
    known = jnp.isfinite(points).all(-1)
    centre = jnp.where(known[:, None], points, 0).sum(0) / jnp.maximum(known.sum(), 1)
    return jnp.where(known[:, None], points, centre), jnp.where(known, trust, 0) * model.precision


def _residuals(
    points: Float[Array, "D 2"], fit: Fit
) -> tuple[Float[Array, "D 2"], Float[Array, "D 3"]]:
    """Projection errors in millimetres with y up, and the turned head."""
    turned = rotate(fit.rotation, fit.landmarks_3d)
    return (points - fit.offset) * jnp.array(Y_UP) / fit.scale - turned[:, :2], turned


@traced_once()
def _pose_step(points: Float[Array, "D 2"], trust: Float[Array, "D"], fit: Fit) -> Fit:
    """The least-squares 2 × 3 camera for the current shape, moved to the nearest rotation."""
    errors, _ = _residuals(points, fit)
    share = trust / (trust.sum() + 1e-6)
    both = jnp.concatenate([fit.landmarks_3d, errors], 1).T
    means = (both * share).sum(1)
    centred = both - means[:, None]
    moments = (centred[:, None] * (centred[:3] * share)).sum(-1)
    # The ridge holds the camera where too few points, or only points in a plane, are trusted.
    spread = moments[:3] + 2.0 * jnp.eye(3)
    adjugate = jnp.cross(jnp.roll(spread, -1, 0), jnp.roll(spread, -2, 0))
    camera = fit.rotation[:2] + rotate(adjugate, moments[3:]) / jnp.sum(spread[0] * adjugate[0])
    rotation = rotation_from_rows(camera)
    # Landmarks that all lie on one line or spot have no rotation.
    rotation = jnp.where(jnp.sum(rotation[2] ** 2) > 0.999, rotation, fit.rotation)
    growth = jnp.maximum(jnp.sum(camera * rotation[:2]) / 2, 1e-2)
    shift = means[3:] + rotate(fit.rotation[:2] - growth * rotation[:2], means[:3])
    offset = fit.offset + fit.scale * shift * jnp.array(Y_UP)
    return fit.replace(rotation=rotation, scale=fit.scale * growth, offset=offset)


@kernel
def _projected_modes(
    modes: Float[Array, "3 K D"], camera: Float[Array, "2 3"]
) -> Float[Array, "K 2 D"]:
    return sum(camera[:, axis, None] * modes[axis][:, None] for axis in range(3))  # type: ignore[return-value]


@traced_once(5)
def _shape_step(
    model: ShapeModel,
    points: Float[Array, "D 2"],
    trust: Float[Array, "D"],
    fit: Fit,
    hold: Array | None,
    turns: bool,
) -> Fit:
    errors, turned = _residuals(points, fit)
    x, y, z = turned.T
    zero, one = jnp.zeros_like(x), jnp.ones_like(x)
    # Rows: turns about the three axes, growth, and the two shifts. Columns: all x, then all y.
    by_pose = jnp.array([[zero, -z], [z, zero], [-y, x], [x, y], [one, zero], [zero, one]])
    by_pose = by_pose if turns else by_pose.at[:3].set(0)
    by_shape = _projected_modes(model.modes.transpose(2, 0, 1), fit.rotation[:2])
    jacobian = jnp.concatenate([by_pose, by_shape]).reshape(-1, errors.size)
    step, coefficients = gauss_newton_step(
        model, fit.coefficients, jacobian, errors.T.ravel(), jnp.tile(trust, 2), hold
    )
    rotation = compose(rotation_from_step(step[:3]), fit.rotation)
    return Fit(
        rotation,
        fit.scale * jnp.exp(jnp.clip(step[3], -1, 1)),
        fit.offset + fit.scale * step[4:] * jnp.array(Y_UP),
        coefficients,
        deform(model, at_rest(coefficients), rotation),
    )
