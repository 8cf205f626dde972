"""A photo's face, rendered again with another expression, gaze, pose and light, and its true labels."""

import cv2
import jax
import numpy as np
from scipy.spatial.transform import Rotation

from jfacecascade.head.expressions import LOOKS, looks
from jfacecascade.head.mesh import ON_OUTLINE
from jfacecascade.head.weak_perspective import Y_UP
from jfacecascade.training.occluders import filling

from rendering import variety
from rendering.head import IRIS_ARM_MM
from rendering.raster import SIDE, Raster

SCALE = 1.8  # of the raster, in pixels per millimetre; the picture is halved
TURNED_SHARE = 0.55
# How far behind the surface a point may lie and still be seen. An outline's is seen edge on.
HIDDEN_MM = np.where(ON_OUTLINE, 30, 9)
BROWN, PALE = np.array([0.22, 0.13, 0.08]), np.array([0.42, 0.52, 0.58])


def _colours(rng, photo, landmarks):
    """Those of the parts that are painted, in the photo's light."""

    def median_at(points):
        columns, rows = np.clip(points, 0, np.array(photo.shape[1::-1]) - 1).astype(int).T
        return np.median(photo[rows, columns], 0) / 255

    skin = median_at(np.vstack([(landmarks[[2, 3, 13, 14]] + landmarks[30]) / 2, landmarks[28:30]]))
    over = landmarks[17:27] + 0.55 * (landmarks[27] - landmarks[8])
    white = np.clip(rng.uniform(0.8, 1.25) * (0.1 + 0.85 * skin.max()), 0, 0.95)
    white *= (skin / (skin.max() + 1e-3)) ** 0.3
    return {
        "skin": skin * rng.uniform(0.75, 1),
        "hair": median_at(over) * rng.uniform(0.5, 1),
        "white": white,
        "iris": white * rng.uniform(0.4, 1.3) * (BROWN + (PALE - BROWN) * rng.random() ** 3),
        "tongue": median_at((landmarks[56:59] + landmarks[67:64:-1][::-1]) / 2)
        * rng.uniform((0.8, 0.55, 0.6), (1.05, 0.8, 0.8)),
    }


def _face_mask(photo, landmarks):
    """Where the photo surely shows the face, and not what is beside it."""
    height = landmarks[27] - landmarks[8]
    hull = cv2.convexHull(np.int32([*landmarks[:17], *(landmarks[18:26] + 0.4 * height)]))
    mask = cv2.fillConvexPoly(np.zeros(photo.shape[:2], np.uint8), hull, 255)
    soft = cv2.blur(
        mask, (int(0.11 * np.linalg.norm(height)) | 1,) * 2, borderType=cv2.BORDER_CONSTANT
    )
    return cv2.subtract(soft, 255 - soft)


def _in_place(photo, person, centre):
    """The photo, laid behind a head that is drawn as it was fitted."""
    zoom = SCALE / 2 / person.fit.scale
    matrix = np.column_stack([zoom * np.eye(2), centre - zoom * person.fit.offset])
    return cv2.warpAffine(photo, matrix, (SIDE // 2,) * 2, borderMode=cv2.BORDER_REPLICATE)


class Renderer:
    def __init__(self, head, grounds):
        """`grounds` are RGB pictures without faces."""
        self.head, self._grounds = head, grounds
        self._raster = Raster(self.head)

    def render(self, rng, photo, landmarks):
        """A picture, and its labels by name. The photo's face must be frontal, uncovered and at rest."""
        head, person = self.head, self.head.person(landmarks)
        # A head that turns little keeps the photo's hair and surroundings.
        turned = rng.random() < TURNED_SHARE
        pose = variety.random_turn(rng) if turned else rng.normal(0, 2.5, 2)
        rotation = Rotation.from_euler("XY", np.negative(pose), degrees=True).as_matrix()
        rotation = rotation if turned else person.fit.rotation @ rotation
        expression = variety.random_expression(rng, head.names)
        gaze = variety.random_gaze(rng, rotation)
        looking = head.coefficients(
            **dict(zip(LOOKS, np.asarray(jax.jit(looks)(gaze)), strict=True))
        )
        blink = expression[[head.names.index(f"eyeBlink_{side}") for side in "RL"]]
        sides = np.array([name.endswith("_L") for name in head.names], int)
        expression += looking * (1 - blink[sides])
        vertices = head.shaped(person, expression, rng.normal(0, turned, len(head.depths)))

        chosen, pivots = head.landmark_vertices(vertices, rotation), head.pivots(vertices)
        marks = vertices[head.anchors]
        middle = np.ptp(marks @ rotation[:2].T, axis=0) / 2 + (marks @ rotation[:2].T).min(0)
        centre = (SIDE - 1) / 2 - SCALE * middle * Y_UP
        light = rng.normal((0, 0.6, 1), (0.9, 0.6, 0.3))
        radius = rng.normal(6.0, 0.35)
        picture, depths = self._raster.draw(
            vertices,
            head.normals(vertices),
            np.dstack([photo, _face_mask(photo, landmarks)]),
            person.pixels,
            rotation=rotation,
            centre=(centre + 0.5) * 2 / SIDE - 1,
            zoom=2 * SCALE / SIDE,
            light=light / np.linalg.norm(light) * rng.uniform(0.25, 0.8 if turned else 0.5),
            gaze=gaze,
            pivots=pivots,
            radii=(radius, rng.uniform(1.3, 3.2)),
            lids=marks[[[[40, 41], [37, 38]], [[46, 47], [43, 44]]], 1].mean(2),
            creases=variety.crease_depths(rng, head.names, expression),
            made_up=turned,
            hairline=rng.uniform(65, 105),
            mouth_light=rng.uniform(0.55, 1.15),
            seed=rng.uniform(0, 50),
            **_colours(rng, photo, landmarks),
        )

        def pixels(points):
            return centre + SCALE * points @ rotation[:2].T * Y_UP

        # A point counts as hidden only if all the pixels around it are well in front of it.
        farthest = cv2.erode(depths, np.ones((3, 3)))
        columns, rows = pixels(marks).round().clip(0, SIDE - 1).astype(int).T
        hidden = farthest[rows, columns] > marks @ rotation[2] + HIDDEN_MM
        hidden |= np.asarray(head.model.normals) @ rotation[2] < -0.1

        def halved(values):
            return (values - 0.5) / 2

        if turned:
            ground = cv2.resize(filling(rng, self._grounds, 320), (SIDE // 2,) * 2)
            ground = ground if ground.ndim == 3 else np.dstack([ground] * 3)
        else:
            ground = _in_place(photo, person, halved(centre))
        drawn, share = (
            cv2.resize(own, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            for own in (np.ascontiguousarray(picture), np.float32(np.isfinite(depths)))
        )
        return cv2.add(drawn, (ground * (1 - share[..., None])).astype(np.uint8)), {
            "points": halved(pixels(vertices[chosen])),
            "hidden": hidden,
            "rotation": rotation,
            "expression": expression,
            "gaze": rotation @ gaze,
            "iris": halved(pixels(pivots + IRIS_ARM_MM * gaze)),
            "iris_radius": radius * SCALE / 2,
        }
