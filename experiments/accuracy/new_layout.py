"""`train` on a layout that no shipped model has: 20 points, from 300 of 300-W's training faces."""

import time

import numpy as np

import jfacecascade as jfc

from support import report, sets

# Each is the middle of two of the 68 points, or one of them.
PAIRS = [
    (36, 36),
    (45, 45),
    (39, 39),
    (42, 42),
    (37, 40),
    (44, 47),
    (18, 20),
    (25, 23),
    (27, 29),
    (30, 30),
]
PAIRS += [
    (31, 48),
    (35, 54),
    (48, 48),
    (54, 54),
    (33, 51),
    (62, 66),
    (57, 8),
    (8, 8),
    (3, 31),
    (13, 35),
]


def derived(labels):
    flags = labels.flags[:, PAIRS].min(2)
    return labels.replace(points=labels.points[:, PAIRS].mean(2), flags=flags, layout=None)


test, train = sets.full_300w(), sets.labels("300w-train")
train = derived(train[np.random.default_rng(0).permutation(len(train))[:300]])
eyes, rows = np.linalg.norm(test.points[:, 36] - test.points[:, 45], axis=1), []
for name, steps in (("train", None), ("train, 200 steps of fine-tuning", 200)):
    start = time.perf_counter()
    model = jfc.train(train, steps=steps).model
    seconds = round(time.perf_counter() - start)
    rows.append([name, jfc.evaluate(model, derived(test)).figures["nme"], seconds])
points = jfc.evaluate(jfc.load("default"), test).faces.landmarks[:, PAIRS].mean(2)
rows.append(
    ["default, for the same points", float(jfc.nme(points, derived(test).points, eyes).mean()), ""]
)
report.table(["", "NME on 300-W full", "seconds"], rows)
print("mirror pairs:", model.layout.mirror, "normalising pair:", model.layout.normalising_pair)
