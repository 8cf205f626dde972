"""Make a face smile, by differentiating an expression loss with respect to a smooth warp.

Do not optimise the pixels themselves. A faint noise is enough to make the model report any pose or
expression, while the picture stays as it was. A warp of a few numbers, or a generator's
latent code, has little room for that, and must change the face.

Takes a file for the result, such as smile.png.
"""

import sys

import jax
import jax.numpy as jnp
import matplotlib.cbook
import numpy as np
import optax
from jax.scipy.ndimage import map_coordinates
from PIL import Image

import jfacecascade as jfc

model = jfc.load("default")
photo = jfc.read_image(
    matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False), grey=True
)
image, box = jnp.asarray(photo[::2, ::2], float), jnp.array([85.0, 52, 92, 117])
start = jfc.apply(model, image[None], box)[0]
smiles = np.array([start.expression_names.index(f"mouthSmile_{side}") for side in "LR"])

# The mouth's corners drag the pixels around them, by one shift and its mirror image.
grid = jnp.stack(jnp.meshgrid(*map(jnp.arange, image.shape[::-1])), -1)
corners = start.landmarks[np.array([48, 54])]
reach = jnp.exp(-jnp.sum((grid[:, :, None] - corners) ** 2, -1) / (2 * 7.0**2))


def warped(shift):
    x, y = jnp.moveaxis(grid - reach @ (shift * jnp.array([[-1, 1], [1, 1]])), -1, 0)
    return map_coordinates(image, [y, x], 1, "nearest")


def loss(shift, model):
    expression = jfc.apply(model, warped(shift)[None], box).expression[0]
    return jnp.mean((expression[smiles] - 0.7) ** 2)


@jax.jit
def step(shift, moments, model):
    value, gradient = jax.value_and_grad(loss)(shift, model)
    change, moments = optimiser.update(gradient, moments)
    return optax.apply_updates(shift, change), moments, value


optimiser = optax.adam(optax.linear_schedule(0.4, 0.0, 30))
shift, losses = jnp.zeros(2), []
moments = optimiser.init(shift)
for _ in range(30):
    shift, moments, value = step(shift, moments, model)
    losses.append(float(value))
print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}")
Image.fromarray(np.hstack([image, warped(shift)]).astype(np.uint8)).save(sys.argv[1])
