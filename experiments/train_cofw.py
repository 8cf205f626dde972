"""Recipe for `cofw`: one stage on top of `default`, solved on COFW's training faces."""

import jfacecascade as jfc
from jfacecascade.training.batches import Source
from jfacecascade.training.learned import calibrate_error
from jfacecascade.training.recipes import train_guided
from jfacecascade.workflows.labelled import predict_labelled

import sets

guide, (train, held_out) = jfc.load("default"), sets.split("cofw")
train, found = predict_labelled(guide, sets.with_tight_boxes(train))
model = train_guided(guide, Source(train, outlines=found.landmarks), sets.occluders(train))
validation = jfc.evaluate(model, sets.with_tight_boxes(held_out))
print("validation:", validation.figures)
jfc.save(calibrate_error(model, [validation]), sets.CHECKPOINTS / "cofw", half_precision=True)
