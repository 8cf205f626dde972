"""How far a checkpoint's visibility, expected error, score and expressions can be trusted."""

import cv2
import numpy as np
from scipy import stats

import jfacecascade as jfc
from jfacecascade.evaluation import metrics
from jfacecascade.evaluation.evaluate import Evaluation
from jfacecascade.io.labels.table import NO_POSITION, OCCLUDED, VISIBLE

from support import report, scenes, sets

model = jfc.load(report.checkpoint())
tests = {
    "300-W full": sets.full_300w(),
    "COFW-68": sets.labels("cofw-68"),
    "MERL-RAV": sets.labels("merl-rav-test"),
}
results = {name: jfc.evaluate(model, labels) for name, labels in tests.items()}

axes, rows = report.panels(2), []
for name, result in results.items():
    actual = np.linalg.norm(result.faces.landmarks - result.labels.points, axis=-1)
    known, side = np.isfinite(actual), np.sqrt(result.labels.boxes[:, 2:].prod(1, keepdims=True))
    # In box sides: in pixels, knowing the face's size would already earn a high correlation.
    said, seen = (result.faces.error / side)[known], (actual / side)[known]
    in_pixels = stats.spearmanr(result.faces.error[known], actual[known])[0]
    calibration = (
        f"{result.figures['calibration_error']:.3f}"
        if result.labels.visibility_labelled.any()
        else ""
    )
    rows.append(
        [
            name,
            calibration,
            float(in_pixels),
            float(stats.spearmanr(said, seen)[0]),
            float(said.mean() / seen.mean()),
        ]
    )
    tenths = np.array_split(np.argsort(said), 10)
    axes[1].plot(
        *([100 * values[part].mean() for part in tenths] for values in (said, seen)),
        "o-",
        label=name,
    )
    if calibration:
        visibility, hidden = result.visibility_pairs()
        axes[0].plot(*metrics.reliability(visibility, ~hidden)[:2], "o-", label=name)
report.table(
    [
        "faces",
        "calibration error",
        "Spearman, pixels",
        "Spearman, box sides",
        "expected / true error",
    ],
    rows,
)
axes[0].set(xlabel="visibility", ylabel="share labelled visible")
axes[1].set(xlabel="expected error (% of the box side)", ylabel="true error")
for axis in axes:
    axis.axline((0, 0), slope=1, color="grey", linestyle="--")
    axis.legend()
if report.checkpoint() == "default":
    report.save(axes, "calibration")

rows = []
for name, cause, flag in (
    ("COFW-68", "any", OCCLUDED),
    ("MERL-RAV", "an object", OCCLUDED),
    ("MERL-RAV", "the head", NO_POSITION),
):
    faces, flags = results[name].faces, results[name].labels.flags
    own = (flags == flag) | (flags == VISIBLE)
    called = faces.visibility < 0.5
    shares = [
        jfc.occlusion_recall(faces.visibility[own], flags[own] == flag),
        called[flags == flag].mean(),
        (flags == flag)[called & own].mean(),
    ]
    rows.append(
        [
            name,
            cause,
            *map(report.percent, [*shares, faces.self_occluded[called & (flags == flag)].mean()]),
        ]
    )
report.table(
    [
        "faces",
        "hidden by",
        "recall at 80% precision",
        "recall at 0.5",
        "precision at 0.5",
        "called self-occluded",
    ],
    rows,
)

rng, images, boxes = np.random.default_rng(0), [], []
for path, found in scenes.wider("test").items():
    for window in scenes.face_free(jfc.read_image(path), found):
        sides = rng.uniform(40, 250, (3, 1))
        images.append(window)
        boxes.append(np.hstack([rng.uniform(0, 320 - sides, (3, 2)), sides, sides]))
faces = np.concatenate([r.faces.score for r in results.values()])
others = jfc.predict(model, images, boxes).score


def auroc(higher, lower):
    return stats.mannwhitneyu(higher, lower).statistic / len(higher) / len(lower)


print(
    f"score: AUROC {auroc(faces, others):.4f}, {len(faces)} faces against {len(others)} boxes in face-free windows"
)


def under_strain(result):
    """The same faces, in boxes that are off by a fifth of their side, and blurred by up to a twentieth."""
    labels = result.labels
    sides = np.sqrt(labels.boxes[:, 2:].prod(1, keepdims=True))
    sizes = labels.boxes[:, 2:] * np.exp(rng.normal(0, 0.2, sides.shape))
    centres = (
        labels.boxes[:, :2] + labels.boxes[:, 2:] / 2 + sides * rng.normal(0, 0.2, sizes.shape)
    )
    blurred = [
        cv2.GaussianBlur(jfc.read_image(path), (0, 0), side * rng.uniform(0.001, 0.05))
        for path, side in zip(labels.paths, sides[:, 0].tolist(), strict=True)
    ]
    found = jfc.predict(model, blurred, np.hstack([centres - sizes / 2, sizes]))
    return Evaluation(found, labels, result.normaliser)


for name in ("COFW-68", "MERL-RAV"):
    strained = under_strain(results[name])
    score, failed = strained.faces.score, strained.errors > metrics.FAILURE
    print(
        f"score on strained {name}: AUROC {auroc(score[~failed], score[failed]):.3f} against {failed.sum()} failed fits"
    )

rows = []
for name in ("300-W full", "COFW-68"):
    points = results[name].labels.points
    weight = dict(
        zip(results[name].faces.expression_names, results[name].faces.expression.T, strict=True)
    )

    def gap(upper, lower, points=points):
        return np.linalg.norm(points[:, upper] - points[:, lower], axis=-1).mean(
            1
        ) / np.linalg.norm(points[:, 36] - points[:, 45], axis=-1)

    pairs = (
        (weight["jawOpen"], gap([61, 62, 63], [67, 66, 65])),
        (weight["eyeBlink_L"] + weight["eyeBlink_R"], gap([37, 38, 43, 44], [41, 40, 47, 46])),
    )
    rows.append([name] + [float(stats.pearsonr(*pair)[0]) for pair in pairs])
report.table(["faces", "jawOpen and lip gap", "blink and eyelid gap"], rows)
