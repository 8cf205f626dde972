"""Six-degree pose and shape from 2D landmarks, through a full perspective camera."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jfacecascade._xla import kernel, traced_once
from jfacecascade.geometry.cameras import Camera, line_of_sight
from jfacecascade.geometry.rotations import compose, rotate, rotation_from_step
from jfacecascade.head.gauss_newton import at_rest, gauss_newton_step
from jfacecascade.head.shape_model import ShapeModel, deform
from jfacecascade.head.weak_perspective import Fit, fit_pose_shape, trusted_points
from jfacecascade.pytree import Struct

NEAREST_MM = 130.0  # any closer, and part of the head could lie behind the camera


class Head(Struct):
    """A head in the camera's frame, in millimetres."""

    rotation: Float[Array, "3 3"]  # from the head's own frame
    translation: Float[Array, "3"]
    coefficients: Float[Array, "K"]
    landmarks_3d: Float[Array, "D 3"]  # in the head's own frame

    @property
    def camera_landmarks(self) -> Float[Array, "D 3"]:
        return rotate(self.rotation, self.landmarks_3d) + self.translation

    @property
    def seen_rotation(self) -> Float[Array, "3 3"]:
        """The rotation relative to the line of sight, like `Fit.rotation`."""
        return compose(line_of_sight(self.translation).T, self.rotation)


def place_head(camera: Camera, fit: Fit, ray: Float[Array, "2"] | None = None) -> Head:
    """A weak-perspective fit, put where the camera would see it so. `ray` is that of its offset."""
    direction = jnp.append(camera.rays(fit.offset) if ray is None else ray, 1.0)
    # Off the axis an image is stretched along its radius, and the scale with it.
    depth = jnp.mean(camera.focal) / fit.scale * jnp.sum(direction**2) ** 0.25
    translation = direction * jnp.maximum(depth, NEAREST_MM)
    rotation = compose(line_of_sight(translation), fit.rotation)
    return Head(rotation, translation, fit.coefficients, fit.landmarks_3d)


def fit_perspective(
    model: ShapeModel,
    camera: Camera,
    landmarks: Float[ArrayLike, "D 2"],
    weights: Float[ArrayLike, "D"] | None = None,
    init: Fit | None = None,
    rounds: int = 4,
    hold: Bool[Array, "K"] | None = None,
) -> Head:
    """Fit rotation, position and deformation to one face's landmarks, from any source.

    The cost is `fit_pose_shape`'s. A picture cannot tell size from distance, so the head is taken
    to be of mean size. A rigid step comes first, then `rounds` steps in pose and shape together;
    with none, a second rigid one.

    Args:
        init: the weak-perspective fit to start from; by default one is made.
        hold: the coefficients that keep `init`'s values.

    Example:
        head = jfc.fit_perspective(model.shape_model, jfc.make_camera(1000, (320, 240)), points)
    """
    points, trust = trusted_points(model, landmarks, weights)
    fit = fit_pose_shape(model, landmarks, weights, rounds=4) if init is None else init
    rays = camera.rays(jnp.concatenate([points, fit.offset[None]]))
    head, rays = place_head(camera, fit, rays[-1]), rays[:-1]
    rigid = model.replace(basis=model.basis[:0], spread=model.spread[:0], expression_names=())

    def rigid_step(head: Head) -> Head:
        moved, _ = _moved(rigid, rays, trust, head.replace(coefficients=fit.coefficients[:0]), None)
        return moved.replace(coefficients=fit.coefficients)

    def full_steps(head: Head) -> Head:
        def step(_: int, head: Head) -> Head:
            return perspective_step(model, rays, trust, head, hold)

        return lax.fori_loop(0, rounds, step, head, unroll=isinstance(rounds, int) and rounds == 1)

    head = rigid_step(head)
    if isinstance(rounds, int):
        return full_steps(head) if rounds else rigid_step(head)
    return lax.cond(rounds > 0, full_steps, rigid_step, head)


def perspective_step(
    model: ShapeModel,
    rays: Float[Array, "D 2"],
    trust: Float[Array, "D"],
    head: Head,
    hold: Bool[Array, "K"] | None = None,
) -> Head:
    """One Gauss-Newton step that brings the head's points toward some rays."""
    head, coefficients = _moved(model, rays, trust, head, hold)
    shape = deform(model, at_rest(coefficients), head.seen_rotation)
    if hold is not None:
        shape = jnp.where(hold.all(), head.landmarks_3d, shape)
    return head.replace(coefficients=coefficients, landmarks_3d=shape)


@traced_once()
def _moved(
    model: ShapeModel, rays: Array, trust: Array, head: Head, hold: Array | None
) -> tuple[Head, Float[Array, "K"]]:
    """The head after the step's change of pose, and the step's coefficients."""

    @kernel
    def linearise() -> tuple[Array, Array]:
        turned = rotate(head.rotation, head.landmarks_3d).T
        points = turned + head.translation[:, None]
        depth = jnp.maximum(points[2], 10.0)
        seen, nearness = points[:2] / depth, head.translation[2] / depth
        x, y, z = turned
        zero, one = jnp.zeros_like(x), jnp.ones_like(x)
        # How the points move with turns about the three axes, approach, and the two shifts.
        turns = jnp.array([[zero, -z, y], [z, zero, -x], [-y, x, zero]])
        shifts = jnp.array([[one, zero, zero], [zero, one, zero]])
        moves = jnp.concatenate([turns, -head.translation[None, :, None] * one, shifts])
        by_pose = nearness * (moves[:, :2] - seen * moves[:, 2:])
        camera = nearness * (head.rotation[:2, :, None] - seen[:, None] * head.rotation[2, :, None])
        modes = model.modes.transpose(2, 0, 1)
        by_shape = sum(camera[:, axis] * modes[axis][:, None] for axis in range(3))
        errors = (rays.T - seen) * head.translation[2]
        return jnp.concatenate([by_pose, by_shape]).reshape(-1, rays.size), errors.ravel()

    step, coefficients = gauss_newton_step(
        model, head.coefficients, *linearise(), jnp.tile(trust, 2), hold
    )
    translation = head.translation + jnp.append(step[4:], 0.0)
    translation *= jnp.maximum(jnp.exp(-jnp.clip(step[3], -1, 1)), NEAREST_MM / translation[2])
    rotation = compose(rotation_from_step(step[:3]), head.rotation)
    return head.replace(rotation=rotation, translation=translation), coefficients
