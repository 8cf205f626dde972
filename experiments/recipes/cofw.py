"""Recipe for `cofw`: `default`, fine-tuned on COFW's training faces, with one stage solved on top."""

import jfacecascade as jfc
from jfacecascade.evaluation.predictions import predict_for_labels
from jfacecascade.training.batches import Source
from jfacecascade.training.learned import calibrate_error
from jfacecascade.training.train import fine_tuned, train_transfer

from support import sets

train, held_out = map(sets.with_tight_boxes, sets.split("cofw"))
occluders = sets.occluders(train)


def source_for(guide):
    labels, found = predict_for_labels(guide, train)
    return Source(labels, outlines=found.landmarks)


default = jfc.load("default")
guide = fine_tuned(default, source_for(default), 600, 0, occluders)
model = train_transfer(guide, source_for(guide), occluders)
validation = jfc.evaluate(model, held_out)
print("validation:", validation.figures)
jfc.save(calibrate_error(model, [validation]), sets.CHECKPOINTS / "cofw", half_precision=True)
