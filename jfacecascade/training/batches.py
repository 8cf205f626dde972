"""Seeded batches of training samples from several label files."""

import collections
import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jfacecascade.geometry.layouts import EYES, IBUG68
from jfacecascade.image.crops import Crop
from jfacecascade.io.checksums import checksum_of
from jfacecascade.io.images import read_image
from jfacecascade.io.labels.table import NO_POSITION, VISIBLE, Labels
from jfacecascade.pytree import Struct
from jfacecascade.runtime.threads import map_in_order
from jfacecascade.training.augment import (
    BOX_PER_EXTENT,
    Augmentation,
    Portrait,
    augment_background,
    augment_face,
    extent,
)

# Of a sample's side. Faces are kept no larger, so that one bilinear warp does not alias.
STORED_EXTENT = 13 / 16
PARTS = (*EYES, IBUG68.group("inner_lips"))


class Batch(Struct):
    """Samples with their targets, padded to the largest layout among the sources."""

    crop: Crop
    box: Float[Array, "B 4"]
    side: Float[Array, "B"]
    source: Int[Array, "B"]
    is_face: Bool[Array, "B"]
    points: Float[Array, "B D 2"]
    has_position: Bool[Array, "B D"]
    visible: Float[Array, "B D"]  # 0 or 1, or a teacher's probability
    visibility_known: Bool[Array, "B D"]
    self_occluded: Float[Array, "B D"]  # the same, for a point that is hidden


@dataclasses.dataclass(frozen=True)
class Source:
    """A label file's part in training."""

    labels: Labels
    share: float = 1.0  # of the samples, relative to the other sources
    background_share: float = 0.0  # the same, for samples without a face
    # Points from brow to chin that set each face's box, where the labelled ones do not span it.
    outlines: Float[np.ndarray, "N P 2"] | None = None
    are_faces: bool = True  # if not, they are what a detector took for faces
    # Sources with the same name place their points alike. "" is how the model places them.
    convention: str = ""
    # In place of the flags, which cannot tell doubt, nor give a place to what the head hides.
    visibility: Float[np.ndarray, "N D"] | None = None
    self_occlusion: Float[np.ndarray, "N D"] | None = None

    @property
    def extents(self) -> Float[np.ndarray, "N P 2"]:
        return self.labels.points if self.outlines is None else self.outlines

    def __getitem__(self, faces: Any) -> "Source":
        rows: dict[str, Any] = {
            k: v[faces] for k, v in vars(self).items() if isinstance(v, np.ndarray | Labels)
        }
        return dataclasses.replace(self, **rows)

    def occlusion(self, face: int) -> tuple[Float[np.ndarray, "D"], Float[np.ndarray, "D"], bool]:
        """Whether each point is visible, whether the head is what hides it, and whether that is known."""
        if self.visibility is not None and self.self_occlusion is not None:
            return self.visibility[face], self.self_occlusion[face], True
        flags, known = self.labels.flags[face], self.labels.visibility_labelled[face]
        return flags == VISIBLE, (flags == NO_POSITION) & known, known


class Sampler:
    """Makes batches. It keeps at most `cached_faces` small faces in memory."""

    def __init__(
        self,
        sources: Sequence[Source],
        settings: Augmentation,
        cached_faces: int = 2_000,
        colour: bool = False,
    ) -> None:
        self.sources, self.settings = sources, settings
        self.colour, self._cached_faces = colour, cached_faces
        self._cache: collections.OrderedDict[tuple[int, int], Any] = collections.OrderedDict()
        layouts = [source.labels.layout for source in sources if source.labels.layout]
        self._mirrors = [np.array(layout.mirror, int) for layout in layouts]
        self._parts = [layout.members(*PARTS) for layout in layouts]
        self.point_count = max(source.labels.points.shape[1] for source in sources)
        self.face_count = sum(len(source.labels) for source in sources)

    def varied(self, shares: Sequence[float], settings: Augmentation) -> "Sampler":
        """A sampler of the same faces, which keeps them in memory only once."""
        other = copy.copy(self)
        other.sources = [
            dataclasses.replace(own, share=share)
            for own, share in zip(self.sources, shares, strict=True)
        ]
        other.settings = dataclasses.replace(
            settings, side=self.settings.side, occluders=self.settings.occluders
        )
        return other

    def describe(self) -> dict[str, Any]:
        """All that decides the samples, wherever the files lie."""

        def content(source: Source) -> tuple[Any, ...]:
            own = source.labels
            images = np.array(list(map_in_order(checksum_of, own.paths)))
            shares = source.share, source.background_share, source.are_faces
            return (
                images,
                own.points,
                own.flags,
                own.visibility_labelled,
                source.outlines is None,
                shares,
                (source.convention, source.visibility, source.self_occlusion),
            )

        return {
            "data": list(map(content, self.sources)),
            "augmentation": (self.settings, self.colour),
        }

    def _face(self, source: int, face: int) -> Portrait:
        if (found := self._cache.get((source, face))) is None:
            found = self.portrait(source, face)
            self._cache[source, face] = found
            if len(self._cache) > self._cached_faces:
                self._cache.popitem(last=False)
        return found

    def portrait(self, source: int, face: int) -> Portrait:
        """Read a face anew."""
        labels = self.sources[source].labels
        image = read_image(labels.paths[face], grey=not self.colour)
        outline = self.sources[source].extents[face]
        centre, size = extent(outline)
        low = (
            np.clip(centre - 1.5 * size.max(), 0, np.array(image.shape[1::-1]) - 8)
            .clip(0)
            .astype(int)
        )
        high = np.maximum(centre + 1.5 * size.max(), low + 8).astype(int)
        window = image[low[1] : high[1], low[0] : high[0]]
        zoom = min(STORED_EXTENT * self.settings.side / float(size.max()), 1.0)
        picture = cv2.resize(window, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        matrix = np.diag([zoom, zoom, 1.0])
        matrix[:2, 2] = (0.5 - low) * zoom - 0.5
        points, outline = (own * zoom + matrix[:2, 2] for own in (labels.points[face], outline))
        weights = self._parts[source] * np.isfinite(points[:, 0])
        with np.errstate(invalid="ignore"):
            parts = weights @ np.nan_to_num(points) / weights.sum(1, keepdims=True)
        parts[:2] = np.where(np.isnan(parts[:2]), parts[1::-1], parts[:2])  # a profile has one eye
        placed = outline[np.isfinite(outline[:, 0])]
        return Portrait(picture, points, placed, parts, self._mirrors[source], matrix)

    def read_all(self) -> None:
        """Fill the cache, so that the workers share it."""
        faces = [(n, face) for n, own in enumerate(self.sources) for face in range(len(own.labels))]
        collections.deque(map_in_order(lambda face: self._face(*face), faces), 0)

    def random_batch(self, rng: np.random.Generator, size: int) -> Batch:
        """Samples drawn by the sources' shares."""
        shares = np.array(
            [[source.share, source.background_share] for source in self.sources]
        ).ravel()
        sources, background = np.divmod(rng.choice(len(shares), size, p=shares / shares.sum()), 2)
        faces = rng.integers(np.array([len(source.labels) for source in self.sources])[sources])
        return self.batch(rng, sources, faces, background == 0)

    def batch_in_order(
        self, rng: np.random.Generator, first: int, size: int, repeats: int
    ) -> Batch:
        """Samples `first` onward, in a list of `repeats` samples of each face in turn."""
        bounds = np.cumsum([0] + [len(source.labels) for source in self.sources])
        positions = (first + np.arange(size)) // repeats % self.face_count
        sources = np.searchsorted(bounds, positions, "right") - 1
        return self.batch(rng, sources, positions - bounds[sources], np.ones(size, bool))

    def batch(
        self, rng: np.random.Generator, sources: np.ndarray, faces: np.ndarray, is_face: np.ndarray
    ) -> Batch:
        """One sample of each given face, or of its background."""
        size, side = len(faces), self.settings.side
        pixels = np.empty((size, side, side, *[3] * self.colour), np.uint8)
        boxes, sides = np.empty((size, 4), np.float32), np.empty(size, np.float32)
        points = np.full((size, self.point_count, 2), np.nan, np.float32)
        visible, self_occluded = np.zeros((2, size, self.point_count), np.float32)
        known = np.zeros((size, self.point_count), bool)
        for row, (source, face) in enumerate(zip(sources.tolist(), faces.tolist(), strict=True)):
            augment = augment_face if is_face[row] else augment_background
            sample = augment(rng, self.settings, self._face(source, face))
            pixels[row], boxes[row], sides[row] = sample.pixels, sample.box, sample.side
            if is_face[row]:
                seen, by_head, labelled = self.sources[source].occlusion(face)
                own, seen = np.s_[row, : len(seen)], seen[sample.order]
                points[own], known[own] = sample.points, sample.covered | labelled
                visible[own] = seen * ~sample.covered
                # What hides a point that was in sight is the thing that was pasted on.
                self_occluded[own] = by_head[sample.order] * np.where(sample.covered, 1.0 - seen, 1)
        ones = np.ones((size, 2), np.float32)
        crop = Crop(pixels, 0 * ones, ones[:, 0], side * ones)  # type: ignore[arg-type]
        has_position = np.isfinite(points[..., 0])
        arrays = (
            boxes,
            sides,
            sources.astype(np.int32),
            is_face & np.array([source.are_faces for source in self.sources])[sources],
            np.nan_to_num(points),
            has_position,
        )
        return Batch(crop, *arrays, visible, known, self_occluded)  # type: ignore[arg-type]


def mean_shape(source: Source) -> Float[np.ndarray, "D 2"]:
    """The mean of the faces and their mirror images, in the units of a typical box."""
    labels = source.labels
    assert labels.layout is not None
    centre, size = extent(source.extents)
    shapes = (labels.points - centre[:, None]) / size.max(1)[:, None, None]
    if labels.layout.mirror:
        shapes = np.concatenate([shapes, shapes[:, list(labels.layout.mirror)] * [-1, 1]])
    return (np.nanmean(shapes, 0) / BOX_PER_EXTENT + [0, 0.05]).astype(np.float32)
