"""Whether labelled points are a model's own, judged by the shapes that they form."""

import numpy as np
from jaxtyping import Float

from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.io.labels.table import Labels

MOST_FACES = 300
# How far a point may lie from its place, as a share of the face's size. A file may hold a single
# face, or a clip of one, so these leave room for any pose and expression.
MOST_MISS, MOST_TYPICAL_MISS = 0.32, 0.11
MOST_FRONTAL_MISS, ENOUGH_FACES, FRONTAL = 0.2, 10, 0.97


def misses_of(
    head: Float[np.ndarray, "D 3"], points: Float[np.ndarray, "N D 2"]
) -> tuple[Float[np.ndarray, "F D"], Float[np.ndarray, "F"]]:
    """Each point's distance from the best affine view of the head, and how much each view faces us.

    That is 1 from the front, 0 in profile and -1 from behind, which is how a mirrored order looks.
    """
    misses, fronts = [], []
    design = np.column_stack([head, np.ones(len(head))])
    for face in points[:: max(len(points) // MOST_FACES, 1)]:
        known = np.isfinite(face).all(1)
        if known.sum() > 4 and (size := np.ptp(face[known], axis=0).max()) > 0:
            view = np.linalg.lstsq(design[known], face[known])[0]
            misses.append(np.linalg.norm(design @ view - face, axis=1) / size)
            fronts.append(-np.linalg.det(view[:2]) / (np.sum(view[:2] ** 2) / 2 + 1e-12))
    return np.reshape(misses, (-1, len(head))), np.array(fronts)


def check_same_points(model: Estimator, labels: Labels) -> None:
    """Refuse labels with as many points as the model has, but in another order.

    The images play no part, so a model that fails on them is still measured.
    """
    misses, fronts = misses_of(np.asarray(model.shape_model.mean), labels.points)
    if not len(misses):
        return
    typical = np.ma.median(np.ma.masked_invalid(misses), 0)
    frontal = len(fronts) >= ENOUGH_FACES and np.median(fronts) > FRONTAL
    most = MOST_FRONTAL_MISS if frontal else MOST_MISS
    if typical.max() > most or np.ma.median(typical) > MOST_TYPICAL_MISS:
        cause = f"point {typical.argmax()} lies elsewhere on the face"
    elif np.median(fronts) < -0.8:
        cause = "left and right are swapped"
    else:
        return
    raise InputError(
        f"{labels.source}: the layouts differ: its {len(typical)} points are not in the order of the "
        f"checkpoint's {model.layout.name} ({cause}); reorder them, or train a model on them"
    )
