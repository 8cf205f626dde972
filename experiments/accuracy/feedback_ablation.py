"""Short, equal training runs of the learned cascade with and without visibility and pose fed back."""

import jfacecascade as jfc
from jfacecascade.training.descent import Schedule
from jfacecascade.training.learned import train_descriptors

from support import report, samplers, sets

sampler, rows = samplers.default_sampler(), []
for feedback in (True, False):
    model = train_descriptors(
        samplers.untrained_default(feedback),
        sampler,
        Schedule(2000, 64, warm_up=50),
        sets.RUNS / f"feedback-{feedback}",
    )
    tests = sets.full_300w(), sets.labels("cofw-68"), sets.labels("merl-rav-test")
    rows.append(
        ["on" if feedback else "off"]
        + [jfc.evaluate(model, labels).figures["nme"] for labels in tests]
    )
report.table(["feedback", "300-W full", "COFW-68", "MERL-RAV"], rows)
