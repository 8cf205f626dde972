"""The demonstration: a public-domain portrait, as it is and partly covered."""

import importlib.resources
from pathlib import Path

import cv2
import numpy as np

from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces
from jfacecascade.inference.draw import draw
from jfacecascade.inference.predict import predict
from jfacecascade.io.images import read_image, write_image


def portrait() -> np.ndarray:
    """The US Navy's photograph of Grace Hopper that matplotlib ships."""
    return read_image(
        str(importlib.resources.files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg")
    )


def demo(model: Estimator, out: Path) -> Faces:
    """Find the face in both pictures, and draw them side by side."""
    plain = portrait()[30:400, 80:450]
    covered = plain.copy()
    # A piece of the flag behind her, over one cheek and half the mouth.
    covered[195:310, 185:290] = cv2.resize(
        portrait()[20:180, :140], (105, 115), interpolation=cv2.INTER_AREA
    )
    faces = predict(model, [plain, covered])
    write_image(
        out,
        np.hstack(
            [draw(image, faces[faces.image_index == i]) for i, image in enumerate([plain, covered])]
        ),
    )
    return faces
