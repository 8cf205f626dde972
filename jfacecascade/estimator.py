"""What the cascade and the multi-view method have in common."""

import dataclasses
from typing import TYPE_CHECKING

from jaxtyping import Array, ArrayLike, Float, Real

from jfacecascade.descriptors.features import State
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.frames import Frame
from jfacecascade.geometry.layouts import Layout
from jfacecascade.head.details import DetailModel, Details
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.image.crops import Crop, Cropping
from jfacecascade.provenance import Provenance
from jfacecascade.pytree import Struct, static

Image = Real[ArrayLike, "H W *rgb"] | Crop


class Assessment(Struct):
    """What a learned model says about its own answer."""

    log_error: Float[Array, "D"]  # of the expected error in pixels
    self_occlusion: Float[Array, "D"]  # log odds that a hidden point is hidden by the head itself
    score: Float[Array, ""]  # log odds that this is a face and the fit is good


class Estimator(Struct):
    """A checkpoint for landmarks. All that predicts, tracks or evaluates knows it by this alone."""

    provenance: Provenance = static(default=Provenance(), kw_only=True)
    detector: str = static(default="detector", kw_only=True)  # the shipped one that goes with it
    detail_model: DetailModel | None = dataclasses.field(default=None, kw_only=True)

    if TYPE_CHECKING:  # fields of every subclass

        @property
        def shape_model(self) -> ShapeModel: ...

        @property
        def layout(self) -> Layout: ...

    @property
    def cropping(self) -> Cropping:
        return Cropping()

    @property
    def has_score(self) -> bool:
        """Whether `observe` gives an assessment."""
        return False

    def observe(
        self,
        image: Image,
        box: Float[Array, "4"],
        camera: Camera | None,
        frame: Frame | None = None,
    ) -> tuple[State, Assessment | None]:
        """The answer for a box. `frame` says where the face is expected, and how it is rolled."""
        raise NotImplementedError

    def details(self, crop: Crop, state: State) -> Details | None:
        if self.detail_model is None:
            return None
        return self.detail_model(
            self.shape_model, crop, state.landmarks, state.visibility, state.fit
        )

    @property
    def starts_coarsely(self) -> bool:
        """Whether `observe` is `coarse` and then `refine`, so that a video can reuse the first."""
        return False

    def coarse(self, image: Image, frame: Frame) -> State:
        raise NotImplementedError

    def refine(
        self, image: Image, box: Float[Array, "4"], coarse: State
    ) -> tuple[State, Assessment | None]:
        raise NotImplementedError

    def frame_of(self, points: Float[Array, "D 2"]) -> Frame:
        """A frame that moves steadily with a face's points."""
        raise NotImplementedError
