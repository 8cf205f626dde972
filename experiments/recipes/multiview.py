"""Recipe for `multiview`, with `default`'s 3D model. Prints the time that it took."""

import dataclasses
import time

import jfacecascade as jfc
from jfacecascade.geometry.layouts import INNER49
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.multiview import AUGMENTATION, schedule_of, train_multiview
from jfacecascade.training.transfer import placed_shape_model

from support import sets
from support.provenance import PHOTOS, recorded

STEPS = 3000


def sampler():
    shares = {"300w": 0.5, "merl-rav": 0.36, "300w-lp": 0.14}
    sources = [
        Source(faces.with_points(INNER49), share, outlines=faces.points)
        for faces, share in ((sets.split(name)[0], share) for name, share in shares.items())
    ]
    occluders = sets.occluders(sets.split("cofw")[0])
    return Sampler(sources, dataclasses.replace(AUGMENTATION, occluders=occluders), 20_000)


def build(steps=STEPS, resume_from=None):
    default, places = jfc.load("default"), INNER49.place_matrix()
    shape_model = placed_shape_model(default.shape_model, places, places)
    model = train_multiview(sampler(), shape_model, steps, resume_from=resume_from)
    samples = 2 * steps * schedule_of(steps).batch_size
    return recorded(model, __file__, (*PHOTOS, "ICT-FaceKit"), samples, default)


if __name__ == "__main__":
    model = build(resume_from=sets.RUNS / "multiview")
    jfc.save(model, sets.CHECKPOINTS / "multiview", half_precision=True)
    print(f"{time.process_time() / 60:.1f} CPU minutes")
