"""The detector's two networks: a scan over a picture, and a close look at each place it proposes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jfacecascade.provenance import Provenance
from jfacecascade.pytree import Struct, static

STRIDE = 8  # pixels per output cell
SMALLEST_FACE, LARGEST_FACE = 18, 52  # the box sides that the network answers to, at each level
TYPICAL_FACE = 30.0
CLOSE_SIDE, CLOSE_FACE = 32, 22.0  # a close look's side, and the box's side in it
CLOSE_REACH = 80  # the side of the part of a level that a close look is taken from


class Layer(Struct, kind="convolution"):
    kernel: Float[Array, "H W I O"]
    bias: Float[Array, "O"]

    def __call__(self, maps: Float[Array, "N H W I"], stride: int = 1) -> Float[Array, "N h w O"]:
        layout = ("NHWC", "HWIO", "NHWC")
        maps = lax.conv_general_dilated(
            maps,
            self.kernel.astype(maps.dtype),
            (stride, stride),
            "SAME",
            dimension_numbers=layout,
            precision="highest",
        )
        return maps + self.bias


class Scan(Struct, kind="scan"):
    stem: Layer
    fine: Layer
    coarse: tuple[Layer, ...]
    spread: Layer  # from each coarse cell to its four fine ones
    head: Layer


class CloseLook(Struct, kind="close look"):
    stem: Layer
    layers: tuple[Layer, Layer, Layer]
    gather: Layer
    head: Layer


class Detector(Struct, kind="detector"):
    scan: Scan
    close_look: CloseLook
    provenance: Provenance = static(default=Provenance())


def init_detector(rng: np.random.Generator) -> Detector:
    def layer(side: int, inputs: int, outputs: int, gain: float = 1.4) -> Layer:
        kernel = rng.normal(0, gain / np.sqrt(side * side * inputs), (side, side, inputs, outputs))
        return Layer(jnp.asarray(kernel, jnp.float32), jnp.zeros(outputs, jnp.float32))

    scan = Scan(
        layer(1, 16, 16),
        layer(2, 16, 32),
        (layer(3, 32, 32), layer(3, 32, 32, 0.7), layer(3, 32, 32, 0.7)),
        layer(1, 32, 128, 1.0),
        layer(1, 32, 5, 0.1).replace(bias=jnp.array([-4.0, 0, 0, 0, 0])),
    )
    layers = layer(3, 32, 64), layer(3, 64, 64, 0.3), layer(3, 64, 64)
    return Detector(
        scan, CloseLook(layer(2, 16, 32), layers, layer(1, 256, 128), layer(1, 128, 5, 0.1))
    )


def _edges(stem: Layer, pictures: Float[Array, "N H W"]) -> Float[Array, "N H/4 W/4 C"]:
    count, height, width = pictures.shape
    # Folding 4 × 4 pixels into channels makes the first convolution ten times faster.
    folded = (
        pictures.reshape(count, height // 4, 4, width // 4, 4)
        .swapaxes(2, 3)
        .reshape(count, height // 4, -1, 16)
    )
    edges = Layer(stem.kernel - stem.kernel.mean((0, 1, 2)), jnp.zeros(()))(folded)
    # With its zero-mean kernel, this makes the network blind to brightness and contrast.
    return jax.nn.relu(edges * lax.rsqrt(jnp.mean(edges**2, -1, keepdims=True) + 150.0) + stem.bias)


def score_cells(scan: Scan, pictures: Float[Array, "N H W"]) -> Float[Array, "N H/8 W/8 5"]:
    """Per cell: the log odds of a face, its offset in cells, and its log size. Sides are multiples of 16."""
    fine = jax.nn.relu(scan.fine(_edges(scan.stem, pictures), 2))
    coarse = jax.nn.relu(scan.coarse[0](fine, 2))
    for layer in scan.coarse[1:]:
        coarse = jax.nn.relu(coarse + layer(coarse))
    spread = scan.spread(coarse).reshape(*coarse.shape[:3], 2, -1).swapaxes(2, 3)
    return scan.head(jax.nn.relu(fine + spread.reshape(fine.shape)))


def cell_boxes(cells: Float[Array, "C 5"], centres: Float[ArrayLike, "C 2"]) -> Float[Array, "C 4"]:
    """The box that each cell proposes."""
    sizes = TYPICAL_FACE * jnp.exp(jnp.clip(cells[:, 3:], -1, 1))
    return jnp.concatenate([centres + cells[:, 1:3] * STRIDE - sizes / 2, sizes], 1)


def look_closely(
    network: CloseLook, picture: Float[Array, "H W"], box: Float[Array, "4"], twice: bool = False
) -> tuple[Float[Array, ""], Float[Array, "4"]]:
    """What to add to a proposed box's log odds, and a better box. `twice` adds a look in a mirror."""
    centre, side = box[:2] + box[2:] / 2, jnp.sqrt(box[2] * box[3])
    reach = np.minimum(picture.shape, CLOSE_REACH)
    corner = jnp.clip(centre[::-1] - reach / 2, 0, picture.shape - reach).astype(jnp.int32)
    zoom = jnp.full(2, CLOSE_FACE / side)
    view = jax.image.scale_and_translate(
        lax.dynamic_slice(picture, corner, tuple(reach)),
        (CLOSE_SIDE, CLOSE_SIDE),
        (0, 1),
        zoom,
        CLOSE_SIDE / 2 - (centre[::-1] - corner + 0.5) * zoom,
        "linear",
    )
    maps = _edges(network.stem, jnp.stack([view, view[:, ::-1]][: 1 + twice]))
    first, residual, last = network.layers
    maps = jax.nn.relu(first(maps, 2))
    maps = jax.nn.relu(last(jax.nn.relu(maps + residual(maps)), 2))
    values = network.head(jax.nn.relu(network.gather(maps.reshape(len(maps), 1, 1, -1))))[:, 0, 0]
    values = (values[0] + values[1] * jnp.array([1, -1, 1, 1, 1])) / 2 if twice else values[0]
    size = side * jnp.exp(0.5 * jnp.tanh(values[3:]))
    return values[0], jnp.concatenate([centre + 0.25 * side * values[1:3] - size / 2, size])


def cell_centres(height: int, width: int) -> Float[np.ndarray, "h w 2"]:
    """The pixel at the middle of each cell of a picture."""
    return (
        np.stack(np.meshgrid(np.arange(0, width, STRIDE), np.arange(0, height, STRIDE)), -1)
        + (STRIDE - 1) / 2
    )
