"""Shape models for a landmark layout, made from the ICT-FaceKit head mesh."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jfacecascade.geometry.layouts import Layout
from jfacecascade.geometry.rotations import rotation_from_pose
from jfacecascade.head.expressions import FITTED
from jfacecascade.head.mesh import ON_OUTLINE
from jfacecascade.head.shape_model import ShapeModel

EXPRESSION_SPREAD = 0.3
IDENTITY_MODES = 12
MESH_PITCH = 2.5  # degrees from the mesh's frontal pose to that of the labelled data sets
YAW_KNOTS = 13
POINT_NOISE_MM, OUTLINE_NOISE_MM, EYELID_NOISE_MM = 1.5, 5.0, 0.8
EYELIDS = {"eyeBlink_R": ([37, 38], [41, 40]), "eyeBlink_L": ([43, 44], [47, 46])}  # upper, lower


def levelling(pitch: float = MESH_PITCH) -> Float[np.ndarray, "3 3"]:
    """Takes the mesh's rows, in centimetres, to the head's own axes and to millimetres."""
    return np.asarray(rotation_from_pose(jnp.array([-pitch, 0, 0]))).T * 10


def build_shape_model(
    mesh: Mapping[str, np.ndarray],
    layout: Layout,
    energy: float | None = None,
    identity_modes: int = IDENTITY_MODES,
    pitch: float = MESH_PITCH,
) -> ShapeModel:
    """Identity modes plus named expressions; or, given `energy`, the paper's single PCA basis.

    The paper's basis keeps that share of the variance of identity and expression together.
    """
    level = levelling(pitch)
    vertices, chosen, places = mesh["neutral"] @ level, mesh["landmarks68"], layout.place_matrix()
    identity, expression = (mesh[name][:, chosen] @ level for name in ("identity", "expression"))
    names = list(mesh["expression_names"])
    if energy is None:
        blinks = {name: expression[names.index(name)].copy() for name in EYELIDS}
        identity, expression = (_without_blinks(part, blinks) for part in (identity, expression))
        expression[[names.index(name) for name in blinks]] = list(blinks.values())
    identity, expression = places @ identity.astype(float), places @ expression.astype(float)
    mean = places @ vertices[chosen] + np.array(layout.shifts) - vertices[chosen].mean(0)
    identity = _without_similarity(identity, mean)
    if energy is None:
        named = expression[[names.index(name) for name in FITTED]]
        basis, spread = (part[:identity_modes] for part in _principal_modes(identity))
        basis = np.concatenate([basis, named])
        spread = np.append(spread, [EXPRESSION_SPREAD] * len(named))
    else:
        basis, spread = _principal_modes(np.concatenate([identity, EXPRESSION_SPREAD * expression]))
        count = np.searchsorted(np.cumsum(spread**2), energy * np.sum(spread**2)) + 1
        basis, spread = basis[:count], spread[:count]

    normals = places @ _smooth_normals(vertices, mesh["triangles"], chosen)
    eyelid = np.isin(np.arange(68), list(EYELIDS.values()))
    noise = places @ np.select(
        [ON_OUTLINE, eyelid], [OUTLINE_NOISE_MM, EYELID_NOISE_MM], POINT_NOISE_MM
    )
    slide = places @ _silhouette_slide(vertices, chosen, ON_OUTLINE)
    arrays = (
        mean,
        basis,
        spread,
        normals / np.linalg.norm(normals, axis=1, keepdims=True),
        slide,
        noise**-2,
    )
    return ShapeModel(*(jnp.asarray(a, jnp.float32) for a in arrays), () if energy else FITTED)  # type: ignore[call-arg, arg-type]


def _without_blinks(
    offsets: Float[np.ndarray, "M 68 3"], blinks: Mapping[str, np.ndarray]
) -> Float[np.ndarray, "M 68 3"]:
    """Leave the gap between the eyelids to the blinks alone, so that they measure it."""
    for name, blink in blinks.items():
        upper, lower = EYELIDS[name]
        gaps = (offsets[:, upper, 1] - offsets[:, lower, 1]).mean(1)
        offsets = offsets - gaps[:, None, None] * blink / (blink[upper, 1] - blink[lower, 1]).mean()
    return offsets


def _without_similarity(
    offsets: Float[np.ndarray, "M D 3"], mean: Float[np.ndarray, "D 3"]
) -> np.ndarray:
    """Take out the shifts, turns and growth, which are the pose's to explain."""
    axes = np.eye(3)[:, None]
    motions = np.concatenate([axes + 0 * mean, np.cross(axes, mean), mean[None]]).reshape(7, -1)
    rigid, flat = np.linalg.qr(motions.T)[0], offsets.reshape(len(offsets), -1)
    return (flat - flat @ rigid @ rigid.T).reshape(offsets.shape)


def _principal_modes(offsets: Float[np.ndarray, "M D 3"]) -> tuple[np.ndarray, np.ndarray]:
    """PCA of shapes that are sums of the offsets with independent unit-variance weights."""
    _, spread, basis = np.linalg.svd(offsets.reshape(len(offsets), -1), full_matrices=False)
    return basis.reshape(len(basis), -1, 3), spread


def _smooth_normals(
    vertices: np.ndarray, triangles: np.ndarray, chosen: np.ndarray
) -> Float[np.ndarray, "68 3"]:
    """Normals averaged over about a centimetre, since those of eyelids and inner lips are oblique."""
    a, b, c = vertices[triangles].transpose(1, 0, 2)
    areas = np.cross(b - a, c - a)
    outer = np.sum(areas * ((a + b + c) / 3 - vertices.mean(0) * [1, 1, 0]), 1) > 0
    distances = np.linalg.norm((a + b + c) / 3 - vertices[chosen, None], axis=-1)
    normals = (np.exp(-((distances / 10) ** 2)) * outer) @ areas
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def cheek_before(vertices: Float[np.ndarray, "V 3"], vertex: int) -> Int[np.ndarray, "C"]:
    """The vertices level with an outline point and in front of it, short of the nose and lips."""
    x, y, z = vertices[vertex]
    level = np.abs(vertices[:, 1] - y) < 2
    beside = np.sign(x) * vertices[:, 0] >= min(32, 0.6 * abs(x))
    return np.flatnonzero(level & (vertices[:, 2] >= z) & beside)


def _silhouette_slide(
    vertices: np.ndarray, chosen: np.ndarray, outline: np.ndarray
) -> Float[np.ndarray, "Y 68 3"]:
    """Where each outline point is labelled at each yaw: on the far side it moves to the cheek's edge."""
    slide = np.zeros((YAW_KNOTS, 68, 3))
    for point in np.flatnonzero(outline):
        start, cheek = vertices[chosen[point]], vertices[cheek_before(vertices, chosen[point])]
        side = np.sign(start[0])
        for knot, angle in enumerate(np.linspace(-np.pi / 2, np.pi / 2, YAW_KNOTS)):
            if side * angle < -1e-6:
                outward = side * np.array([np.cos(angle), 0, -np.sin(angle)])
                slide[knot, point] = (cheek[np.argmax(cheek @ outward)] - start) * [1, 0, 1]
    return slide
