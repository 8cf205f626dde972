"""Pictures of results."""

import itertools
from collections.abc import Iterator

import cv2
import jax
import numpy as np
from jaxtyping import Float, UInt8

from jfacecascade.faces import VISIBLE_FROM, Faces
from jfacecascade.head.eyes import gaze_vectors
from jfacecascade.head.weak_perspective import Y_UP
from jfacecascade.inference.checks import checked_images

VISIBLE_COLOUR, HIDDEN_COLOUR = (0, 230, 0), (255, 0, 0)
AXIS_COLOURS = ((255, 170, 0), (255, 255, 255), (40, 120, 255))  # x, y, and z out of the face
AXIS_MM = 55.0
EYE_COLOUR, GAZE_MM, SHUT_FROM = (255, 235, 0), 60.0, 0.6
CUBE_COLOUR = (0, 220, 255)
CUBE_MM = ((-90.0, 90.0), (-80.0, 100.0), (-135.0, 45.0))  # its extent in the head's own frame
SUBPIXEL_BITS = 4


def draw(
    image: UInt8[np.ndarray, "H W *rgb"], faces: Faces, cube: bool = False
) -> UInt8[np.ndarray, "H W 3"]:
    """A copy of the image with visible points green, hidden ones red, the pose axes, irises and gaze.

    `cube` adds a cube around each head, as its camera sees it. A tracked face gets its number.
    """
    (image,) = checked_images([image])
    picture = (
        cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else np.array(image, order="C")
    )
    faces = jax.tree.map(np.asarray, faces)
    for face in faces[faces.valid]:  # the mask of a lone face adds the axis that it lacks
        radius = max(np.sqrt(face.box[2] * face.box[3]) / 90, 1)
        tips = face.offset + AXIS_MM * face.scale * face.rotation[:2].T * Y_UP
        lines: list[tuple] = [(face.offset, *axis) for axis in zip(tips, AXIS_COLOURS, strict=True)]
        if cube:
            lines += [(*edge, CUBE_COLOUR) for edge in _cube_edges(face)]
        thickness = max(round(0.8 * radius), 1)
        for centre, iris_radius, ahead in _open_eyes(face):
            lines.append((centre, centre + GAZE_MM * face.scale * ahead[:2] * Y_UP, EYE_COLOUR))
            size, width = int(iris_radius * 2**SUBPIXEL_BITS), max(thickness // 2, 1)
            cv2.circle(picture, _fixed(centre), size, EYE_COLOUR, width, cv2.LINE_AA, SUBPIXEL_BITS)
        for start, end, colour in lines:
            cv2.line(
                picture, _fixed(start), _fixed(end), colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS
            )
        size = int(radius * 2**SUBPIXEL_BITS)
        for point, seen in zip(face.landmarks, face.visibility >= VISIBLE_FROM, strict=True):
            colour = VISIBLE_COLOUR if seen else HIDDEN_COLOUR
            cv2.circle(picture, _fixed(point), size, colour, -1, cv2.LINE_AA, SUBPIXEL_BITS)
        if face.track is not None:
            corner, font = face.box[:2].astype(int).tolist(), cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(
                picture,
                str(face.track),
                corner,
                font,
                0.5 * radius,
                CUBE_COLOUR,
                thickness,
                cv2.LINE_AA,
            )
    return picture  # type: ignore[return-value]


def _open_eyes(face: Faces) -> Iterator[tuple[np.ndarray, float, np.ndarray]]:
    """The centre, radius and gaze of each iris that can be seen."""
    own = vars(face)
    for eye, side in enumerate("RL" * (face.gaze is not None)):
        blink = face.expression_names.index(f"eyeBlink_{side}")
        if own["expression"][blink] < SHUT_FROM and own["expression_seen"][blink] >= VISIBLE_FROM:
            yield own["iris"][eye], own["iris_radius"][eye], gaze_vectors(own["gaze"])


def _cube_edges(face: Faces) -> list[Float[np.ndarray, "2 2"]]:
    corners = (
        np.array(list(itertools.product(*CUBE_MM))) @ face.camera_rotation.T
        + face.camera_translation
    )
    pixels = np.asarray(face.camera.project(corners)).clip(-1e5, 1e5)
    edges = [[a, a | bit] for a in range(8) for bit in (1, 2, 4) if not a & bit]
    return [pixels[edge] for edge in edges if corners[edge, 2].min() > 0]


def _fixed(point: Float[np.ndarray, "2"]) -> list[int]:
    return np.round(point * 2**SUBPIXEL_BITS).astype(int).tolist()
