import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.geometry.frames import frame_from_box

from conftest import BOX


def test_a_mirrored_look_gives_the_mean_of_both_answers(paper, portrait):
    model, width = paper.replace(stages=paper.stages[:1]), portrait.shape[1]
    partners, frame = list(model.layout.mirror), frame_from_box(BOX, 16.0)
    other = jfc.Frame(
        frame.origin * np.array([-1, 1]) + np.array([width - 1, 0]), frame.axis * np.array([1, -1])
    )
    other_box = np.float32([width - 1 - BOX[0] - BOX[2], *BOX[1:]])
    observe = jax.jit(lambda model, image, box, frame: model.observe(image, box, None, frame)[0])
    single = model.replace(mirrored_look=False)
    plain = observe(single, portrait, BOX, frame)
    mirrored = observe(single, portrait[:, ::-1], other_box, other)
    back = np.asarray(mirrored.landmarks)[partners] * [-1, 1] + [width - 1, 0]
    both = observe(model.replace(mirrored_look=True), portrait, BOX, frame)
    assert np.abs(back - plain.landmarks).max() > 1
    np.testing.assert_allclose(both.landmarks, (plain.landmarks + back) / 2, atol=0.1)
    seen = (plain.visibility + np.asarray(mirrored.visibility)[partners]) / 2
    np.testing.assert_allclose(both.visibility, seen, atol=0.01)
