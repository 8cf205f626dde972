"""The cascade as a frozen layer in a Flax NNX module, under a head that is trained on aligned crops."""

import jax.numpy as jnp
import matplotlib.cbook
import numpy as np
import optax
from flax import nnx

import jfacecascade as jfc


class Classifier(nnx.Module):
    def __init__(self, rngs):
        # As data it is an argument of compiled code; not being a Param, it is never trained.
        self.cascade = nnx.data(jfc.load("default"))
        self.head = nnx.Linear(16 * 16 * 3 + 3, 1, rngs=rngs)

    def __call__(self, images, box):
        faces = jfc.apply(self.cascade, images, box)
        crops = jfc.align(images, faces, size=16)
        return self.head(jnp.hstack([crops.reshape(len(crops), -1) - 0.5, faces.pose / 90]))[:, 0]


@nnx.jit
def step(classifier, optimiser, images, box, labels):
    def loss(classifier):
        return optax.sigmoid_binary_cross_entropy(classifier(images, box), labels).mean()

    value, gradient = nnx.value_and_grad(loss)(classifier)
    optimiser.update(classifier, gradient)
    return value


# A toy task: is the portrait mirrored?
photo = jfc.read_image(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))[
    ::2, ::2
]
images, labels = np.float32([photo, photo[:, ::-1]]) / 255, np.float32([0, 1])
classifier = Classifier(nnx.Rngs(0))
optimiser = nnx.Optimizer(classifier, optax.adam(0.01), wrt=nnx.Param)
box = np.float32([82, 52, 92, 117])
losses = [float(step(classifier, optimiser, images, box, labels)) for _ in range(20)]
print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}")
