"""A landmark and pose loss, differentiated with respect to the image inside an optax loop."""

import jax
import jax.numpy as jnp
import matplotlib.cbook
import optax

import jfacecascade as jfc

model = jfc.load("default")
photo = jfc.read_image(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
image, box = jnp.asarray(photo[::2, ::2], float), jnp.array([85.0, 52, 92, 117])

# Ask for the same face, turned by 5°.
start = jax.jit(jfc.run_cascade)(model, image, box)
wanted_pose = start.fit.pose + jnp.array([0, 5, 0])
turned = start.fit.replace(rotation=jfc.rotation_from_pose(wanted_pose))
wanted_landmarks = start.landmarks + jfc.project(turned) - jfc.project(start.fit)


def loss(image, model):
    state = jfc.run_cascade(model, image, box)
    landmark_loss = jnp.mean((state.landmarks - wanted_landmarks) ** 2)
    return landmark_loss + 0.02 * jnp.mean((state.fit.pose - wanted_pose) ** 2)


@jax.jit
def step(image, moments, model):
    value, gradient = jax.value_and_grad(loss)(image, model)
    change, moments = optimiser.update(gradient, moments)
    return optax.apply_updates(image, change), moments, value


optimiser = optax.adam(optax.linear_schedule(0.5, 0.0, 40))
moments, losses = optimiser.init(image), []
for _ in range(40):
    image, moments, value = step(image, moments, model)
    losses.append(float(value))
print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}")
