"""Adjusting the 3D model's points to where the label sets put them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from jfacecascade.geometry.layouts import Layout
from jfacecascade.geometry.rotations import geodesic_degrees, pose_from_rotation, rotation_from_pose
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.head.weak_perspective import fit_pose_shape, project
from jfacecascade.training.descent import Schedule, descend

Changes = dict[str, Array]


def calibrate_shape_model(
    model: ShapeModel,
    layout: Layout,
    landmarks: Float[np.ndarray, "N D 2"],
    visibility: Float[np.ndarray, "N D"],
    poses: Float[np.ndarray, "N 3"],
    schedule: Schedule,
) -> ShapeModel:
    """Learn the mean's offsets, the slide and each point's precision, by differentiating the fit.

    The loss is the fit's distance from the landmarks, plus its angle from the pose where that is
    not NaN. Offsets are penalised and kept mirror-symmetric, so the head stays a head.
    """
    mirror, flip = np.array(layout.mirror), np.array([-1.0, 1.0, 1.0])
    posed = np.isfinite(poses).all(1)
    # The sets with poses are mostly turned far, which real faces seldom are.
    shares = np.where(posed, 0.35 + 2.5 * np.exp(-((poses[:, 1] / 30) ** 2)), 1)
    rotations = np.asarray(jax.vmap(rotation_from_pose)(np.nan_to_num(poses)))

    def changed(changes: Changes) -> ShapeModel:
        mean, slide, trust = changes["mean"], changes["slide"], changes["precision"]
        return model.replace(
            mean=model.mean + 2 * (mean + mean[mirror] * flip),
            slide=model.slide + 2 * (slide + slide[::-1, mirror] * flip),
            precision=model.precision * jnp.exp(0.5 * (trust + trust[mirror])),
        )

    def face_loss(
        head: ShapeModel, points: Array, weights: Array, rotation: Array, has_pose: Array
    ) -> Array:
        # The start gets no gradient, which would cost four times as much and say little.
        start = jax.lax.stop_gradient(fit_pose_shape(head, points, weights, rounds=3))
        fit = fit_pose_shape(head, points, weights, start)
        misfit = jnp.sqrt(jnp.sum((project(fit) - points) ** 2, -1) / fit.scale**2 + 0.1)
        angles = jnp.minimum(jnp.abs(fit.pose - pose_from_rotation(rotation)), 15).sum()
        turn = 0.3 * geodesic_degrees(fit.rotation, rotation) + 0.5 * angles
        return jnp.mean(weights * misfit) + has_pose * turn

    def loss(changes: Changes, batch: tuple[Array, ...]) -> Float[Array, ""]:
        errors = jax.vmap(face_loss, (None, 0, 0, 0, 0))(changed(changes), *batch)
        roughness = jnp.mean(jnp.diff(changes["slide"], axis=0) ** 2)
        size = {name: jnp.mean(change**2) for name, change in changes.items()}
        return (
            errors.mean()
            + 0.3 * size["mean"]
            + size["slide"]
            + 6 * roughness
            + 0.15 * size["precision"]
        )

    def make_batch(rng: np.random.Generator, size: int) -> tuple[np.ndarray, ...]:
        rows = rng.choice(len(landmarks), size, p=shares / shares.sum())
        return landmarks[rows], visibility[rows], rotations[rows], posed[rows]

    start = {name: jnp.zeros_like(getattr(model, name)) for name in ("mean", "slide", "precision")}
    return changed(descend(loss, start, make_batch, optax.adam(schedule.rate), schedule))  # type: ignore[arg-type]
