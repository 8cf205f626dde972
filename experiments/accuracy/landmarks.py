"""A checkpoint and `cofw` on every test set, and the former's sensitivity to the box and to mirroring."""

import numpy as np

import jfacecascade as jfc

from support import peers, report, sets

chosen, cofw = jfc.load(report.checkpoint()), jfc.load("cofw")
tests = [
    (chosen, name)
    for name in ("300w-full", "300w-common", "300w-challenging", "cofw-68", "merl-rav-test")
]
rows = []
for model, name in [*tests, (cofw, "cofw-test"), (cofw, "cofw-detected")]:
    figures = jfc.evaluate(
        model, sets.full_300w() if name == "300w-full" else sets.labels(name)
    ).figures
    recall = report.percent(figures["occlusion_recall"]) if "occlusion_recall" in figures else ""
    rows.append(
        [
            name,
            figures["nme"],
            report.percent(figures["failure_rate"]),
            f"{figures['auc']:.3f}",
            recall,
        ]
    )
report.table(["faces", "NME", "failures", "AUC", "occlusion recall"], rows)
print("AFLW2000:", jfc.evaluate(chosen, sets.labels("aflw2000")).figures)


def moved(labels, x=0.0, y=0.0, scale=1.0):
    size = labels.boxes[:, 2:]
    corner = labels.boxes[:, :2] + size * (np.array([x, y]) + (1 - scale) / 2)
    return labels.replace(boxes=np.hstack([corner, size * scale]).astype(np.float32))


def styles(labels):
    tight = sets.with_tight_boxes(labels)
    inner = sets.with_tight_boxes(labels.replace(points=labels.points[:, [8, *range(17, 68)]]))
    yield from (
        (f"10% {name}", moved(labels, x, y))
        for name, x, y in (("left", -0.1, 0), ("right", 0.1, 0), ("up", 0, -0.1), ("down", 0, 0.1))
    )
    yield from ((f"× {scale}", moved(labels, scale=scale)) for scale in (0.85, 1.15))
    yield from (
        ("tight", tight),
        ("COFW's style (brows to chin)", labels.replace(boxes=inner.boxes)),
    )
    yield "dlib's detector, where it finds the face", labels.replace(boxes=peers.dlib_boxes(labels))


columns = []
for labels in (sets.full_300w(), sets.labels("cofw-68")):
    given = jfc.evaluate(chosen, labels).figures["nme"]
    columns.append(
        {
            name: f"{100 * (jfc.evaluate(chosen, other).figures['nme'] / given - 1):+.1f}%"
            for name, other in styles(labels)
        }
    )
report.table(
    ["box", "300-W full", "COFW-68"],
    [[name, columns[0][name], columns[1][name]] for name in columns[0]],
)

labels = sets.full_300w()
images = [jfc.read_image(path) for path in labels.paths]
last, boxes = np.array([image.shape[1] - 1 for image in images]), labels.boxes.copy()
boxes[:, 0] = last - boxes[:, 0] - boxes[:, 2]
plain = jfc.predict(chosen, images, labels.boxes)
mirrored = jfc.predict(chosen, [image[:, ::-1] for image in images], boxes)
back = mirrored.landmarks[:, list(chosen.layout.mirror)].copy()
back[..., 0] = last[:, None] - back[..., 0]
apart = jfc.nme(back, plain.landmarks, np.sqrt(boxes[:, 2:].prod(1))).mean()
print(
    f"mirrored: {apart:.2f}% of the box side, {jfc.angle_errors(mirrored.pose * [1, -1, -1], plain.pose).mean():.2f}°"
)
