"""Results for many faces, and `apply`, which computes them on the device."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.experimental.shard_alike import shard_alike
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real

from jfacecascade.geometry.crops import crop_face
from jfacecascade.methods.cascade import Image, Model, run_stages
from jfacecascade.parts.shape_model import GRAZING, facing
from jfacecascade.pytree import Struct, static

VISIBLE_FROM = 0.5  # where a yes or no is needed


class Faces(Struct):
    """Everything found about F faces. A field that the checkpoint lacks is None."""

    image_index: Int[Array, "F"]
    valid: Bool[
        Array, "F"
    ]  # false for an unusable box or an empty slot; ignore the rest of that row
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
    camera_rotation: Float[Array, "F 3 3"] | None = None
    camera_translation: Float[Array, "F 3"] | None = None
    expression_names: tuple[str, ...] = static(default=())

    def __len__(self) -> int:
        return len(self.valid)

    def __getitem__(self, faces: Any) -> "Faces":
        """Some of the faces, chosen by an index, slice or mask."""
        return jax.tree.map(lambda field: field[faces], self)


def analyse_face(model: Model, image: Image, box: Float[Array, "4"]) -> Faces:
    """One face's row of `Faces`."""
    valid = jnp.isfinite(box).all() & (box[2:] > 0).all()
    usable = jnp.where(valid, box, 1.0)
    crop = crop_face(image, usable)
    states, assessment = run_stages(model, crop, usable)
    state, shape_model = states[-1], model.shape_model
    fit, landmarks = state.fit, state.landmarks
    inside = ((landmarks >= -0.5) & (landmarks <= crop.image_size - 0.5)).all(-1)
    by_head = (
        assessment.self_occlusion > 0 if assessment else facing(shape_model, fit.rotation) < GRAZING
    )
    identity, expression = jnp.split(fit.coefficients, [shape_model.identity_count])
    return Faces(
        image_index=jnp.zeros((), jnp.int32),
        valid=valid & jnp.isfinite(landmarks).all(),
        box=box,
        score=jax.nn.sigmoid(assessment.score) * valid if assessment else None,
        landmarks=landmarks,
        visibility=state.visibility * inside,
        self_occluded=by_head & (state.visibility < VISIBLE_FROM),
        error=jnp.exp(assessment.log_error) if assessment else None,
        pose=fit.pose,
        rotation=fit.rotation,
        scale=fit.scale,
        offset=fit.offset,
        landmarks_3d=fit.landmarks_3d,
        identity=identity,
        expression=expression if shape_model.expression_names else None,
        expression_names=shape_model.expression_names,
    )


@jax.jit
def apply(
    model: Model, images: Real[ArrayLike, "N H W *rgb"], boxes: Float[ArrayLike, "N 4"]
) -> Faces:
    """The face in one box of each image, computed on the device with no wait for the host.

    Images are uint8 or float 0-255. The result keeps their sharding. An empty or NaN box gives
    `valid` false and does not affect the other faces.
    """
    images, boxes = jnp.asarray(images), jnp.asarray(boxes, float)
    chex.assert_shape(boxes, (None, 4))
    chex.assert_shape(
        images, (len(boxes), None, None) if images.ndim == 3 else (len(boxes), None, None, 3)
    )
    faces = jax.vmap(analyse_face, (None, 0, 0))(model, images, boxes)
    index, _ = shard_alike(jnp.arange(len(boxes), dtype=jnp.int32), faces.scale)
    return faces.replace(image_index=index)
