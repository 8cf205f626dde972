"""Results for many faces, and `apply`, which computes them on the device."""

import functools
from collections.abc import Iterator
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real

from jfacecascade._xla import map_rows
from jfacecascade.descriptors.features import State
from jfacecascade.detector.network import Detector
from jfacecascade.detector.search import find_candidates
from jfacecascade.detector.suppression import CANDIDATE, MIN_SCORE, are_faces
from jfacecascade.estimator import Assessment, Estimator, Image
from jfacecascade.geometry.boxes import can_hold_face
from jfacecascade.geometry.cameras import Camera, assumed_camera
from jfacecascade.geometry.frames import frame_from_box
from jfacecascade.geometry.layouts import IBUG68, Layout
from jfacecascade.head.details import Details, eye_middles
from jfacecascade.head.expressions import ACTION_UNITS, NAMES, action_units
from jfacecascade.head.eyes import gaze_angles
from jfacecascade.head.perspective import fit_perspective
from jfacecascade.head.shape_model import GRAZING, ShapeModel, deform, facing
from jfacecascade.head.weak_perspective import Fit, fit_pose_shape, fit_shape
from jfacecascade.image.crops import crop_face
from jfacecascade.image.pixels import as_batch, to_grey, to_levels
from jfacecascade.pytree import Struct, static

VISIBLE_FROM = 0.5  # where a yes or no is needed


class Faces(Struct, kind="faces"):
    """Everything found about F faces. A field that the checkpoint lacks is None."""

    image_index: Int[Array, "F"]
    valid: Bool[Array, "F"]  # false for an unusable box or an empty slot; ignore such rows
    box: Float[Array, "F 4"]  # x, y, width, height
    score: Float[Array, "F"] | None  # the probability that this is a face, and well fitted
    landmarks: Float[Array, "F D 2"]
    visibility: Float[Array, "F D"]  # a probability; 0 outside the image
    self_occluded: Bool[Array, "F D"]  # visibility is under 0.5, and the head itself is the cause
    error: Float[Array, "F D"] | None  # the expected distance from the true point, in pixels
    pose: Float[Array, "F 3"]  # pitch, yaw, roll in degrees
    rotation: Float[Array, "F 3 3"]
    scale: Float[Array, "F"]  # pixels per millimetre
    offset: Float[Array, "F 2"]
    landmarks_3d: Float[Array, "F D 3"]  # in the head's own frame, in millimetres
    identity: Float[Array, "F I"]  # in standard deviations
    expression: Float[Array, "F E"] | None  # from 0 to 1, in the order of `expression_names`
    camera_rotation: Float[Array, "F 3 3"]  # from the head's own frame to the camera's
    camera_translation: Float[Array, "F 3"]  # in millimetres
    camera: Camera
    iris: Float[Array, "F 2 2"] | None = None  # centres in pixels, the subject's right eye first
    iris_radius: Float[Array, "F 2"] | None = None
    gaze: Float[Array, "F 2"] | None = None  # pitch and yaw in degrees; 0, 0 looks into the lens
    expression_seen: Float[Array, "F E"] | None = None  # the probability that its part is visible
    track: Int[Array, "F"] | None = None  # the face's number in a video
    expression_names: tuple[str, ...] = static(default=())
    layout: Layout = static(default=IBUG68)

    @property
    def camera_landmarks(self) -> Float[Array, "*F D 3"]:
        """The 3D landmarks in the camera's frame."""
        turned = self.camera_rotation[..., None, :, :] * self.landmarks_3d[..., None, :]
        return turned.sum(-1) + self.camera_translation[..., None, :]

    @property
    def action_unit_names(self) -> tuple[str, ...]:
        return tuple(ACTION_UNITS) if self.expression_names == NAMES else ()

    @property
    def action_units(self) -> Float[Array, "*F U"] | None:
        """From 0 to 1. They are sums of expressions, and not calibrated against coded intensities."""
        return action_units(self.expression) if self.action_unit_names else None

    def __len__(self) -> int:
        return len(self.valid)

    def __iter__(self) -> Iterator["Faces"]:
        # JAX clamps an index, so Python's own iteration would never end.
        return (self[row] for row in range(len(self)))

    def __getitem__(self, faces: Any) -> "Faces":
        """Some of the faces, chosen by an index, slice or mask."""
        return jax.tree.map(lambda field: field[faces], self)


def _head_and_fit(
    model: Estimator, state: State, details: Details | None, identity: Float[Array, "I"] | None
) -> tuple[ShapeModel, Fit, Bool[Array, "K"] | None]:
    """The 3D model and its fit once the expression or the identity is known, and what is then held."""
    head, fit, hold = model.shape_model, state.fit, None

    def with_coefficients(coefficients: Float[Array, "K"]) -> Fit:
        return fit.replace(
            coefficients=coefficients, landmarks_3d=deform(head, coefficients, fit.rotation)
        )

    if identity is not None:
        # The paper's basis mixes expression into every mode, so none of it can be held.
        hold = ~head.is_expression & bool(head.expression_names)
        start = with_coefficients(fit.coefficients.at[: len(identity)].set(identity))
        fit = fit_pose_shape(head, state.landmarks, state.visibility, start, hold=hold)
    if model.detail_model and details:
        # The rotation stays, since it is truer with expressions that were fitted to the points.
        head = model.detail_model.expressed(head, details.expression)
        fit = with_coefficients(fit.coefficients[: head.identity_count])
        if hold is not None:
            return head, fit, hold[: head.identity_count]
        fit = fit_shape(head, state.landmarks, state.visibility, fit)
    return head, fit, hold


def face_from(
    model: Estimator,
    state: State,
    assessment: Assessment | None,
    details: Details | None,
    camera: Camera | None,
    image_size: Float[Array, "2"],
    identity: Float[Array, "I"] | None = None,
) -> Faces:
    """One face's row of `Faces`, with its perspective fit. `identity` is a track's, which is kept."""
    shape_model, fit, hold = _head_and_fit(model, state, details, identity)
    landmarks = state.landmarks
    # The fit ignores points that are NaN, and without any would read as a head that faces us.
    valid = jnp.isfinite(landmarks).all()
    fit = jax.tree.map(lambda field: jnp.where(valid, field, jnp.nan), fit)
    rounds, camera = (0, assumed_camera(image_size)) if camera is None else (1, camera)
    # An assumed field of view says nothing about the shape, so then only the pose is fitted again.
    hold = jnp.broadcast_to(
        ~camera.known | (False if hold is None else hold), fit.coefficients.shape
    )
    head = fit_perspective(shape_model, camera, landmarks, state.visibility, fit, rounds, hold)
    inside = ((landmarks >= -0.5) & (landmarks <= image_size - 0.5)).all(-1)
    by_head = (
        assessment.self_occlusion > 0 if assessment else facing(shape_model, fit.rotation) < GRAZING
    )
    identity, expression = jnp.split(head.coefficients, [shape_model.identity_count])
    face = Faces(
        image_index=jnp.zeros((), jnp.int32),
        valid=valid,
        box=state.box,
        score=jax.nn.sigmoid(assessment.score) if assessment else None,
        landmarks=landmarks,
        visibility=state.visibility * inside,
        self_occluded=by_head & (state.visibility < VISIBLE_FROM),
        error=jnp.exp(assessment.log_error) if assessment else None,
        pose=fit.pose,
        rotation=fit.rotation,
        scale=fit.scale,
        offset=fit.offset,
        landmarks_3d=head.landmarks_3d,
        identity=identity,
        expression=expression if shape_model.expression_names else None,
        camera_rotation=head.rotation,
        camera_translation=head.translation,
        camera=jax.tree.map(jnp.asarray, camera),
        expression_names=shape_model.expression_names,
        layout=model.layout,
    )
    if not (model.detail_model and details):
        return face
    return face.replace(
        iris=eye_middles(landmarks) + details.iris,
        iris_radius=details.iris_radius,
        gaze=gaze_angles(details.gaze),
        expression=details.expression,
        expression_seen=model.detail_model.seen(face.visibility),
        expression_names=NAMES,
    )


def analyse_face(
    model: Estimator,
    image: Image,
    box: Float[Array, "4"],
    camera: Camera | None = None,
    roll: Float[ArrayLike, ""] = 0.0,
) -> Faces:
    """One face's row of `Faces`. `roll` is about how far it is turned clockwise, in degrees."""
    valid = jnp.isfinite(box).all() & (box[2:] > 0).all()
    usable = jnp.where(valid, box, 1.0)
    crop = crop_face(image, usable, model.cropping)
    frame = frame_from_box(usable, roll)
    state, assessment = model.observe(crop, usable, camera, frame)
    face = face_from(model, state, assessment, model.details(crop, state), camera, crop.image_size)
    valid &= face.valid & can_hold_face(box, crop.image_size)
    score = None if face.score is None else jnp.where(valid, face.score, 0)
    return face.replace(valid=valid, box=box, score=score)


@jax.jit
def apply(
    model: Estimator,
    images: Real[ArrayLike, "N H W *rgb"],
    boxes: Float[ArrayLike, "*faces 4"],
    camera: Camera | None = None,
) -> Faces:
    """The face in one box of each image, computed on the device with no wait for the host.

    Images are uint8, or floats of any usual range, all from one `camera`. The result keeps their
    sharding. One box of shape (4,) serves all. A box that is NaN, empty, normalised or outside the
    image gives `valid` false, and does not affect the other faces.
    """
    images, boxes = as_batch(jnp.asarray(images)), jnp.asarray(boxes, float)
    chex.assert_shape(boxes, (4,) if boxes.ndim == 1 else (len(images), 4))
    for_all, for_each = ((boxes,), ()) if boxes.ndim == 1 else ((), (boxes,))

    def one_image(shared: tuple, index: Array, image: Array, *own: Any) -> Faces:
        model, camera, box = *shared, *own
        return analyse_face(model, image, box, camera).replace(image_index=index)

    return map_rows(one_image, (model, camera, *for_all), images, *for_each)


@functools.partial(jax.jit, static_argnames="max_faces")
def detect_and_apply(
    detector: Detector,
    model: Estimator,
    frames: Real[ArrayLike, "N H W *rgb"],
    max_faces: int = 4,
    camera: Camera | None = None,
    min_score: float = MIN_SCORE,
) -> Faces:
    """N × `max_faces` rows, frame after frame; `valid` marks those that hold a face. Stays on the device."""

    def one_frame(shared: Any, index: Array, frame: Array) -> Faces:
        detector, model, camera, min_score = shared
        frame = to_levels(frame)
        grey = to_grey(frame)
        found = find_candidates(detector, grey, max_faces, CANDIDATE)
        image = frame if model.cropping.colour else grey
        faces = jax.vmap(lambda box, roll: analyse_face(model, image, box, camera, roll))(
            found.box, found.roll
        )
        kept = faces.valid & are_faces(found.box, found.confidence, faces.score, min_score)
        return faces.replace(image_index=faces.image_index + index, valid=kept)

    shared = detector, model, camera, jnp.asarray(min_score)
    faces = map_rows(one_frame, shared, as_batch(jnp.asarray(frames)), faces_per_row=max_faces)
    return jax.tree.map(lambda field: field.reshape(-1, *field.shape[2:]), faces)
