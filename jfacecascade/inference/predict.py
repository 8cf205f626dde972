"""`predict`: crops on the host, then the cascade in chunks of a few fixed sizes on every core or device."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8

from jfacecascade._xla import CPU_FACES
from jfacecascade.detector.network import Detector
from jfacecascade.detector.suppression import CANDIDATE, MIN_SCORE, are_faces
from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces, analyse_face
from jfacecascade.geometry.cameras import Camera
from jfacecascade.image.crops import Crop, Cropping, crop_face_on_host
from jfacecascade.image.pixels import to_grey_on_host
from jfacecascade.inference.checks import (
    checked_boxes,
    checked_detector,
    checked_images,
    checked_model,
)
from jfacecascade.inference.detect import detect_one, shipped_detector
from jfacecascade.io.cameras import assumed_lens, lens_of
from jfacecascade.io.trace_cache import kept_jit
from jfacecascade.runtime.batching import grouped, padded_chunks
from jfacecascade.runtime.devices import mesh_of, over_devices
from jfacecascade.runtime.packing import Packed, aligned_pixels, pack, stack_cameras, unpack
from jfacecascade.runtime.threads import core_count, map_in_order

ACCELERATOR_BATCH = 1024  # the host cuts the next one out meanwhile


class FaceInImage(NamedTuple):
    """A face that is cut out and waits for the cascade."""

    pixels: UInt8[np.ndarray, "h w *rgb"]  # the crop without its rim
    place: tuple[float, ...]  # the box, then the crop's origin, step and image size
    camera: Camera
    roll: float = 0.0


# An image's faces, and the detector's confidence in them.
Found = tuple[list[FaceInImage], np.ndarray | None]


def cut_out(
    image: UInt8[np.ndarray, "H W *rgb"],
    box: Float[np.ndarray, "4"],
    cropping: Cropping,
    camera: Camera | None = None,
) -> FaceInImage:
    numbers = box.tolist()
    pixels, origin, step = crop_face_on_host(image, numbers, cropping)
    height, width = image.shape[:2]
    place = *numbers, *origin, step, width, height
    return FaceInImage(pixels, place, camera or assumed_lens(width, height))


def put_inside_rim(room: UInt8[np.ndarray, "S S *rgb"], face: FaceInImage) -> None:
    room.fill(0)
    room[1 : len(face.pixels) + 1, 1 : face.pixels.shape[1] + 1] = face.pixels


def stacked(
    faces: Sequence[FaceInImage], cropping: Cropping
) -> tuple[UInt8[np.ndarray, "B S S *rgb"], Float[np.ndarray, "B 10"]]:
    """The crops and their places as arrays."""
    pixels = aligned_pixels(len(faces), *cropping.shape)
    for room, face in zip(pixels, faces, strict=True):
        put_inside_rim(room, face)
    return pixels, np.array([(*face.place, face.roll) for face in faces], np.float32)


def as_crop(pixels: UInt8[Array, "S S *rgb"], place: Float[Array, "_"]) -> Crop:
    return Crop(pixels, place[4:6], place[6], place[7:9])


def _analyse_crops(
    model: Estimator,
    pixels: UInt8[Array, "B S S *rgb"],
    places: Float[Array, "B 10"],
    cameras: Camera | None,
) -> Packed:
    crops = jax.vmap(as_crop)(pixels, places)
    return pack(
        jax.vmap(analyse_face, (None, 0, 0, 0, 0))(
            model, crops, places[:, :4], cameras, places[:, 9]
        )
    )


_analyse_on_one_device = kept_jit(_analyse_crops)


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
        model: Estimator,
        batch_size: int | None = None,
        devices: Sequence[jax.Device] | None = None,
        min_score: float = MIN_SCORE,
        detector: Detector | None = None,
    ) -> None:
        if not 0 <= min_score <= 1:
            raise InputError("min_score must be from 0 to 1")
        if batch_size is not None and batch_size < 1:
            raise InputError("batch_size must be at least 1")
        self.model, self.devices = checked_model(model), tuple(devices or jax.local_devices())
        on_cpu, count = self.devices[0].platform == "cpu", len(self.devices)
        each = -(-batch_size // count) if batch_size else CPU_FACES if on_cpu else ACCELERATOR_BATCH
        # Few sizes, so that little is compiled; short chunks are padded to the next.
        smaller = [size for size in ((1, 6) if on_cpu else (8, 128)) if size < each]
        self._sizes = [size * count for size in (*smaller, each)]
        self.batch_size, self.workers = self._sizes[-1], max(core_count(), count)
        self.chunks_at_once = self.workers if on_cpu else 2
        self.min_score = min_score
        self._detector = None if detector is None else checked_detector(detector)
        self._detectors: dict[jax.Device, Detector] = {}
        self._turns, leaf = itertools.cycle(self.devices), model.shape_model.mean
        self._run, self._placed = _analyse_on_one_device, model
        if count > 1:
            self._run = over_devices(_analyse_crops, 1, self.devices)
            self._placed = jax.device_put(model, jax.NamedSharding(mesh_of(self.devices), jax.P()))
        elif not isinstance(leaf, jax.Array) or leaf.devices() != set(self.devices):
            self._placed = jax.device_put(model, self.devices[0])

    @property
    def detector(self) -> Detector:
        """The one given, or else the model's own; on each device in turn."""
        device = next(self._turns)
        if self._detector is None:
            return shipped_detector(device, self.model.detector)
        if device not in self._detectors:
            self._detectors[device] = jax.device_put(self._detector, device)
        return self._detectors[device]

    def analyse(self, faces: Sequence[FaceInImage], image_index: Sequence[int]) -> Faces:
        """The cascade's answers as NumPy arrays. Several threads may call this at once."""
        if not faces:
            blank = cut_out(np.zeros((1, 1), np.uint8), np.ones(4, np.float32), self.model.cropping)
            return self.analyse([blank], [0])[:0]
        cameras, parts = stack_cameras([face.camera for face in faces]), []
        known = cameras.known.any()
        for chunk, count in padded_chunks(faces, self._sizes):
            own = stack_cameras([face.camera for face in chunk]) if known else None
            packed = self._run(self._placed, *stacked(chunk, self.model.cropping), own)
            parts.append(np.asarray(packed.rows)[:count])
        return unpack(packed, np.concatenate(parts), np.array(image_index, np.int32), cameras)

    def candidates(
        self, image: UInt8[np.ndarray, "H W *rgb"], camera: Camera | None
    ) -> tuple[list[FaceInImage], Float[np.ndarray, "K"]]:
        """What the detector takes for faces, cut out, with its confidence in each."""
        grey, cropping = to_grey_on_host(image), self.model.cropping
        boxes, confidence, rolls = detect_one(self.detector, grey, CANDIDATE)
        return [
            cut_out(image if cropping.colour else grey, box, cropping, camera)._replace(roll=roll)
            for box, roll in zip(boxes, rolls.tolist(), strict=True)
        ], confidence

    def analyse_images(self, found: Sequence[Found], numbers: Iterable[int]) -> Faces:
        """The faces of some numbered images. Those that come with a confidence may be dropped."""
        cut = [face for own, _ in found for face in own]
        faces = self.analyse(
            cut, [number for number, (own, _) in zip(numbers, found, strict=True) for _ in own]
        )
        if all(confidence is None for _, confidence in found):
            return faces
        kept, end = np.ones(len(faces), bool), 0
        for own, confidence in found:
            rows = slice(end, end := end + len(own))
            if confidence is not None:
                score = None if faces.score is None else faces.score[rows]
                kept[rows] = faces.valid[rows] & are_faces(
                    faces.box[rows], confidence, score, self.min_score
                )
        return faces if kept.all() else faces[kept]


def _image_cameras(camera: Any, images: Sequence[np.ndarray]) -> list[Camera | None]:
    """From one description of a camera for all the images, or from a list with one for each."""
    lenses = (
        list(map(lens_of, camera)) if isinstance(camera, list) else [lens_of(camera)] * len(images)
    )
    if len(lenses) != len(images):
        raise InputError(f"a list of cameras needs one for each of the {len(images)} images")
    pairs = zip(lenses, images, strict=True)
    return [lens(image.shape[1], image.shape[0]) if lens else None for lens, image in pairs]


def predict(
    model: Estimator,
    images: Any,
    boxes: Any = None,
    *,
    camera: Any = None,
    min_score: float = MIN_SCORE,
    detector: Detector | None = None,
    batch_size: int | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> Faces:
    """The faces in images on the host, as NumPy arrays, in the order of the images.

    Args:
        images: a list of RGB or grey arrays of any sizes, or one array (N, H, W[, 3]); uint8, or
            floats of any usual range.
        boxes: per image, x, y, width, height, of shape (4,) or (K, 4). Each box gives one face.
            Without them the built-in detector finds the faces.
        camera: a focal length in pixels, an OpenCV calibration file or a `Camera`; or a list with
            one for each image. By default a field of view of 60° is assumed.
        min_score: detected faces with a lower `score` are dropped. Given boxes never are.
        detector: by default the one that the checkpoint names.
        batch_size: faces per compiled call; by default 16 per CPU device and 1024 per accelerator.
        devices: by default all local ones.

    Example:
        faces = jfc.predict(jfc.load("default"), [jfc.read_image("photo.jpg")])
    """
    predictor = Predictor(model, batch_size, devices, min_score, detector)
    images = checked_images(images)
    cameras = _image_cameras(camera, images)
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
            predictor.candidates(images[i], cameras[i])
            if box is None
            else ([cut_out(images[i], box, model.cropping, cameras[i])], None)
            for i, box in group
        ]
        return predictor.analyse_images(found, [index for index, _ in group])

    # A group of a few chunks wastes little on padding; smaller ones share out a short job.
    least = 1 if boxes is None else predictor.batch_size
    shares = 1 if predictor.workers == 1 else 4 * predictor.workers
    size = min(len(jobs) // (shares * least), 4 * predictor.batch_size // least)
    size = max(size, 1) * least
    groups = list(grouped(jobs, size)) or [[]]
    return join(list(map_in_order(run, groups, min(predictor.workers, len(groups)))))
