"""NME over images of one size, sharded over all devices; only the mean comes back to the host.

Run it as: python sharded_evaluation.py LABELS
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import jfacecascade as jfc

labels = jfc.read_labels(sys.argv[1])
labels = labels[: len(labels) // jax.device_count() * jax.device_count()]
images = np.stack([jfc.read_image(path) for path in labels.paths])

mesh = jax.sharding.Mesh(jax.devices(), "faces")
model = jfc.load("default", sharding=jax.NamedSharding(mesh, jax.P()))
batch = jax.device_put(
    (images, labels.boxes, labels.points), jax.NamedSharding(mesh, jax.P("faces"))
)


@jax.jit
def mean_error(model, images, boxes, truth):
    distances = jnp.linalg.norm(jfc.apply(model, images, boxes).landmarks - truth, axis=-1)
    return 100 * jnp.mean(distances.mean(1) / jnp.linalg.norm(truth[:, 36] - truth[:, 45], axis=-1))


nme = float(mean_error(model, *batch))
print(f"NME {nme:.3f} on {jax.device_count()} devices")
