"""Recipe for `cofw`: `default`, fine-tuned on COFW's training faces, with one stage solved on top."""

import jfacecascade as jfc
from jfacecascade.training import fine_tuning as tuning
from jfacecascade.training.batches import Source
from jfacecascade.training.learned import calibrate_error

from support import sets
from support.provenance import recorded


def build(steps=600):
    train, held_out = map(sets.with_tight_boxes, sets.split("cofw"))
    occluders, default = sets.occluders(train), jfc.load("default")
    faces, schedule = Source(train), tuning.fine_tuning(steps)
    guide = tuning.fine_tuned(default, tuning.guided_by(default, faces), schedule, occluders)
    model = tuning.train_transfer(guide, tuning.guided_by(guide, faces), occluders)
    validation = jfc.evaluate(model, held_out)
    print("validation:", validation.figures)
    starts = tuning.TRANSFER_SOLVING.starts + tuning.TRANSFER_SOLVING.visibility_starts
    samples = steps * schedule.batch_size + starts * len(train)
    data = "COFW", "COFW occluder masks", "MaskTheFace"
    return recorded(calibrate_error(model, [validation]), __file__, data, samples, default)


if __name__ == "__main__":
    jfc.save(build(), sets.CHECKPOINTS / "cofw", half_precision=True)
