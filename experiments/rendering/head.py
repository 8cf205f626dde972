"""ICT-FaceKit's head with teeth and eyeballs, shaped like the face in a photo."""

import dataclasses
import functools

import jax
import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import jfacecascade as jfc
from jfacecascade.geometry.layouts import IBUG68
from jfacecascade.head.expressions import NAMES
from jfacecascade.head.mesh import ON_OUTLINE, Surface, packed
from jfacecascade.head.shape_model import deform
from jfacecascade.head.weak_perspective import Y_UP
from jfacecascade.training.head_mesh import (
    EYELIDS,
    MESH_PITCH,
    build_shape_model,
    cheek_before,
    levelling,
)

from support import sets

SKIN, MOUTH, GUMS, TEETH, EYEBALL = range(5)
MATERIALS = {"face": SKIN, "head_neck": SKIN, "mouth_socket": MOUTH}
MATERIALS |= {"sclera_L": EYEBALL, "sclera_R": EYEBALL}
# The publishers' files hold these too: the first vertex of the gums, of the teeth, and after them.
GUMS_FROM, TEETH_FROM, TEETH_TO = 14062, 17039, 21451
JAW_MOVES = ("jawOpen", "jawLeft", "jawRight", "jawForward")
OUTLINE = np.flatnonzero(ON_OUTLINE)
FACE_VERTICES = 6706  # its publishers' narrow face area
IRIS_ARM_MM = 11.0  # from the eye's pivot to its iris


def _obj_rows(name, kind):
    lines = (sets.UNPACKED / f"ict-facekit/FaceXModel/{name}.obj").read_text().splitlines()
    return [line.split()[1:] for line in lines if line.startswith(f"{kind} ")]


def _teeth(names):
    """Vertices, triangles, materials and expression offsets of the gums, tongue and teeth."""
    own = slice(GUMS_FROM, TEETH_TO)
    vertices = np.float32(_obj_rows("generic_neutral_mesh", "v"))[own]
    polygons = [
        [int(corner.split("/")[0]) - 1 - GUMS_FROM for corner in row]
        for row in _obj_rows("generic_neutral_mesh", "f")
    ]
    fans = np.array([(p[0], p[k], p[k + 1]) for p in polygons for k in range(1, len(p) - 1)])
    offsets = np.zeros((len(names), *vertices.shape), np.float32)
    for name in JAW_MOVES:
        offsets[names.index(name)] = np.float32(_obj_rows(name, "v"))[own] - vertices
    materials = np.where(np.arange(GUMS_FROM, TEETH_TO) < TEETH_FROM, GUMS, TEETH)
    return vertices, fans[((fans >= 0) & (fans < len(vertices))).all(1)], materials, offsets


@dataclasses.dataclass(frozen=True)
class Person:
    """What a photo gives: how its landmarks differ from the mean head's, and where each vertex lies in it."""

    offsets: np.ndarray  # (68, 3)
    pixels: np.ndarray  # (V, 2)
    fit: jfc.Fit


class Head:
    """In millimetres, in the frame of `build_shape_model`."""

    def __init__(self, pitch=MESH_PITCH):
        mesh, level = sets.mesh(), levelling(pitch)
        self.names = mesh["expression_names"].tolist()
        parts = [MATERIALS.get(name, -1) for name in mesh["part_names"]]
        vertices, triangles, materials, offsets = _teeth(self.names)
        self.materials = np.append(np.take(parts, mesh["vertex_part"]), materials)
        self.anchors, own = mesh["landmarks68"], len(mesh["neutral"])
        self.neutral = np.vstack([mesh["neutral"], vertices]) @ level
        self.neutral -= self.neutral[self.anchors].mean(0)
        self.expressions = np.hstack([mesh["expression"], offsets]) @ level
        self.depths = np.pad(mesh["identity"][:20] @ level[:, 2], [(0, 0), (0, len(vertices))])
        self.depths -= self.depths[:, self.anchors].mean(1, keepdims=True)

        triangles = np.vstack([mesh["triangles"], triangles + own])
        # The back of the mouth is too dark to be seen.
        deep = np.isin(self.materials, (GUMS, TEETH)) & (self.neutral[:, 2] < -28)
        self.triangles = triangles[((self.materials >= 0) & ~deep)[triangles].all(1)]
        corners = self.triangles.ravel(), np.arange(self.triangles.size) // 3
        self._around = scipy.sparse.csr_array(
            (np.ones(self.triangles.size, np.float32), corners),
            (len(self.neutral), len(self.triangles)),
        )
        # The iris is painted, so an eyeball is a sphere that never turns.
        self.eyeballs = [
            np.flatnonzero((self.materials == EYEBALL) & (side * self.neutral[:, 0] > 0))
            for side in (-1, 1)
        ]
        for ball in self.eyeballs:
            self.expressions[:, ball] = 0

        # With the jaw open, the two lips are far enough apart to follow their own landmarks.
        gaping = self.expressed(self.coefficients(jawOpen=0.5))
        apart = cdist(gaping, gaping[self.anchors])
        likeness = sum(w * (1 + apart / r) * np.exp(-apart / r) for w, r in ((1, 60), (0.03, 6)))
        among = likeness[self.anchors] + 1e-4 * np.eye(68)
        self._following = np.linalg.solve(among, likeness.T).T.astype(np.float32)
        skin = np.where(self.materials[:, None] == SKIN, self.neutral, np.inf)
        self._cheeks = [cheek_before(skin, vertex) for vertex in self.anchors[OUTLINE]]
        self.model = build_shape_model(mesh, IBUG68, identity_modes=20, pitch=pitch)

    def surface(self):
        """The face alone, with a fan of triangles in each eye and in the mouth."""
        mesh = sets.mesh()
        own = (mesh["triangles"] < FACE_VERTICES).all(1)
        triangles, count = mesh["triangles"][own], mesh["triangles"][own].max() + 1
        uv = np.zeros((count, 2))
        uv[triangles] = mesh["uv"][mesh["triangle_uv"][own]]
        edges = {tuple(pair) for pair in triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()}
        rim = np.array(sorted(edge for edge in edges if edge[::-1] not in edges))
        graph = scipy.sparse.coo_array((np.ones(len(rim)), rim.T), (count, count))
        loop_of = connected_components(graph, directed=False)[1][rim[:, 0]]
        loops = [rim[loop_of == number] for number in np.unique(loop_of)]
        holes = sorted(loops, key=lambda loop: np.ptp(self.neutral[loop[:, 0], 1]))[:-1]
        fans = [np.insert(hole[:, ::-1], 2, count + n, 1) for n, hole in enumerate(holes)]

        def filled(values):
            return np.float32([*values[:count], *(values[hole[:, 0]].mean(0) for hole in holes)])

        expressions = self.expressions[[self.names.index(name) for name in NAMES]]
        return Surface(
            filled(self.neutral),
            filled(expressions.swapaxes(0, 1)).swapaxes(0, 1),
            filled(self._following),
            filled(uv),
            tuple(self.anchors.tolist()),
            packed(np.vstack([triangles, *fans])),
        )

    def coefficients(self, **named):
        values = np.zeros(len(self.names), np.float32)
        values[[self.names.index(name) for name in named]] = list(named.values())
        return values

    def expressed(self, expression):
        used = np.flatnonzero(expression)
        return self.neutral + np.tensordot(expression[used], self.expressions[used], 1)

    def normals(self, vertices):
        a, b, c = (vertices.take(corner, 0) for corner in self.triangles.T)
        return self._around @ np.cross(b - a, c - a)

    @functools.cached_property
    def _fitted(self):
        def fitted(landmarks):
            fit = jfc.fit_pose_shape(self.model, landmarks)
            missed = (landmarks - jfc.project(fit)) * np.array(Y_UP) / fit.scale
            slid = deform(self.model, 0 * fit.coefficients, fit.rotation)
            return fit, fit.landmarks_3d + missed @ fit.rotation[:2] - slid

        return jax.jit(fitted)

    def person(self, landmarks):
        """The face must be at rest, since all that the landmarks show is taken for its identity."""
        fit, offsets = jax.device_get(self._fitted(landmarks))
        # The lids take their colour from a little outside the eye, lest they take the iris's.
        wide = self.expressed(self.coefficients(eyeWide_L=0.5, eyeWide_R=0.5))
        turned = (wide + self._following @ offsets) @ fit.rotation[:2].T
        return Person(offsets, turned * Y_UP * fit.scale + fit.offset, fit)

    def shaped(self, person, expression, depth):
        """The vertices. `depth` weighs identity modes along z alone, of which a photo says little."""
        offsets = person.offsets.copy()
        for name, (upper, lower) in EYELIDS.items():
            # Shut lids meet, however wide this person's eyes are.
            shut = expression[self.names.index(name)]
            offsets[upper] += shut * (offsets[lower] - offsets[upper])
        deeper = depth @ self.depths
        offsets[:, 2] += deeper[self.anchors]
        return self.expressed(expression) + self._following @ offsets

    def pivots(self, vertices):
        """The points that the right and the left eye turn about."""
        balls = [vertices[ball] for ball in self.eyeballs]
        corners = vertices[self.anchors[[[36, 39], [45, 42]]]].mean(1) + [0, 1.5, 0]
        return np.column_stack([corners[:, :2], [ball[:, 2].max() - IRIS_ARM_MM for ball in balls]])

    def landmark_vertices(self, vertices, rotation):
        """Each landmark's vertex. The far side's outline lies on the cheek's edge, as it is labelled."""
        across, chosen = np.cross([0, 1, 0], rotation[2]), self.anchors.copy()
        for point, cheek in zip(OUTLINE, self._cheeks, strict=True):
            side = 1 if point > 8 else -1
            if side * rotation[2, 0] < 0:
                chosen[point] = cheek[np.argmax(side * vertices[cheek] @ across)]
        return chosen
