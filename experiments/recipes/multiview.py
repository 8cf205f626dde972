"""Recipe for `multiview`, with `default`'s 3D model. Prints the time that it took."""

import time

import jfacecascade as jfc
from jfacecascade.geometry.layouts import INNER49
from jfacecascade.training.train import train_multiview
from jfacecascade.training.transfer import placed_shape_model

from support import samplers, sets

start, places = time.perf_counter(), INNER49.place_matrix()
shape_model = placed_shape_model(jfc.load("default").shape_model, places, places)
model = train_multiview(
    samplers.multiview_sampler(),
    shape_model,
    samplers.MULTIVIEW_STEPS,
    resume_from=sets.RUNS / "multiview",
)
jfc.save(model, sets.CHECKPOINTS / "multiview", half_precision=True)
print(f"{(time.perf_counter() - start) / 60:.1f} minutes")
