"""The index diagram of the two layouts, and the README's picture."""

import numpy as np

import jfacecascade as jfc
from jfacecascade.inference.demo import demo

from support import report, sets

axes = report.panels(2)
axes[0].figure.set_size_inches(13, 6.5)
for axis, name in zip(axes, ("default", "cofw"), strict=True):
    model = jfc.load(name)
    head = model.shape_model
    # With the mouth open, the lips' points stand apart.
    points = np.asarray(
        head.mean + 0.45 * head.modes[head.identity_count + head.expression_names.index("jawOpen")]
    )
    for group, members in model.layout.groups:
        axis.scatter(*points[list(members), :2].T, s=14, label=group)
    for index, (x, y, _) in enumerate(points):
        axis.annotate(index, (x, y), (2, 2), textcoords="offset points", fontsize=9)
    axis.set(
        aspect="equal", title=f"{name} ({model.layout.name})", xticks=[], yticks=[], xlim=(-85, 85)
    )
    axis.legend(fontsize=8, ncols=4, loc="upper center", bbox_to_anchor=(0.5, 0))
report.save(axes, "landmarks")
demo(jfc.load("default"), sets.FIGURES / "demo.jpg")
