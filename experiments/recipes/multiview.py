"""Recipe for `multiview`, with `default`'s 3D model. Prints the time that it took."""

import dataclasses
import time

import jfacecascade as jfc
from jfacecascade.geometry.layouts import INNER49
from jfacecascade.io.labels.table import NO_POSITION
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.multiview import AUGMENTATION, BATCH_SIZE, train_multiview
from jfacecascade.training.transfer import placed_shape_model

from support import sets
from support.provenance import PHOTOS, recorded

STEPS, PART_STEPS = 1500, 3000


def sampler():
    """Turned faces are rare in photos, so they get half of the samples."""
    merl = sets.split("merl-rav")[0]
    turned = (merl.with_points(INNER49).flags == NO_POSITION).mean(1) > 0.15
    shares = (
        (sets.split("300w")[0], 0.33),
        (merl[~turned], 0.15),
        (merl[turned], 0.34),
        (sets.split("300w-lp")[0], 0.18),
    )
    sources = [
        Source(faces.with_points(INNER49), share, outlines=faces.points) for faces, share in shares
    ]
    occluders = sets.occluders(sets.split("cofw")[0])
    return Sampler(sources, dataclasses.replace(AUGMENTATION, occluders=occluders), 20_000)


def build(steps=STEPS, part_steps=PART_STEPS, resume_from=None):
    default, places = jfc.load("default"), INNER49.place_matrix()
    shape_model = placed_shape_model(default.shape_model, places, places)
    model = train_multiview(
        sampler(), shape_model, steps, resume_from=resume_from, part_steps=part_steps
    )
    samples = (steps + part_steps) * BATCH_SIZE
    return recorded(model, __file__, (*PHOTOS, "ICT-FaceKit"), samples, default)


if __name__ == "__main__":
    model = build(resume_from=sets.RUNS / "multiview")
    jfc.save(model, sets.CHECKPOINTS / "multiview", half_precision=True)
    print(f"{time.process_time() / 60:.1f} CPU minutes")
