"""The perspective fit beside weak perspective and `cv2.solvePnP`, on made-up views.

The varied heads have all the mesh's 100 identity modes, and expressions; the fitted model has 12.
"""

import cv2
import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.geometry.layouts import IBUG68
from jfacecascade.geometry.rotations import geodesic_degrees
from jfacecascade.head.perspective import place_head
from jfacecascade.head.shape_model import deform
from jfacecascade.training.head_mesh import build_shape_model

from support import report, sets
from support.synthetic_heads import mean_head, synthetic_views

camera, model = jfc.make_camera(1000, (800, 800)), build_shape_model(sets.mesh(), IBUG68)
varied = build_shape_model(sets.mesh(), IBUG68, identity_modes=100)


def perspective(points, visibility):
    head = jfc.fit_perspective(model, camera, points, visibility)
    return head.rotation, head.translation


def weak(points, visibility):
    """It is given the camera too, to turn its answer from the line of sight and to place it."""
    head = place_head(camera, jfc.fit_pose_shape(model, points, visibility))
    return head.rotation, head.translation


def rigid(views):
    """The mean head's visible points; its jaw points are even slid to the true silhouette."""
    shapes = np.asarray(
        jax.vmap(deform, (None, None, 0))(model, 0 * model.spread, views.seen_rotation), float
    )
    for shape, points, seen in zip(
        shapes, views.landmarks.astype(float), views.visibility > 0, strict=True
    ):
        _, turn, shift = cv2.solvePnP(
            shape[seen], points[seen], camera.matrix, None, flags=cv2.SOLVEPNP_SQPNP
        )
        turn, shift = cv2.solvePnPRefineLM(
            shape[seen], points[seen], camera.matrix, None, turn, shift
        )
        yield cv2.Rodrigues(turn)[0], shift[:, 0]


columns = []
for heads in (mean_head(varied), varied):
    views = synthetic_views(heads, camera, np.random.default_rng(0), 2000)
    found = [jax.jit(jax.vmap(fit))(*views[:2]) for fit in (perspective, weak)]
    found.append(map(np.array, zip(*rigid(views), strict=True)))
    distance = np.linalg.norm(views.translation, axis=1)
    columns.append(
        [
            [
                float(np.median(geodesic_degrees(rotation, views.rotation))),
                float(
                    100
                    * np.median(np.linalg.norm(translation - views.translation, axis=1) / distance)
                ),
            ]
            for rotation, translation in found
        ]
    )
names = "fit_perspective", "weak perspective", "cv2.solvePnP, rigid head"
report.table(
    [
        "median error",
        "mean head: degrees",
        "% of distance",
        "varied heads: degrees",
        "% of distance",
    ],
    [[name, *plain, *other] for name, plain, other in zip(names, *columns, strict=True)],
)
shapes = sets.mesh()["identity"][:, sets.mesh()["landmarks68"]].astype(float)
centred = (mean := sets.mesh()["neutral"][sets.mesh()["landmarks68"]]) - mean.mean(0)
print(
    f"the heads' size has a spread of {100 * np.linalg.norm(np.tensordot(shapes, centred)) / np.sum(centred**2):.1f}%"
)
