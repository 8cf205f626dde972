"""The paper's Tables 3 to 5 and Figure 6, with MERL-RAV's 51 inner points in place of Multi-PIE."""

import dataclasses

import jfacecascade as jfc
from jfacecascade.geometry.layouts import INNER51
from jfacecascade.training.batches import Source
from jfacecascade.training.head_mesh import build_shape_model
from jfacecascade.training.linear import SIFT_AUGMENTATION, SIFT_SOLVING, train_linear

from accuracy import by_yaw
from support import report, samplers, sets

if not (folder := sets.RUNS / "multi-pose").exists():
    faces = sets.labels("merl-rav-train")
    augmentation = dataclasses.replace(
        SIFT_AUGMENTATION,
        box_styles=((-0.09, 0.99),) * 2,
        box_shift=0.045,
        box_scale=0.07,
        exact_box_share=0,
        occluded_share=0,
    )
    model = train_linear(
        Source(faces.with_points(INNER51), outlines=faces.points),
        build_shape_model(sets.mesh(), INNER51, samplers.PAPER_ENERGY),
        augmentation=augmentation,
        solving=dataclasses.replace(SIFT_SOLVING, starts=1, visibility_starts=1, ridge=0.1),
    )
    jfc.save(model, folder)
model = jfc.load(folder)
by_yaw.show(model)

axes = report.panels(2)
for axis, name, key, label in zip(
    axes,
    ("merl-rav-test", "aflw2000"),
    ("nme", "yaw_error"),
    ("MERL-RAV NME (%)", "AFLW2000 yaw error (°)"),
    strict=True,
):
    values = [
        jfc.evaluate(model.replace(stages=model.stages[:count]), sets.labels(name)).figures[key]
        for count in range(1, 5)
    ]
    print(label, "by stage:", [round(value, 2) for value in values])
    axis.plot(range(1, 5), values, "o-")
    axis.set(xlabel="stage", ylabel=label, xticks=range(1, 5))
report.save(axes, "multi-pose-stages")
