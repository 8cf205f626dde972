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
from jfacecascade.evaluation.matching import Answers, matched
from jfacecascade.evaluation.point_order import check_same_points
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.faces import Faces
from jfacecascade.geometry.boxes import boxes_around
from jfacecascade.geometry.layouts import EYES
from jfacecascade.inference.checks import checked_model
from jfacecascade.io.atomic import check_not_overwritten
from jfacecascade.io.images import write_figure
from jfacecascade.io.labels.boston import angle_files
from jfacecascade.io.labels.reader import read_labels
from jfacecascade.io.labels.table import VISIBLE, Labels, layout_with
from jfacecascade.io.results.reader import read_results

Normaliser = Literal["auto", "eyes", "pupils", "box", "tight-box"]
YAW_TOLERANCE = 7.5


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Answers beside their labels, row for row. `figures` sums them up."""

    faces: Faces | Answers
    labels: Labels
    normaliser: Normaliser = "eyes"
    # The NME up to which `auc` is taken, and over which a face fails.
    limit: float = metrics.FAILURE

    @property
    def problems(self) -> Sequence[InputError]:
        """What was wrong with the inputs that were left out."""
        return self.labels.problems

    @property
    def errors(self) -> Float[np.ndarray, "N"]:
        """Each face's NME in percent; NaN if it lacks the labels for one, and infinite if it was missed."""
        points, errors = self.labels.points, np.full(len(self.labels), np.nan)
        if self.labels.layout is not None:
            size = _sizes(self.labels, self.normaliser)
            known = np.isfinite(points).any((1, 2)) & (size > 0)
            errors[known] = metrics.nme(
                np.asarray(self.faces.landmarks)[known], points[known], size[known]
            )
            errors[known & np.isnan(errors)] = np.inf  # an answer that is no number is a failure
        return errors

    def visibility_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Predicted visibility, and whether each point is labelled hidden, for faces that have points."""
        if self.faces.visibility is None:
            return np.zeros(0), np.zeros(0, bool)
        annotated = self.labels.flags.any(1) & self.labels.visibility_labelled & self.faces.valid
        return np.asarray(self.faces.visibility)[annotated], self.labels.flags[annotated] != VISIBLE

    @property
    def figures(self) -> dict[str, float]:
        """Those of the figures that the labels allow. NME is in percent, and angles in degrees."""
        figures: dict[str, float] = {"faces": len(self.labels)}
        errors, answered = self.errors, np.asarray(self.faces.valid)
        if not answered.all():
            figures["missed"] = int(np.sum(~answered))
        if (measured := ~np.isnan(errors))[answered].any():
            if not measured.all():
                figures["faces_with_nme"] = int(measured.sum())
            figures |= {
                "nme": float(errors[measured & answered].mean()),
                "failure_rate": metrics.failure_rate(errors[measured], self.limit),
                "auc": metrics.auc(errors[measured], self.limit),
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

    def beside(self, predictions: str | Path) -> "Evaluation":
        """Another tool's results on the same faces, by the same protocol."""
        path, labels = Path(predictions), self.labels
        results = read_results(path)
        if labels.layout and (count := len(results[0].landmarks)) != len(labels.layout):
            theirs = layout_with(count)
            if not theirs or not set(labels.layout.names) <= set(theirs.names):
                raise InputError(
                    f"{path}: has {count} points, but {len(labels.layout)} of {labels.source} are compared"
                )
            kept = [theirs.names.index(name) for name in labels.layout.names]
            results = [
                own._replace(landmarks=own.landmarks[kept], visibility=own.visibility[kept])
                for own in results
            ]
        return dataclasses.replace(self, faces=matched(results, labels, path))

    def plot(self, path: str | Path, **others: "Evaluation") -> None:
        """Draw the cumulative error curve and the precision-recall curve of hidden points.

        `others` are drawn too, under their names.
        """
        from matplotlib.figure import Figure  # slow to import

        check_not_overwritten([*self.labels.files, *self.labels.paths], [Path(path)])
        figure = Figure((9, 3.8), layout="constrained")
        left, right = figure.subplots(1, 2)
        for name, own in [("jfacecascade", self), *others.items()]:
            errors = np.sort(own.errors[~np.isnan(own.errors)])
            shares = np.arange(1, len(errors) + 1) / len(errors)
            (line,) = left.step(errors, shares, where="post", label=name)
            if "occlusion_recall" in own.figures:
                precision, recall, _ = metrics.precision_recall(*own.visibility_pairs())
                right.plot(recall, precision, color=line.get_color())
        if others:
            for text in left.legend().get_texts():
                text.set_parse_math(False)
        left.set(xlim=(0, self.limit), ylim=(0, 1), xlabel="NME (%)", ylabel="share of faces")
        right.set(xlim=(0, 1), ylim=(0, 1), xlabel="recall of hidden points", ylabel="precision")
        write_figure(Path(path), figure)


def _sizes(labels: Labels, normaliser: Normaliser) -> Float[np.ndarray, "N"]:
    """What each face's error is a share of; NaN if it lacks the points for that."""
    points, layout = labels.points, labels.layout
    assert layout is not None
    if normaliser == "box":
        return np.sqrt(labels.boxes[:, 2:].prod(1))
    if normaliser == "tight-box":
        return np.sqrt(boxes_around(points)[:, 2:].prod(1))
    ends = [[point] for point in layout.normalising_pair]
    if normaliser == "pupils" and not any("pupil" in layout.names[end] for (end,) in ends):
        ends = [np.flatnonzero(eye > 0.7).tolist() for eye in layout.members(*EYES)]
    if not ends or not all(ends):
        return np.full(len(points), np.nan)
    return np.linalg.norm(np.subtract(*(points[:, end].mean(1) for end in ends)), axis=-1)


def evaluate(
    model: Estimator,
    labels: str | Path | Labels,
    *,
    normaliser: Normaliser = "auto",
    limit: float = metrics.FAILURE,
    batch_size: int | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> Evaluation:
    """Run a model on each labelled face, or through each video with known angles, and compare.

    Args:
        normaliser: NME is in % of the distance between the layout's normalising pair ("eyes") or
            the eyes' centres ("pupils"), or of √(width × height) of the given "box" or of the
            "tight-box" around the labelled points. "auto" takes the eyes if every face has both,
            and else the box.
        limit: the NME up to which the AUC is taken, and over which a face fails.
    """
    model = checked_model(model)
    if normaliser not in get_args(Normaliser):
        raise InputError(f"the normaliser must be one of {', '.join(get_args(Normaliser))}")
    if not 0 < limit < np.inf:
        raise InputError("the limit must be an NME in percent, over 0")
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
    placed = labels[labels.flags.any(1)]
    if normaliser == "auto":
        normaliser = "eyes" if len(placed) and np.isfinite(_sizes(placed, "eyes")).all() else "box"
    elif normaliser == "eyes" and not model.layout.normalising_pair:
        normaliser = "box"
    elif len(placed) and np.isnan(_sizes(placed, normaliser)).all():
        raise InputError(f'{labels.source}: no face has the points that "{normaliser}" needs')
    return Evaluation(faces, labels, normaliser, limit)
