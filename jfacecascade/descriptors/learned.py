"""The learned descriptor: patches become tokens, which a small mixer network refines together."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jfacecascade._xla import einsum, matmul
from jfacecascade.descriptors.features import Descriptor, Features, State, upright_frame
from jfacecascade.head.weak_perspective import project
from jfacecascade.image.crops import Crop
from jfacecascade.image.pixels import halve
from jfacecascade.image.sampling import sample_patches, sample_view
from jfacecascade.pytree import Struct, metadata, static

HINTS = 5  # per token: its place (2), its visibility, and its distance from the 3D fit (2)


@metadata("learned configuration")
class StageConfig:
    """The shape of one stage's learned descriptor."""

    patches: tuple[tuple[int, int], ...]  # per scale: halvings of the view, and the patch's side
    view: tuple[int, float]  # its side, and its pixels per face unit
    grid: int = 0  # if not 0, it takes grid × grid patches of the whole face, not one per landmark
    # Whether to take a new frame and view, or to keep the last stage's.
    turn_upright: bool = False
    feedback: bool = True  # whether the fit and the visibility are inputs
    hidden: int = 96
    channels: int = 48  # per token
    blocks: int = 1
    local: int = 8  # features per token
    context: int = 128  # features of the whole face
    groups: int = 1  # equal runs of tokens with weights of their own, such as the jaw's 17 points


def _by_group(
    tokens: Float[Array, "T I"], weights: Float[Array, "*groups I O"]
) -> Float[Array, "T O"]:
    runs = tokens.reshape(*weights.shape[:-2], -1, tokens.shape[1])
    return matmul(runs, weights).reshape(len(tokens), -1)


class Block(Struct, kind="mixer block"):
    """Mixes the tokens with each other, then each token's channels."""

    mix: Float[Array, "T T"]
    widen: Float[Array, "*groups C H"]
    bias: Float[Array, "T H"]
    narrow: Float[Array, "*groups H/2 C"]

    def __call__(self, tokens: Float[Array, "T C"]) -> Float[Array, "T C"]:
        tokens = tokens + matmul(self.mix, tokens)
        normalised = tokens * lax.rsqrt(jnp.mean(tokens**2, -1, keepdims=True) + 1e-3)
        gate, value = jnp.split(_by_group(normalised, self.widen) + self.bias, 2, -1)
        return tokens + _by_group(jax.nn.relu(gate) * value, self.narrow)


class LearnedDescriptor(Descriptor, kind="learned"):
    """Describes each landmark from patches at two scales, or the whole face from a grid of patches."""

    embed: tuple[Float[Array, "*groups _ H"], ...]  # one matrix per patch scale
    embed_hints: Float[Array, "_ H"]
    embed_bias: Float[Array, "T H"]
    embed_gain: Float[Array, "T H"]
    narrow: Float[Array, "*groups H C"]
    blocks: tuple[Block, ...]
    specialise: Float[Array, "T C K"]  # each token's own last layer
    gather: Float[Array, "_ G"]
    gather_bias: Float[Array, "G"]
    config: StageConfig = static()

    @property
    def whole_face(self) -> bool:
        return self.config.grid > 0

    def __call__(self, crop: Crop, state: State) -> Features:
        config = self.config
        frame = upright_frame(state) if config.turn_upright else state.frame
        side, resolution = config.view
        if self.whole_face:
            ticks = np.linspace(-0.55, 0.55, config.grid)
            places = jnp.asarray(np.stack(np.meshgrid(ticks, ticks), -1).reshape(-1, 2), float)
            hints = jnp.zeros((len(places), HINTS))
        else:
            places = frame.from_pixels(state.landmarks)
            misfit = frame.vectors_from_pixels(project(state.fit) - state.landmarks)
            fed_back = jnp.concatenate([1 - state.visibility[:, None], jnp.tanh(20 * misfit)], 1)
            hints = jnp.concatenate([3 * places, fed_back * config.feedback], 1)

        fresh = self.whole_face or config.turn_upright
        pyramid = [sample_view(crop, frame, side, resolution)] if fresh else list(state.views)
        while len(pyramid) <= max(level for level, _ in config.patches):
            pyramid.append(halve(pyramid[-1]))
        hidden, lighting = self.embed_bias, []
        for (level, size), embed in zip(config.patches, self.embed, strict=True):
            patches = sample_patches(pyramid[level], places * (resolution / 2**level), size)
            patches = patches.reshape(len(places), -1)
            mean = patches.mean(1, keepdims=True)
            variance = jnp.mean((patches - mean) ** 2, 1, keepdims=True) + 16.0
            hidden = hidden + _by_group((patches - mean) * lax.rsqrt(variance), embed)
            lighting += [jnp.log(jnp.maximum(mean + 8, 1)) * 2, jnp.log(variance) / 2]
        # Brightness and contrast relative to the rest of the face tell hair and glasses from skin.
        light = jnp.concatenate(lighting, 1)
        hidden = hidden + matmul(
            jnp.concatenate([hints, light - light.mean(0)], 1), self.embed_hints
        )

        tokens = _by_group(jax.nn.relu(hidden) * (1 + 3 * self.embed_gain), self.narrow)
        if state.memory is not None:
            tokens = tokens + 0.7 * state.memory
        for block in self.blocks:
            tokens = block(tokens)
        local = einsum("tc,tck->tk", tokens, self.specialise)
        summary = jnp.concatenate([local.ravel(), state.context])
        context = jax.nn.silu(matmul(summary, self.gather) + self.gather_bias)
        return Features(
            jnp.zeros((len(state.landmarks), 0)) if self.whole_face else local,
            context,
            frame,
            tuple(pyramid),
            None if self.whole_face else tokens,
        )


def init_learned_descriptor(
    rng: np.random.Generator, config: StageConfig, points: int, context_in: int, colours: int = 1
) -> LearnedDescriptor:
    """Random weights, for that many landmarks, features of the last stage's context, and colours."""
    tokens, patches = config.grid**2 or points, config.patches
    hidden, channels, local = config.hidden, config.channels, config.local
    groups = math.gcd(config.groups, tokens)  # the runs must be equal

    def normal(rows: int, columns: int, gain: float = 1.0) -> Array:
        return jnp.asarray(rng.normal(0, gain / np.sqrt(rows), (rows, columns)), jnp.float32)

    def grouped(rows: int, columns: int, gain: float = 1.0) -> Array:
        shared = normal(rows, columns, gain)
        return shared if groups == 1 else jnp.tile(shared, (groups, 1, 1))

    def zeros(*shape: int) -> Array:
        return jnp.zeros(shape, jnp.float32)

    return LearnedDescriptor(
        tuple(grouped(colours * size**2, hidden, 0.7) for _, size in patches),
        normal(HINTS + 2 * len(patches), hidden, 0.5),
        zeros(tokens, hidden),
        zeros(tokens, hidden),
        grouped(hidden, channels),
        tuple(
            Block(
                zeros(tokens, tokens),
                grouped(channels, hidden),
                zeros(tokens, hidden),
                grouped(hidden // 2, channels, 0.5),
            )
            for _ in range(config.blocks)
        ),
        jnp.tile(normal(channels, local), (tokens, 1, 1)),
        normal(tokens * local + context_in, config.context),
        zeros(config.context),
        config,
    )
