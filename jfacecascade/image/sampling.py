"""Views of a crop, and patches of a view."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jfacecascade._xla import as_index, kernel, look_up, traced_once, unpack_bytes
from jfacecascade.geometry.frames import Frame
from jfacecascade.image.crops import Crop, with_blocks


@traced_once(2)
def sample_view(
    crop: Crop, frame: Frame, side: int, resolution: float
) -> Float[Array, "side side *rgb"]:
    """A square picture centred on the frame, with `resolution` pixels per face unit. Bilinear."""
    crop = with_blocks(crop)
    if crop.pixels.ndim == 3:

        def channel(pixels: Array, blocks: Array | None) -> Float[Array, "side side"]:
            return sample_view(crop.replace(pixels=pixels, blocks=blocks), frame, side, resolution)

        return jax.vmap(channel, -1, -1)(crop.pixels, crop.blocks)
    origin, axis = (frame.origin - crop.origin) / crop.step, frame.axis / (crop.step * resolution)
    height, width = crop.pixels.shape

    def positions() -> tuple[Float[Array, "side side"], Float[Array, "side side"]]:
        grid = jnp.arange(side) - (side - 1) / 2
        x = origin[0] + axis[0] * grid - axis[1] * grid[:, None]
        y = origin[1] + axis[1] * grid + axis[0] * grid[:, None]
        return jnp.clip(x, 0, width - 1.0001), jnp.clip(y, 0, height - 1.0001)

    @kernel
    def corners() -> Int[Array, "side side"]:
        x, y = lax.stop_gradient(positions())
        return as_index(jnp.floor(y) * width + jnp.floor(x))

    @kernel
    def blend(neighbours: Callable[[], list[Array]]) -> Float[Array, "side side"]:
        across, down = (along - jnp.floor(along) for along in positions())
        a, b, c, d = (value.astype(across.dtype) for value in neighbours())
        upper, lower = a + (b - a) * across, c + (d - c) * across
        return upper + (lower - upper) * down

    at = corners()
    if crop.blocks is None:
        return blend(lambda: [look_up(crop.pixels, at + k) for k in (0, 1, width, width + 1)])
    packed = kernel(look_up)(crop.blocks, at)
    return blend(lambda: unpack_bytes(packed))


@traced_once(2)
def sample_patches(
    view: Float[Array, "V V *channels"], centres: Float[Array, "D 2"], side: int
) -> Float[Array, "D side side *channels"]:
    """Bilinear patches at centres given in pixels from the view's middle. They stop at its edge."""
    channels = view.shape[2:]
    corners = jnp.clip(centres + (len(view) - side) / 2, 0, len(view) - side - 0.001)

    def patch(corner: Float[Array, "2"]) -> Float[Array, "side side *channels"]:
        whole = corner.astype(jnp.int32)
        across, down = corner - whole
        start = (whole[1], whole[0], *(jnp.int32(0) for _ in channels))
        block = lax.dynamic_slice(
            view, start, (side + 1, side + 1, *channels), allow_negative_indices=False
        )
        rows = block[:-1] + (block[1:] - block[:-1]) * down
        return rows[:, :-1] + (rows[:, 1:] - rows[:, :-1]) * across

    return kernel(jax.vmap(patch))(corners)
