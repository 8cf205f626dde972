"""`align`: each face cut out in a published template's geometry."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from jfacecascade.errors import InputError
from jfacecascade.faces import Faces
from jfacecascade.geometry.templates import TEMPLATES, Template
from jfacecascade.image.pixels import as_batch, to_colour
from jfacecascade.image.squares import cut_square, cut_square_on_host
from jfacecascade.inference.checks import checked_images
from jfacecascade.runtime.threads import core_count, map_in_order

LARGEST_SIZE = 8192


def align(
    images: Any, faces: Faces, template: str = "arcface", *, size: int | None = None
) -> Real[Any, "F size size 3"]:
    """An RGB crop for each face, black if it is not `valid`.

    Images on the host give uint8. One JAX array of them gives floats in its own range, as a pure
    function with gradients in the images and in the landmarks.

    Args:
        images: those that `faces.image_index` refers to.
        template: "arcface" (112 px, black beyond the image) or "ffhq" (1024 px, mirrored there).
        size: the same picture with another number of pixels.

    Example:
        crops = jfc.align(images, jfc.predict(model, images), "ffhq", size=256)
    """
    if template not in TEMPLATES:
        raise InputError(f"the template must be one of {', '.join(TEMPLATES)}")
    own, size = TEMPLATES[template], TEMPLATES[template].size if size is None else size
    if not 1 <= size <= LARGEST_SIZE:
        raise InputError(f"size must be from 1 to {LARGEST_SIZE}")
    faces = faces if faces.valid.ndim else faces[None]
    if isinstance(images, jax.Array) or isinstance(faces.landmarks, jax.core.Tracer):
        return _align_on_device(as_batch(jnp.asarray(images)), faces, own, size)

    images, faces = checked_images(images), jax.device_get(faces)
    rows, crops = np.flatnonzero(faces.valid), np.zeros((len(faces), size, size, 3), np.uint8)
    if (last := faces.image_index.max(initial=-1)) >= len(images):
        raise InputError(f"a face is from images[{last}], but there are {len(images)} images")

    def cut(job: tuple[int, complex, complex]) -> None:
        row, *square = job
        image = images[faces.image_index[row]]
        crops[row] = to_colour(cut_square_on_host(image, *square, size, own.reflects))  # type: ignore[call-arg, arg-type]

    jobs = zip(rows.tolist(), *own.place(faces.layout, faces.landmarks[rows]), strict=True)
    list(map_in_order(cut, jobs, min(core_count(), max(len(rows), 1))))
    return crops


@functools.partial(jax.jit, static_argnums=(2, 3))
def _align_on_device(
    images: Real[Array, "N H W *rgb"], faces: Faces, template: Template, size: int
) -> Float[Array, "F size size 3"]:
    def cut(face: Faces) -> Float[Array, "size size 3"]:
        # Any spread of points keeps an empty slot's gradient finite.
        spread = jnp.arange(face.landmarks.size, dtype=float).reshape(-1, 2)
        square = template.place(face.layout, jnp.where(face.valid, face.landmarks, spread))
        image = jnp.atleast_3d(images[face.image_index]).astype(float)
        crop = cut_square(image, *square, size, template.reflects)
        return jnp.broadcast_to(crop * face.valid, (size, size, 3))

    # A few at a time, since each takes a copy of its image.
    return jax.lax.map(cut, faces, batch_size=8)
