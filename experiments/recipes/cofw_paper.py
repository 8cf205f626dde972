"""Recipe for `cofw-paper`. Prints the time and memory that it took."""

import resource
import time

import numpy as np

import jfacecascade as jfc
from jfacecascade.geometry.layouts import COFW29
from jfacecascade.io.labels.table import VISIBLE
from jfacecascade.training.batches import Source
from jfacecascade.training.head_mesh import build_shape_model
from jfacecascade.training.linear import SIFT_CELLS, SIFT_SOLVING, train_linear

from support import samplers, sets
from support.provenance import recorded

CELLS = (*SIFT_CELLS, 0.033, 0.027)  # two stages more than the paper's four


def build(solving=SIFT_SOLVING, cells=CELLS, **ablation):
    """SIFT and linear stages, on COFW's training images and the occluders cut from them."""
    faces = sets.labels("cofw-train")
    shape_model = build_shape_model(sets.mesh(), COFW29, samplers.PAPER_ENERGY)
    # Most training faces are uncovered and near frontal, so the covered ones count twice.
    covered = np.flatnonzero((faces.flags != VISIBLE).mean(1) > 0.1)
    source = Source(faces[np.append(np.arange(len(faces)), covered)])
    occluders = sets.occluders(faces, face_masks=False)
    model = train_linear(source, shape_model, occluders, solving=solving, cells=cells, **ablation)
    model = model.replace(mirrored_look=True)
    samples = len(model.stages) * len(source.labels) * (solving.starts + solving.visibility_starts)
    return recorded(model, __file__, ("COFW", "COFW occluder masks", "ICT-FaceKit"), samples)


if __name__ == "__main__":
    jfc.save(build(), sets.CHECKPOINTS / "cofw-paper", half_precision=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{time.process_time() / 60:.1f} CPU minutes, {peak:.1f} GB")
