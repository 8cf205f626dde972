import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.training.augment import Augmentation
from jfacecascade.training.batches import Sampler, Source
from jfacecascade.training.learned import sample_loss

from conftest import warped_portraits


def test_a_student_pays_for_straying_from_its_teacher_on_faces_alone(
    tmp_path, default, portrait, face, rng
):
    labels = jfc.read_labels(warped_portraits(tmp_path, portrait, face.landmarks, 1))
    batch = Sampler([Source(labels)], Augmentation()).batch(
        rng, np.zeros(2, int), np.zeros(2, int), np.array([True, False])
    )
    config = jfc.CascadeConfig((jfc.StageConfig(((0, 4),), (24, 12.0), grid=2),), fit_rounds=(0,))
    model = jfc.init_learned_model(config, default.layout, default.shape_model, default.mean_shape)
    same = np.eye(68, dtype=np.float32)

    def rise(sample):
        own = sample_loss(model, same, 0 * same, sample)[1]
        taught = (
            own.replace(landmarks=own.landmarks + np.float32([shift, 0])) for shift in (10, 20)
        )
        near, far = (sample_loss(model, same, 0 * same, sample, state)[0] for state in taught)
        return far - near

    # Half of the 50 that a box side costs, for 10 px more.
    np.testing.assert_allclose(jax.jit(jax.vmap(rise))(batch), [250 / batch.side[0], 0], atol=1e-2)
