"""Telling a face on its side or head from an upright one, which the detector cannot.

The cascade half believes in such a face as it stands, and believes far more once it starts turned.
"""

import math
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

UPRIGHT = (1.0, 0.0)  # the direction of a face's x axis in the image
QUARTER_TURNS = np.array([[0, 1], [-1, 0], [0, -1]], np.float32)
# Under this score the other turns are tried, and one wins by this much in log odds. Both were chosen
# on validation faces.
SURE, MARGIN = 0.9933, 1.0


def beats_upright(turned: Float[Any, "*K"], upright: Float[Any, "*K"]) -> Bool[Any, "*K"]:
    """Compare two scores, for NumPy and JAX arrays alike."""
    return turned * (1 - upright) > math.exp(MARGIN) * upright * (1 - turned)
