"""The paper's Table 2 and Figure 5 on COFW."""

import jfacecascade as jfc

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

counts, single = range(1, len(model.stages) + 1), model.replace(mirrored_look=False)
stages, once = (
    [jfc.evaluate(own.replace(stages=own.stages[:count]), test).figures for count in counts]
    for own in (model, single)
)
report.table(
    ["stages", "NME", "recall", "NME of one look", "its recall"],
    [
        [count, *(cell for f in both for cell in (f["nme"], report.percent(f["occlusion_recall"])))]
        for count, *both in zip(counts, stages, once, strict=True)
    ],
)
axes = report.panels(2)
for axis, key, label, papers in zip(
    axes,
    ("nme", "occlusion_recall"),
    ("NME (%)", "recall at 80% precision"),
    (6.40, 0.4443),
    strict=True,
):
    for label_of_line, line in (("cofw-paper", stages), ("without the mirrored look", once)):
        axis.plot(counts, [figures[key] for figures in line], "o-", label=label_of_line)
    axis.axhline(papers, color="grey", linestyle="--", label="the paper's final figure")
    axis.set(xlabel="stage", ylabel=label, xticks=counts)
    axis.legend()
report.save(axes, "cofw-stages")
