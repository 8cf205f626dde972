"""ICT-FaceKit's 53 expressions, the network that reads those of the face, and action units."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jfacecascade._xla import einsum, matmul
from jfacecascade.geometry.frames import Frame
from jfacecascade.head.gauss_newton import with_gradient_of
from jfacecascade.head.perceptron import Perceptron, grey_patch, init_perceptron, normalised
from jfacecascade.image.crops import Crop
from jfacecascade.pytree import Struct


def both_sides(*stems: str) -> tuple[str, ...]:
    return tuple(f"{stem}_{side}" for stem in stems for side in "LR")


# Those that 68 points show, and that a shape model has. They come first.
FITTED = (
    "jawOpen",
    *both_sides("mouthSmile"),
    "mouthPucker",
    *both_sides("eyeBlink", "browInnerUp", "browOuterUp", "browDown"),
)
LOOKS = both_sides("eyeLookDown", "eyeLookIn", "eyeLookOut", "eyeLookUp")
NAMES = (
    *FITTED,
    *both_sides("cheekPuff", "cheekSquint"),
    *LOOKS,
    *both_sides("eyeSquint", "eyeWide"),
    *("jawForward", "jawLeft", "jawRight", "mouthClose"),
    *both_sides("mouthDimple", "mouthFrown"),
    *("mouthFunnel", "mouthLeft"),
    *both_sides("mouthLowerDown", "mouthPress"),
    *("mouthRight", "mouthRollLower", "mouthRollUpper", "mouthShrugLower", "mouthShrugUpper"),
    *both_sides("mouthStretch", "mouthUpperUp", "noseSneer"),
)
OF_THE_FACE = tuple(name for name in NAMES if not name.startswith("eye"))
EYE_RANGE = 35.0  # degrees at which an `eyeLook` is 1

# Each action unit as a sum of expressions, whose two sides are averaged.
ACTION_UNITS: Mapping[str, Mapping[str, float]] = {
    "AU01": {"browInnerUp": 1},
    "AU02": {"browOuterUp": 1},
    "AU04": {"browDown": 1},
    "AU05": {"eyeWide": 1},
    "AU06": {"cheekSquint": 1},
    "AU07": {"eyeSquint": 1},
    "AU09": {"noseSneer": 1},
    "AU10": {"mouthUpperUp": 1},
    "AU12": {"mouthSmile": 1},
    "AU14": {"mouthDimple": 1},
    "AU15": {"mouthFrown": 1},
    "AU17": {"mouthShrugLower": 1},
    "AU20": {"mouthStretch": 1},
    "AU23": {"mouthPress": 1},
    "AU25": {"jawOpen": 1.5, "mouthLowerDown": 0.7, "mouthUpperUp": 0.5, "mouthFunnel": 0.4},
    "AU26": {"jawOpen": 1},
    "AU28": {"mouthRollLower": 0.5, "mouthRollUpper": 0.5},
    "AU45": {"eyeBlink": 1},
}
_STEMS = [name.split("_")[0] for name in NAMES]
_UNIT_WEIGHTS = np.array(
    [[sums.get(stem, 0) / _STEMS.count(stem) for stem in _STEMS] for sums in ACTION_UNITS.values()],
    np.float32,
)

# Where wrinkles, teeth and lips are looked for: the mean of some landmarks, and a shift down in mm.
SITES = (
    ((21, 22), -8),
    ((27, 28, 29), 0),
    ((0, 36, 36), 5),
    ((16, 45, 45), 5),
    ((31, 48), -5),
    ((35, 54), -5),
    ((48, 60, 61, 67), 0),
    ((54, 64, 63, 65), 0),
    ((62, 66), 0),
    ((57, 8), -2),
)
SITE_SIDE, SITE_MM, SITE_FEATURES = 14, 2.2, 24
_SITE_WEIGHTS = np.array(
    [np.bincount(own, minlength=68) / len(own) for own, _ in SITES], np.float32
)
_SITE_SHIFTS = np.array([(0, down) for _, down in SITES], np.float32)


def action_units(expression: Float[Any, "*faces 53"]) -> Float[Any, "*faces U"]:
    return (expression[..., None, :] * _UNIT_WEIGHTS).sum(-1).clip(0, 1)


def looks(gaze: Float[Array, "3"]) -> Float[Array, "8"]:
    """`LOOKS`, for a gaze in the head's own frame. The subject's left is +x."""
    left, up = jnp.degrees(jnp.arctan2(gaze[:2], gaze[2])) / EYE_RANGE
    free = jnp.array([-up, -up, -left, left, left, -left, up, up])
    return with_gradient_of(jnp.clip(free, 0, 1), free)


class FaceNetwork(Struct, kind="face network"):
    """Reads `OF_THE_FACE` from where the 68 points lie, and from patches among them."""

    embed: Float[Array, "S _ F"]
    perceptron: Perceptron

    def __call__(
        self,
        crop: Crop,
        frame: Frame,
        landmarks: Float[Array, "68 2"],
        offsets: Float[Array, "68 2"],
        visibility: Float[Array, "68"],
        nose: Float[Array, "3"],
    ) -> Float[Array, "39"]:
        """Log odds. `frame` is upright and in millimetres, as are the points' `offsets` from a mean head's."""

        def site(centre: Float[Array, "2"]) -> Float[Array, "_"]:
            patch = grey_patch(crop, frame.replace(origin=centre), SITE_SIDE, SITE_MM)
            # Against the skin's brightness, so that a smooth cheek stays smooth.
            relative = 6 * (patch - patch.mean()) / (patch.mean() + 20)
            return jnp.append((relative + normalised(patch)) / 2, 1)

        centres = matmul(_SITE_WEIGHTS, landmarks)
        patches = jax.vmap(site)(centres + frame.vectors_to_pixels(jnp.asarray(_SITE_SHIFTS)))
        seen = jax.nn.relu(einsum("sp,spf->sf", patches, self.embed))
        seen *= jnp.sum(_SITE_WEIGHTS * visibility, 1, keepdims=True)
        return 2 * self.perceptron(seen, offsets / 2, 6 * nose)[0] - 3


def init_face_network(rng: np.random.Generator, width: int = 192) -> FaceNetwork:
    embed = rng.normal(0, 1 / SITE_SIDE, (len(SITES), SITE_SIDE**2 + 1, SITE_FEATURES))
    inputs = len(SITES) * SITE_FEATURES + 2 * 68 + 3
    return FaceNetwork(
        jnp.asarray(embed), init_perceptron(rng, inputs, width, width, len(OF_THE_FACE))
    )
