"""Recipe for `cofw`: `default`, fine-tuned on COFW's training faces, with one stage solved on top."""

import jfacecascade as jfc
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.training.batches import Source
from jfacecascade.training.learned import calibrate_error
from jfacecascade.training.train import (
    FINE_TUNING_BATCH,
    TRANSFER_SOLVING,
    fine_tuned,
    train_transfer,
)

from support import sets
from support.provenance import recorded


def build(steps=600):
    train, held_out = map(sets.with_tight_boxes, sets.split("cofw"))
    occluders, default = sets.occluders(train), jfc.load("default")

    def source_for(guide):
        labels, found = predict_for_labels(guide, train)
        return Source(labels, outlines=found.landmarks)

    guide = fine_tuned(default, source_for(default), steps, 0, occluders)
    model = train_transfer(guide, source_for(guide), occluders)
    validation = jfc.evaluate(model, held_out)
    print("validation:", validation.figures)
    starts = TRANSFER_SOLVING.starts + TRANSFER_SOLVING.visibility_starts
    samples = steps * FINE_TUNING_BATCH + starts * len(train)
    data = "COFW", "COFW occluder masks", "MaskTheFace"
    return recorded(calibrate_error(model, [validation]), __file__, data, samples, default)


if __name__ == "__main__":
    jfc.save(build(), sets.CHECKPOINTS / "cofw", half_precision=True)
