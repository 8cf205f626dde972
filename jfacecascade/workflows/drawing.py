"""Pictures of results."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from jfacecascade.methods.faces import VISIBLE_FROM, Faces
from jfacecascade.parts.shape_fit import Y_UP

VISIBLE_COLOUR, HIDDEN_COLOUR = (0, 230, 0), (255, 0, 0)
AXIS_COLOURS = ((255, 170, 0), (255, 255, 255), (40, 120, 255))  # x, y, and z out of the face
AXIS_MM = 55.0
SUBPIXEL_BITS = 4


def draw(image: UInt8[np.ndarray, "H W *rgb"], faces: Faces) -> UInt8[np.ndarray, "H W 3"]:
    """A copy of the image with the faces' visible points green, hidden ones red, and the pose axes."""
    picture = (
        cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else np.array(image, order="C")
    )
    fields = faces.box, faces.landmarks, faces.visibility, faces.rotation, faces.scale, faces.offset
    for box, points, visibility, rotation, scale, offset in zip(
        *(np.asarray(f)[np.asarray(faces.valid)] for f in fields), strict=True
    ):
        radius = max(np.sqrt(box[2] * box[3]) / 90, 1)
        for axis, colour in zip(rotation[:2].T * Y_UP, AXIS_COLOURS, strict=True):
            tip = offset + AXIS_MM * scale * axis
            cv2.line(
                picture,
                _fixed(offset),
                _fixed(tip),
                colour,
                max(round(0.8 * radius), 1),
                cv2.LINE_AA,
                SUBPIXEL_BITS,
            )
        for point, seen in zip(points, visibility >= VISIBLE_FROM, strict=True):
            colour = VISIBLE_COLOUR if seen else HIDDEN_COLOUR
            cv2.circle(
                picture,
                _fixed(point),
                int(radius * 2**SUBPIXEL_BITS),
                colour,
                -1,
                cv2.LINE_AA,
                SUBPIXEL_BITS,
            )
    return picture  # type: ignore[return-value]


def _fixed(point: Float[np.ndarray, "2"]) -> list[int]:
    return np.round(point * 2**SUBPIXEL_BITS).astype(int).tolist()
