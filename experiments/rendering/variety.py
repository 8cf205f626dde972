"""Random expressions, poses and gazes, with more of the rare ones than photos have."""

import numpy as np

from jfacecascade.head.expressions import EYE_RANGE

# Each theme's share, and the range of each coefficient. A name without a side moves both.
THEMES = {
    "rest": (0.14, {}),
    "scream": (
        0.14,
        {
            "jawOpen": (0.55, 1.0),
            "mouthStretch": (0, 0.8),
            "mouthUpperUp": (0, 0.8),
            "mouthLowerDown": (0, 0.6),
            "noseSneer": (-0.5, 0.8),
            "browDown": (-1, 1),
            "eyeSquint": (-0.5, 1),
        },
    ),
    "surprise": (
        0.08,
        {
            "jawOpen": (0.1, 0.9),
            "mouthFunnel": (-0.5, 0.6),
            "browInnerUp": (0.4, 1),
            "browOuterUp": (0.3, 1),
            "eyeWide": (0.2, 1),
        },
    ),
    "grin": (
        0.12,
        {
            "mouthSmile": (0.4, 1),
            "mouthUpperUp": (0, 0.6),
            "mouthLowerDown": (0.1, 0.8),
            "cheekSquint": (0, 0.8),
            "eyeSquint": (0, 0.7),
        },
    ),
    "laugh": (
        0.07,
        {
            "mouthSmile": (0.5, 1),
            "jawOpen": (0.15, 0.7),
            "mouthUpperUp": (0, 0.5),
            "cheekSquint": (0.2, 1),
            "eyeSquint": (0, 1),
        },
    ),
    "speech": (
        0.1,
        {"jawOpen": (0.05, 0.5), "mouthPucker": (-1, 0.7), "mouthFunnel": (-1, 0.6)},
    ),
    "disgust": (
        0.06,
        {
            "noseSneer": (0.3, 1),
            "mouthUpperUp": (-0.3, 0.8),
            "browDown": (0.2, 1),
            "cheekSquint": (-0.3, 0.8),
            "eyeSquint": (0, 0.9),
        },
    ),
    "sorrow": (
        0.06,
        {
            "mouthFrown": (0.3, 1),
            "browInnerUp": (0, 1),
            "browDown": (-0.3, 0.7),
            "mouthShrugLower": (0, 0.8),
        },
    ),
    "anger": (
        0.05,
        {
            "browDown": (0.3, 1),
            "eyeSquint": (0, 0.9),
            "mouthPress": (-0.2, 1),
            "mouthShrugLower": (-0.3, 0.7),
        },
    ),
    "fear": (
        0.04,
        {
            "mouthStretch": (0.3, 1),
            "browInnerUp": (0.2, 1),
            "browDown": (-0.4, 0.6),
            "eyeWide": (-0.2, 0.9),
            "jawOpen": (-0.1, 0.3),
            "mouthLowerDown": (0, 0.6),
        },
    ),
    "pressed lips": (
        0.03,
        {"mouthPress": (0.3, 1), "mouthRollLower": (-0.3, 0.7), "mouthRollUpper": (-0.3, 0.7)},
    ),
    "any": (0.11, {}),
}
CREASES = (
    ("browDown",),
    ("browInnerUp", "browOuterUp"),
    ("noseSneer",),
    ("cheekSquint",),
    ("mouthSmile", "noseSneer", "mouthUpperUp"),
    ("mouthShrugLower",),
)


def random_expression(rng, names):
    shares, ranges = zip(*THEMES.values(), strict=True)
    theme = rng.choice(len(shares), p=shares)
    stems = np.array([name.split("_")[0] for name in names])
    values, free = np.zeros(len(names), np.float32), np.unique(stems)
    free = [stem for stem in free if not stem.startswith(("eyeLook", "eyeBlink", "mouthClose"))]
    extra = rng.choice(free, 3 if list(THEMES)[theme] == "any" else rng.integers(2), replace=False)
    for stem, bounds in (dict.fromkeys(extra, (0.1, 0.9)) | ranges[theme]).items():
        own = stems == stem
        lopsided = rng.normal(1, 0.4 if rng.random() < 0.15 else 0.08, own.sum())
        values[own] = rng.uniform(*bounds) * lopsided
    blinks = (0, 0), (1, 1), (1, rng.uniform(0, 0.25)), [rng.random()] * 2
    values[stems == "eyeBlink"] = rng.permutation(blinks[rng.choice(4, p=(0.62, 0.15, 0.1, 0.13))])
    # A lid that is shut can be neither narrowed nor widened.
    for stem in ("eyeSquint", "eyeWide"):
        values[stems == stem] *= 1 - values[stems == "eyeBlink"]
    return values.clip(0, 1)


def crease_depths(rng, names, expression):
    """Of each kind of wrinkle, on the right and the left. Young skin makes few."""
    by_name = dict(zip(names, expression, strict=True))
    depths = [
        [
            max(by_name.get(stem) or by_name.get(f"{stem}_{side}", 0) for stem in stems)
            for side in "RL"
        ]
        for stems in CREASES
    ]
    return np.array(depths) * rng.uniform(0.15, 1.2) * rng.uniform(0.6, 1.2, (len(CREASES), 1))


def random_gaze(rng, rotation):
    """A unit vector in the head's frame. Many people look into the lens."""
    lens = rotation[2]
    if lens[2] > np.cos(np.radians(EYE_RANGE)) and rng.random() < 0.3:
        return lens
    across, up = np.tan(np.radians(rng.normal((0, -3), (16, 11)).clip(-EYE_RANGE, EYE_RANGE)))
    return np.array([across, up, 1]) / np.linalg.norm([across, up, 1])


def random_turn(rng):
    """Pitch and yaw in degrees."""
    pitch = rng.uniform(-55, 45) if rng.random() < 0.55 else rng.normal(-3, 13)
    return pitch, rng.uniform(-95, 95) if rng.random() < 0.55 else rng.normal(0, 22)
