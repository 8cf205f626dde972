"""The measures of accuracy, over NumPy arrays. Errors are in percent or degrees, shares from 0 to 1."""

import numpy as np
from jaxtyping import Bool, Float

from jfacecascade.geometry.boxes import iou
from jfacecascade.geometry.rotations import wrapped

FAILURE = 10.0  # NME, in percent


def nme(
    landmarks: Float[np.ndarray, "N D 2"],
    truth: Float[np.ndarray, "N D 2"],
    normaliser: Float[np.ndarray, "N"],
) -> Float[np.ndarray, "N"]:
    """Each face's mean point error in % of its normaliser. NaN points of the truth are left out."""
    distances = np.linalg.norm(landmarks - truth, axis=-1)
    return 100 * np.mean(distances, -1, where=np.isfinite(truth).all(-1)) / normaliser


def failure_rate(errors: Float[np.ndarray, "N"], limit: float = FAILURE) -> float:
    return float(np.mean(~(errors <= limit)))


def auc(errors: Float[np.ndarray, "N"], limit: float = FAILURE) -> float:
    """The area under the cumulative error curve up to `limit`, as a share of the most it can be."""
    return float(np.mean(1 - np.fmin(errors, limit) / limit))


def precision_recall(
    visibility: Float[np.ndarray, "*points"], hidden: Bool[np.ndarray, "*points"]
) -> tuple[Float[np.ndarray, "T"], Float[np.ndarray, "T"], Float[np.ndarray, "T"]]:
    """Precision and recall of hidden points, for each threshold: visibility ≤ threshold is called hidden."""
    order = np.argsort(visibility, axis=None)
    ranked, found = visibility.ravel()[order], np.cumsum(hidden.ravel()[order])
    last_of_ties = np.flatnonzero(np.diff(ranked, append=np.inf))
    return (
        found[last_of_ties] / (last_of_ties + 1),
        found[last_of_ties] / max(found[-1], 1),
        ranked[last_of_ties],
    )


def occlusion_recall(
    visibility: Float[np.ndarray, "*points"],
    hidden: Bool[np.ndarray, "*points"],
    precision: float = 0.8,
) -> float:
    """The most recall of hidden points that any threshold gives at this precision or better."""
    precisions, recalls, _ = precision_recall(visibility, hidden)
    return float(recalls[precisions >= precision].max(initial=0))


def reliability(
    probability: Float[np.ndarray, "*points"], outcome: Bool[np.ndarray, "*points"], bins: int = 10
) -> tuple[Float[np.ndarray, "B"], Float[np.ndarray, "B"], Float[np.ndarray, "B"]]:
    """For each equal-width bin that is not empty: the mean probability, the true rate, and the share of points."""
    bin_of = np.minimum((probability.ravel() * bins).astype(int), bins - 1)
    counts = np.bincount(bin_of)
    said, seen = (
        np.bincount(bin_of, values.ravel())[counts > 0] / counts[counts > 0]
        for values in (probability, outcome)
    )
    return said, seen, counts[counts > 0] / counts.sum()


def calibration_error(
    probability: Float[np.ndarray, "*points"], outcome: Bool[np.ndarray, "*points"]
) -> float:
    """The expected calibration error over ten bins."""
    said, seen, share = reliability(probability, outcome)
    return float(np.abs(said - seen) @ share)


def angle_errors(
    pose: Float[np.ndarray, "N 3"], truth: Float[np.ndarray, "N 3"]
) -> Float[np.ndarray, "N 3"]:
    """Absolute differences in degrees, wrapped to at most 180. NaN where the truth is."""
    return np.abs(wrapped(pose - truth))


def box_iou(
    first: Float[np.ndarray, "A 4"], second: Float[np.ndarray, "B 4"]
) -> Float[np.ndarray, "A B"]:
    return np.asarray(iou(first[:, None], second))
