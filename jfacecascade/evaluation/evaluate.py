"""`evaluate`: a model against a label file."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import jax
import numpy as np
from jaxtyping import Float

from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.evaluation import metrics
from jfacecascade.evaluation.head_pose import track_labelled
from jfacecascade.evaluation.point_order import check_same_points
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.faces import Faces
from jfacecascade.inference.checks import checked_model
from jfacecascade.io.atomic import check_not_overwritten
from jfacecascade.io.images import write_figure
from jfacecascade.io.labels.boston import angle_files
from jfacecascade.io.labels.reader import read_labels
from jfacecascade.io.labels.table import VISIBLE, Labels

Normaliser = Literal["auto", "eyes", "box"]
YAW_TOLERANCE = 7.5


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Answers beside their labels, row for row. `figures` sums them up."""

    faces: Faces
    labels: Labels
    normaliser: Literal["eyes", "box"] = "eyes"

    @property
    def problems(self) -> Sequence[InputError]:
        """What was wrong with the inputs that were left out."""
        return self.labels.problems

    @property
    def errors(self) -> Float[np.ndarray, "N"]:
        """Each face's NME in percent; NaN for a face without the labels for one."""
        points, layout = self.labels.points, self.labels.layout
        errors = np.full(len(points), np.nan)
        if layout is not None:
            size = np.sqrt(self.labels.boxes[:, 2:].prod(1))
            if self.normaliser == "eyes":
                size = np.linalg.norm(
                    np.subtract(*(points[:, point] for point in layout.normalising_pair)), axis=-1
                )
            known = np.isfinite(points).any((1, 2)) & (size > 0)
            errors[known] = metrics.nme(
                np.asarray(self.faces.landmarks)[known], points[known], size[known]
            )
            errors[known & np.isnan(errors)] = np.inf  # an answer that is no number is a failure
        return errors

    def visibility_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Predicted visibility, and whether each point is labelled hidden, for faces that have points."""
        annotated = self.labels.flags.any(1) & self.labels.visibility_labelled
        return np.asarray(self.faces.visibility)[annotated], self.labels.flags[annotated] != VISIBLE

    @property
    def figures(self) -> dict[str, float]:
        """Those of the figures that the labels allow. NME is in percent, and angles in degrees."""
        figures: dict[str, float] = {"faces": len(self.labels)}
        errors = self.errors
        if len(errors := errors[~np.isnan(errors)]):
            if len(errors) < len(self.labels):
                figures["faces_with_nme"] = len(errors)
            figures |= {
                "nme": float(errors.mean()),
                "failure_rate": metrics.failure_rate(errors),
                "auc": metrics.auc(errors),
            }
        visibility, hidden = self.visibility_pairs()
        if hidden.size:
            figures["calibration_error"] = metrics.calibration_error(visibility, ~hidden)
            if hidden.any():
                figures["occlusion_recall"] = metrics.occlusion_recall(visibility, hidden)
        angles = metrics.angle_errors(np.asarray(self.faces.pose), self.labels.poses)
        for name, column in zip(("pitch", "yaw", "roll"), angles.T, strict=True):
            if len(column := column[~np.isnan(column)]):
                figures[f"{name}_error"] = float(column.mean())
                if name == "yaw":
                    figures["yaw_within_7.5"] = float(np.mean(column < YAW_TOLERANCE))
        if len(complete := angles[~np.isnan(angles).any(1)]):
            figures["pose_error"] = float(complete.mean())
        return figures

    def plot(self, path: str | Path) -> None:
        """Draw the cumulative error curve and the precision-recall curve of hidden points."""
        from matplotlib.figure import Figure  # slow to import

        check_not_overwritten([*self.labels.files, *self.labels.paths], [Path(path)])
        figure = Figure((9, 3.8), layout="constrained")
        left, right = figure.subplots(1, 2)
        errors = np.sort(self.errors[~np.isnan(self.errors)])
        left.step(errors, np.arange(1, len(errors) + 1) / len(errors), where="post")
        left.set(xlim=(0, metrics.FAILURE), ylim=(0, 1), xlabel="NME (%)", ylabel="share of faces")
        if "occlusion_recall" in self.figures:
            precision, recall, _ = metrics.precision_recall(*self.visibility_pairs())
            right.plot(recall, precision)
        right.set(xlim=(0, 1), ylim=(0, 1), xlabel="recall of hidden points", ylabel="precision")
        write_figure(Path(path), figure)


def evaluate(
    model: Estimator,
    labels: str | Path | Labels,
    *,
    normaliser: Normaliser = "auto",
    batch_size: int | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> Evaluation:
    """Run a model on each labelled face, or through each video with known angles, and compare.

    Args:
        normaliser: NME is in % of the distance between the layout's normalising pair ("eyes") or
            of √(box width × height). "auto" takes the eyes if every face has both.
    """
    model = checked_model(model)
    if normaliser not in get_args(Normaliser):
        raise InputError('the normaliser must be "auto", "eyes" or "box"')
    if not isinstance(labels, Labels):
        if videos := angle_files(Path(labels)):
            labels, faces = track_labelled(model, Path(labels), videos)
            return Evaluation(faces, labels)
        labels = read_labels(labels)
    if labels.flags.shape[1] == len(model.layout):
        labels = labels.replace(layout=model.layout)
    elif labels.layout and set(model.layout.names) <= set(labels.layout.names):
        labels = labels.with_points(model.layout)
    elif np.isfinite(labels.poses).any():  # the poses can still be compared
        labels = labels.replace(points=labels.points[:, :0], flags=labels.flags[:, :0], layout=None)
    elif labels.points.size:
        raise InputError(
            f"{labels.source}: its {labels.points.shape[1]} points are not the checkpoint's {len(model.layout)}"
        )
    if not labels.flags.any() and np.isnan(labels.poses).all():
        raise InputError(f"{labels.source}: has neither keypoints nor poses to compare with")
    if labels.layout:
        check_same_points(model, labels)

    labels, faces = predict_for_labels(model, labels, batch_size, devices)
    pairs = labels.points[labels.flags.any(1)][
        :, list(model.layout.normalising_pair) if labels.layout else []
    ]
    if normaliser == "auto" or not pairs.size:
        normaliser = "eyes" if pairs.size and np.isfinite(pairs).all() else "box"
    return Evaluation(faces, labels, normaliser)
