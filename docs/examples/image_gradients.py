"""Make a face smile, by differentiating an expression loss with respect to a smooth warp.

Do not optimise the pixels themselves. A faint noise is enough to make the model report any pose or
expression, while the picture stays as it was. A warp of a few dozen numbers, or a generator's
latent code, has no such way out: it lowers the loss only by changing the face.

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
start = jax.jit(jfc.run_cascade)(model, image, box)
head = model.shape_model
smiles = np.array(
    [head.identity_count + head.expression_names.index(f"mouthSmile_{s}") for s in "LR"]
)

# Each point of the outer lips drags the pixels around it.
grid = jnp.stack(jnp.meshgrid(*map(jnp.arange, image.shape[::-1])), -1)
handles = start.landmarks[np.array(model.layout.group("outer_lips"))]
reach = jnp.exp(-jnp.sum((grid[:, :, None] - handles) ** 2, -1) / (2 * 7.0**2))


def warped(shifts):
    x, y = jnp.moveaxis(grid - reach @ shifts, -1, 0)
    return map_coordinates(image, [y, x], 1, "nearest")


def loss(shifts, model):
    fit = jfc.run_cascade(model, warped(shifts), box).fit
    return jnp.mean((fit.coefficients[smiles] - 0.8) ** 2) + 0.01 * jnp.mean(shifts**2)


@jax.jit
def step(shifts, moments, model):
    value, gradient = jax.value_and_grad(loss)(shifts, model)
    change, moments = optimiser.update(gradient, moments)
    return optax.apply_updates(shifts, change), moments, value


optimiser = optax.adam(optax.linear_schedule(0.2, 0.0, 30))
shifts, losses = jnp.zeros_like(handles), []
moments = optimiser.init(shifts)
for _ in range(30):
    shifts, moments, value = step(shifts, moments, model)
    losses.append(float(value))
print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}")
Image.fromarray(np.hstack([image, warped(shifts)]).astype(np.uint8)).save(sys.argv[1])
