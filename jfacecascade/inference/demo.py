"""The demonstration: a public-domain portrait, as it is and partly covered."""

import importlib.resources
from pathlib import Path

import cv2
import jax
import numpy as np

from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces
from jfacecascade.inference.draw import draw
from jfacecascade.inference.mesh import mesh
from jfacecascade.inference.predict import predict
from jfacecascade.io.images import read_image, write_image


def portrait() -> np.ndarray:
    """The US Navy's photograph of Grace Hopper that matplotlib ships."""
    return read_image(
        str(importlib.resources.files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg")
    )


def _with_mesh(image: np.ndarray, model: Estimator, face: Faces) -> np.ndarray:
    """The face's surface in grey, lit from the camera."""
    surface, picture = jax.device_get(mesh(model, face)), image.copy()
    corners = (surface.vertices @ face.rotation.T)[surface.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = normals[:, 2] / (np.linalg.norm(normals, axis=1) + 1e-9)
    for triangle in np.argsort(corners[..., 2].sum(1)):
        outline = np.rint(16 * surface.pixels[surface.triangles[triangle]]).astype(np.int32)
        shade = 50 + 190 * max(float(facing[triangle]), 0) ** 2
        cv2.fillConvexPoly(picture, outline, (shade, shade, shade), cv2.LINE_8, 4)
    return picture


def demo(model: Estimator, out: Path) -> Faces:
    """Find the face in both pictures, and draw them side by side, with the mesh if there is one."""
    plain = portrait()[30:400, 80:450]
    covered = plain.copy()
    # A piece of the flag behind her, over one cheek and half the mouth.
    covered[195:310, 185:290] = cv2.resize(
        portrait()[20:180, :140], (105, 115), interpolation=cv2.INTER_AREA
    )
    faces = predict(model, [plain, covered])
    panels = [
        draw(plain, faces[faces.image_index == 0]),
        draw(covered, faces[faces.image_index == 1]),
    ]
    if model.detail_model and len(faces):
        panels.append(_with_mesh(plain, model, faces[0]))
    write_image(out, np.hstack(panels))
    return faces
