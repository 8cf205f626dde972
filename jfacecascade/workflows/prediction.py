"""`predict`: crops on the host, then the cascade in chunks of a few fixed sizes on every core or device."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8

from jfacecascade.errors import InputError
from jfacecascade.files.programs import kept_jit
from jfacecascade.geometry.crops import CROP_SIDE, Crop, crop_face_on_host
from jfacecascade.methods.cascade import Model
from jfacecascade.methods.faces import Faces, analyse_face
from jfacecascade.methods.pipeline import CANDIDATE, is_face
from jfacecascade.workflows.checks import checked_boxes, checked_images, checked_model
from jfacecascade.workflows.detection import detect_one, shipped_detector
from jfacecascade.workflows.parallel import core_count, map_in_order

CPU_BATCH, ACCELERATOR_BATCH = 32, 1024


class FaceInImage(NamedTuple):
    """A face that is cut out and waits for the cascade."""

    pixels: UInt8[np.ndarray, "S S"]
    place: Float[np.ndarray, "9"]  # the box, then the crop's origin, step and image size


_NO_FACE = FaceInImage(np.zeros((CROP_SIDE, CROP_SIDE), np.uint8), np.ones(9, np.float32))


def cut_out(image: UInt8[np.ndarray, "H W *rgb"], box: Float[np.ndarray, "4"]) -> FaceInImage:
    pixels, origin, step = crop_face_on_host(image, box)
    return FaceInImage(
        pixels, np.array([*box, *origin, step, image.shape[1], image.shape[0]], np.float32)
    )


@kept_jit
def _analyse_crops(
    model: Model, pixels: UInt8[Array, "B S S"], places: Float[Array, "B 9"]
) -> dict[str, Any]:
    crops = Crop(pixels, places[:, 4:6], places[:, 6], places[:, 7:])
    faces = jax.vmap(analyse_face, (None, 0, 0))(model, crops, places[:, :4])
    return {name: field for name, field in vars(faces).items() if name != "expression_names"}


def join(parts: Sequence[Faces]) -> Faces:
    return (
        parts[0]
        if len(parts) == 1
        else jax.tree.map(lambda *fields: np.concatenate(fields), *parts)
    )


class Predictor:
    """A model placed on devices, ready for any number of faces."""

    def __init__(
        self,
        model: Model,
        batch_size: int | None = None,
        devices: Sequence[jax.Device] | None = None,
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError("batch_size must be at least 1")
        self.model, self.devices = checked_model(model), list(devices or jax.local_devices())
        on_cpu = self.devices[0].platform == "cpu"
        self.batch_size = batch_size or (CPU_BATCH if on_cpu else ACCELERATOR_BATCH)
        self.workers = max(core_count(), len(self.devices))
        self.chunks_at_once = self.workers if on_cpu else 2 * len(self.devices)
        # Few sizes, so that little is compiled; short chunks are padded to the next.
        self._sizes = [
            size for size in ((1, 6) if on_cpu else (8, 128)) if size < self.batch_size
        ] + [self.batch_size]
        self._turns = itertools.cycle(self.devices)
        self._copies: dict[jax.Device, Model] = {}

    def _next_copy(self) -> Model:
        device = next(self._turns)
        if device not in self._copies:
            leaf = self.model.mean_shape
            there = isinstance(leaf, jax.Array) and leaf.devices() == {device}
            self._copies[device] = self.model if there else jax.device_put(self.model, device)
        return self._copies[device]

    def analyse(self, faces: Sequence[FaceInImage]) -> Faces:
        """The cascade's answers as NumPy arrays. Several threads may call this at once."""
        parts = [] if faces else [self._analyse_chunk([_NO_FACE], self._sizes[0])[:0]]
        while faces:
            # Padding is worth it when it at most doubles the work.
            size = max([self._sizes[0], *(size for size in self._sizes if size <= 2 * len(faces))])
            parts.append(self._analyse_chunk(faces[:size], size))
            faces = faces[size:]
        return join(parts)

    def _analyse_chunk(self, faces: Sequence[FaceInImage], size: int) -> Faces:
        padded = [*faces, *[faces[0]] * (size - len(faces))]
        fields = _analyse_crops(self._next_copy(), *map(np.array, zip(*padded, strict=True)))
        on_host: dict[str, Any] = {
            name: field if field is None else np.asarray(field)[: len(faces)]
            for name, field in fields.items()
        }
        return Faces(**on_host, expression_names=self.model.shape_model.expression_names)

    def candidates(
        self, image: UInt8[np.ndarray, "H W *rgb"]
    ) -> tuple[list[FaceInImage], Float[np.ndarray, "K"]]:
        """What the detector takes for faces, cut out, with its confidence in each."""
        boxes, confidence = detect_one(shipped_detector(next(self._turns)), image, CANDIDATE)
        return [cut_out(image, box) for box in boxes], confidence

    def analyse_images(self, found: Sequence[tuple[list[FaceInImage], np.ndarray | None]]) -> Faces:
        """The faces of several images. Those that come with a confidence are detections, and may be dropped."""
        faces = self.analyse([face for own, _ in found for face in own])
        faces = faces.replace(
            image_index=np.repeat(
                np.arange(len(found), dtype=np.int32), [len(own) for own, _ in found]
            )
        )
        if all(confidence is None for _, confidence in found):
            return faces
        confidence = np.concatenate(
            [np.full(len(own), 1.0) if given is None else given for own, given in found]
        )
        return faces[is_face(confidence, faces.score)]


def predict(
    model: Model,
    images: Any,
    boxes: Any = None,
    *,
    batch_size: int | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> Faces:
    """The faces in images on the host, as NumPy arrays, in the order of the images.

    Args:
        images: a list of uint8 RGB or grey arrays of any sizes, or one array (N, H, W[, 3]).
        boxes: per image, x, y, width, height, of shape (4,) or (K, 4). Each box gives one face.
            Without them the built-in detector finds the faces.
        batch_size: faces per compiled call; by default 32 on a CPU and 1024 on an accelerator.
        devices: by default all local ones.

    Example:
        faces = jfc.predict(jfc.load("default"), [jfc.read_image("photo.jpg")])
    """
    predictor, images = Predictor(model, batch_size, devices), checked_images(images)
    jobs: list[tuple[int, Any]]
    if boxes is None:
        jobs = [(index, None) for index in range(len(images))]
    else:
        jobs = [
            (index, box)
            for index, own in enumerate(checked_boxes(boxes, len(images)))
            for box in own
        ]

    def run(group: list[Any]) -> Faces:
        found = [
            predictor.candidates(images[i]) if box is None else ([cut_out(images[i], box)], None)
            for i, box in group
        ]
        faces = predictor.analyse_images(found)
        return faces.replace(
            image_index=np.array([index for index, _ in group], np.int32)[faces.image_index]
        )

    # Detecting takes several times longer than the cascade, so its groups are smaller to share the cores.
    size = (
        predictor.batch_size
        if boxes is not None
        else max(min(predictor.batch_size, len(jobs) // predictor.workers), 1)
    )
    groups = [jobs[first : first + size] for first in range(0, max(len(jobs), 1), size)]
    return join(list(map_in_order(run, groups, min(predictor.workers, len(groups)))))
