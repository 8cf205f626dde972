"""A model as a `jax.export` program, which runs without this package."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.faces import analyse_face
from jfacecascade.geometry.cameras import Camera
from jfacecascade.io.atomic import replacing


def export(
    model: Estimator,
    path: str | Path,
    image_shape: Sequence[int],
    *,
    camera: Camera | None = None,
    platforms: Sequence[str] = ("cpu", "cuda", "tpu"),
) -> None:
    """Write `apply` with its weights, for any number of uint8 images of shape (H, W) or (H, W, 3).

    Example:
        jfc.export(model, "faces.jaxexport", (128, 128, 3))
        program = jax.export.deserialize(Path("faces.jaxexport").read_bytes())  # needs only JAX
        landmarks = program.call(images, boxes)["landmarks"]
    """
    if len(image_shape) < 2 or tuple(image_shape[2:]) not in ((), (3,)) or min(image_shape) < 1:
        raise InputError(f"image_shape is {tuple(image_shape)}; it must be (H, W) or (H, W, 3)")

    def analyse(image: jax.Array, box: jax.Array) -> dict[str, Any]:
        fields = vars(analyse_face(model, image, box, camera))
        return {k: v for k, v in fields.items() if isinstance(v, jax.Array) and k != "image_index"}

    (count,) = jax.export.symbolic_shape("faces")
    program = jax.export.export(jax.jit(jax.vmap(analyse)), platforms=platforms)(
        jax.ShapeDtypeStruct((count, *image_shape), np.uint8),
        jax.ShapeDtypeStruct((count, 4), np.float32),
    )
    with replacing(Path(path)) as draft:
        draft.write_bytes(program.serialize())
