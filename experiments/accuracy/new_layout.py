"""`train` on MUCT, whose 68 points are in XM2VTS's order and include the pupils. Held out by person."""

import time

import numpy as np

import jfacecascade as jfc

from support import detail_sets, report

RUNS = {
    "`train`": {},
    "`train --steps 300`": {"steps": 300},
    "`train --descriptor sift`": {"descriptor": "sift"},
    "`train --from-scratch --steps 1000`": {"from_scratch": True, "steps": 1000},
}

train, held_out = detail_sets.muct()
pupils, rows = np.linalg.norm(held_out.points[:, 31] - held_out.points[:, 36], axis=1), []
for name, options in RUNS.items():
    start = time.perf_counter()
    found = jfc.train(train, validation=held_out, **options).validation.faces.landmarks
    error = float(jfc.nme(found, held_out.points, pupils).mean())
    rows.append([name, error, round(time.perf_counter() - start)])
report.table([f"{len(train)} faces, and {len(held_out)} held out", "NME", "seconds"], rows)
