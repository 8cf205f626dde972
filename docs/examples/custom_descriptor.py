"""A descriptor of your own in the cascade: solved by least squares, saved and restored.

Run it as: python custom_descriptor.py LABELS CHECKPOINT
"""

import sys

import jax
import jax.numpy as jnp

import jfacecascade as jfc


class Pixels(jfc.Descriptor):
    """The normalised patch at each landmark. Array fields are weights, and the rest is static."""

    floor: jax.Array
    resolution: float = jfc.static()  # pixels per side of the box

    def __call__(self, crop, state):
        view = jfc.sample_view(crop, state.frame, int(1.6 * self.resolution), self.resolution)
        centres = state.frame.from_pixels(state.landmarks) * self.resolution
        patches = jfc.sample_patches(view, centres, 4).reshape(len(centres), -1)
        local = jax.nn.standardize(patches, epsilon=self.floor)
        return jfc.Features(local, context=jnp.zeros(0), frame=state.frame)


labels, checkpoint = sys.argv[1:]
descriptors = [Pixels(jnp.array(25.0), resolution) for resolution in (12.0, 24.0, 36.0)]
jfc.train(labels, checkpoint, descriptor=descriptors)

model = jfc.load(checkpoint, descriptor=Pixels)
nme = jfc.evaluate(model, labels).figures["nme"]
print(f"NME {nme:.2f}")
