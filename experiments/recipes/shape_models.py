"""Make the 3D models from ICT-FaceKit, as the recipes do, and save them among the runs."""

import jfacecascade as jfc
from jfacecascade.geometry.layouts import COFW29, IBUG68
from jfacecascade.training.head_mesh import build_shape_model

from support import report, samplers, sets

rows = []
for layout in (IBUG68, COFW29):
    for kind, energy in (("pca", samplers.PAPER_ENERGY), ("named", None)):
        model = build_shape_model(sets.mesh(), layout, energy)
        jfc.save(model, sets.RUNS / f"shape-{layout.name}-{kind}")
        rows.append([layout.name, kind, model.identity_count, len(model.expression_names)])
report.table(["layout", "basis", "PCA modes", "named expressions"], rows)
