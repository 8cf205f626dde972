"""What the cascade and the multi-view method have in common."""

from jaxtyping import Array, ArrayLike, Float, Real

from jfacecascade.image.crops import Crop
from jfacecascade.pytree import Struct

Image = Real[ArrayLike, "H W *rgb"] | Crop


class Assessment(Struct):
    """What a learned model says about its own answer."""

    log_error: Float[Array, "D"]  # of the expected error in pixels
    self_occlusion: Float[Array, "D"]  # log odds that a hidden point is hidden by the head itself
    score: Float[Array, ""]  # log odds that this is a face and the fit is good
