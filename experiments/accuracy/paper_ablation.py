"""The paper's Table 6, with `cofw-paper`'s settings and the paper's four stages. Trains two models."""

import jfacecascade as jfc
from jfacecascade.training.linear import SIFT_CELLS

from recipes import cofw_paper
from support import report, sets

shipped, test = jfc.load("cofw-paper"), sets.labels("cofw-test")


def without_fit(name, use_visibility):
    if not (folder := sets.RUNS / f"cofw-paper-{name}").exists():
        model = cofw_paper.build(cells=SIFT_CELLS, use_visibility=use_visibility, use_fit=False)
        jfc.save(model, folder, half_precision=True)
    return jfc.load(folder)


# Stages are solved in turn, so the shipped model's first four are a four-stage model.
models = (
    ("plain", without_fit("plain", False), 7.70),
    ("with occlusion", without_fit("occlusion", True), 6.61),
    ("with all", shipped.replace(stages=shipped.stages[: len(SIFT_CELLS)]), 6.40),
)
rows = [[name, jfc.evaluate(model, test).figures["nme"], paper] for name, model, paper in models]
report.table(["cascade", "NME", "paper"], rows)
