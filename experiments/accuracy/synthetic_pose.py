"""The paper's Figure 4: rotation error with and without visibility weights, on made-up heads.

The heads have all the mesh's 100 identity modes, and expressions; the fitted models have far fewer.
"""

import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.geometry.layouts import IBUG68
from jfacecascade.geometry.rotations import geodesic_degrees
from jfacecascade.training.head_mesh import build_shape_model

from support import report, samplers, sets
from support.synthetic_heads import synthetic_faces

faces = synthetic_faces(
    build_shape_model(sets.mesh(), IBUG68, identity_modes=100), np.random.default_rng(0), 3000
)
fit = jax.jit(jax.vmap(jfc.fit_pose_shape, (None, 0, 0)))
yaw, rows = np.abs(faces.pose[:, 1]), []
for basis, energy in (("paper's PCA", samplers.PAPER_ENERGY), ("identity and expressions", None)):
    model = build_shape_model(sets.mesh(), IBUG68, energy)
    for name, weights in (
        ("visibility", faces.visibility),
        ("none", np.ones_like(faces.visibility)),
    ):
        errors = np.asarray(
            geodesic_degrees(fit(model, faces.landmarks, weights).rotation, faces.rotation)
        )
        spans = (0, 90), (0, 30), (30, 60), (60, 90)
        rows.append(
            [basis, name]
            + [float(np.median(errors[(yaw >= low) & (yaw < high)])) for low, high in spans]
        )
report.table(["basis", "weights", "all yaws", "0-30°", "30-60°", "60-90°"], rows)
