"""The detector's two networks: a scan over a picture, and a close look at each place it proposes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jfacecascade._xla import convolve
from jfacecascade.geometry.rotations import wrapped
from jfacecascade.provenance import Provenance
from jfacecascade.pytree import Struct, static

STRIDE = 8  # pixels per output cell
SMALLEST_FACE, LARGEST_FACE = 18, 52  # the box sides that the network answers to, at each level
TYPICAL_FACE = 30.0
CLOSE_SIDE, CLOSE_FACE = 32, 22.0  # a close look's side, and the box's side in it
CLOSE_REACH = 80  # the side of the part of a level that a close look is taken from
TURNS = 4  # the scan proposes a face in one of the quarter turns, which count clockwise
ROLL_UNIT = 30.0  # degrees


class Layer(Struct, kind="convolution"):
    kernel: Float[Array, "H W I O"]
    bias: Float[Array, "O"]

    def __call__(self, maps: Float[Array, "N H W I"], stride: int = 1) -> Float[Array, "N h w O"]:
        return convolve(maps, self.kernel.astype(maps.dtype), stride) + self.bias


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
        layer(1, 32, TURNS + 4, 0.1).replace(bias=jnp.array([-4.0] * TURNS + [0] * 4)),
    )
    layers = layer(3, 32, 64), layer(3, 64, 64, 0.3), layer(3, 64, 64)
    return Detector(
        scan, CloseLook(layer(2, 16, 32), layers, layer(1, 256, 128), layer(1, 128, 6, 0.1))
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


def score_cells(
    scan: Scan, pictures: Float[Array, "N H W"]
) -> tuple[Float[Array, "N C T"], Float[Array, "N C 4"]]:
    """Per cell: the log odds of a face in each turn; and its offset in cells and its log size.

    The pictures' sides are multiples of 16.
    """
    fine = jax.nn.relu(scan.fine(_edges(scan.stem, pictures), 2))
    coarse = jax.nn.relu(scan.coarse[0](fine, 2))
    for layer in scan.coarse[1:]:
        coarse = jax.nn.relu(coarse + layer(coarse))
    spread = scan.spread(coarse).reshape(*coarse.shape[:3], 2, -1).swapaxes(2, 3)
    cells = scan.head(jax.nn.relu(fine + spread.reshape(fine.shape)))
    cells = cells.reshape(len(cells), -1, cells.shape[-1])
    return cells[..., :-4], cells[..., -4:]


def cell_boxes(
    places: Float[Array, "C 4"], centres: Float[ArrayLike, "C 2"]
) -> Float[Array, "C 4"]:
    """The box that each cell proposes."""
    sizes = TYPICAL_FACE * jnp.exp(jnp.clip(places[:, 2:], -1, 1))
    return jnp.concatenate([centres + places[:, :2] * STRIDE - sizes / 2, sizes], 1)


def look_closely(
    network: CloseLook,
    picture: Float[Array, "H W"],
    box: Float[Array, "4"],
    quarters: Int[Array, ""],
    twice: bool = False,
) -> tuple[Float[Array, ""], Float[Array, "4"], Float[Array, ""]]:
    """What to add to a proposal's log odds, a better box, and the roll. `twice` adds a look in a mirror."""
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
    sideways, flipped = quarters % 2 == 1, quarters >= 2
    view = jnp.where(sideways, jnp.rot90(view), view)
    view = jnp.where(flipped, jnp.rot90(view, 2), view)
    maps = _edges(network.stem, jnp.stack([view, view[:, ::-1]][: 1 + twice]))
    first, residual, last = network.layers
    maps = jax.nn.relu(first(maps, 2))
    maps = jax.nn.relu(last(jax.nn.relu(maps + residual(maps)), 2))
    values = network.head(jax.nn.relu(network.gather(maps.reshape(len(maps), 1, 1, -1))))[:, 0, 0]
    if twice:
        values = values.at[1].multiply(np.array([1, -1, 1, 1, 1, -1][: values.shape[1]]))
    evidence, shift, growth, roll = jnp.split(values.mean(0), [1, 3, 5])
    shift = jnp.where(sideways, shift[::-1] * np.array([-1, 1]), shift) * jnp.where(flipped, -1, 1)
    size = side * jnp.exp(0.5 * jnp.tanh(jnp.where(sideways, growth[::-1], growth)))
    box = jnp.concatenate([centre + 0.25 * side * shift - size / 2, size])
    # A stored detector may know only upright faces, and have no output for the roll.
    return evidence[0], box, wrapped(90.0 * quarters + ROLL_UNIT * roll.sum())


def cell_centres(height: int, width: int) -> Float[np.ndarray, "C 2"]:
    """The pixel at the middle of each cell of a picture."""
    corners = np.meshgrid(np.arange(0, width, STRIDE), np.arange(0, height, STRIDE))
    return np.stack(corners, -1).reshape(-1, 2) + (STRIDE - 1) / 2
