"""The paper's Table 2 and Figure 5 on COFW; with --ablation, also Table 6, which trains three models."""

import dataclasses
import sys

import jfacecascade as jfc
from jfacecascade.training.linear import SIFT_SOLVING

from recipes import cofw_paper
from support import report, sets

model, test = jfc.load("cofw-paper"), sets.labels("cofw-test")
rows = []
for name in ("cofw-test", "cofw-detected"):
    figures = jfc.evaluate(model, sets.labels(name)).figures
    rows.append(
        [
            name,
            figures["nme"],
            *(report.percent(figures[key]) for key in ("failure_rate", "occlusion_recall")),
        ]
    )
report.table(["faces", "NME", "failures", "recall"], rows)

stages = [
    jfc.evaluate(model.replace(stages=model.stages[:count]), test).figures for count in range(1, 5)
]
report.table(
    ["stage", "NME", "recall"],
    [[n, f["nme"], report.percent(f["occlusion_recall"])] for n, f in enumerate(stages, 1)],
)
axes = report.panels(2)
for axis, key, label, papers in zip(
    axes,
    ("nme", "occlusion_recall"),
    ("NME (%)", "recall at 80% precision"),
    (6.40, 0.4443),
    strict=True,
):
    axis.plot(range(1, 5), [figures[key] for figures in stages], "o-", label="cofw-paper")
    axis.axhline(papers, color="grey", linestyle="--", label="the paper's final figure")
    axis.set(xlabel="stage", ylabel=label, xticks=range(1, 5))
    axis.legend()
report.save(axes, "cofw-stages")

if "--ablation" in sys.argv:
    solving, rows = dataclasses.replace(SIFT_SOLVING, starts=8, visibility_starts=3), []
    for name, use_visibility, use_fit, papers in (
        ("plain", False, False, 7.70),
        ("with occlusion", True, False, 6.61),
        ("with all", True, True, 6.40),
    ):
        variant = cofw_paper.build(solving=solving, use_visibility=use_visibility, use_fit=use_fit)
        rows.append([name, jfc.evaluate(variant, test).figures["nme"], papers])
    report.table(["cascade", "NME", "paper"], rows)
