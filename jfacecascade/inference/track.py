"""The tracker over a stream of frames on the host.

The host cuts the crops and the detector's canvas, so the step is compiled once for all frame sizes.
"""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Real, UInt8

from jfacecascade.detector.network import Detector
from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces
from jfacecascade.image.pixels import to_grey_on_host
from jfacecascade.inference import track_steps as steps
from jfacecascade.inference.checks import checked_detector, checked_images, checked_model
from jfacecascade.inference.detect import shipped_detector
from jfacecascade.inference.predict import cut_out, put_inside_rim
from jfacecascade.io.cameras import assumed_lens, lens_of
from jfacecascade.runtime.packing import aligned_pixels, stack_cameras, unpack
from jfacecascade.tracker.detection import fitted, start_count
from jfacecascade.tracker.scene_cuts import scene_samples
from jfacecascade.tracker.settings import DEFAULTS, TrackerSettings
from jfacecascade.tracker.state import MOST_FACES, Slots, free_slots

# Every slot costs a little time, so there are few until a crowd comes. Each count is compiled.
SLOT_COUNTS = (8, 32, MOST_FACES)
Image = UInt8[np.ndarray, "H W *rgb"]


class Tracker:
    """Follows faces through frames that are handed over one at a time, as from a camera.

    Args:
        camera: a focal length in pixels, an OpenCV calibration file or a `Camera`.
        max_faces: at one time. Of more, the largest are followed, and `left_out` counts the rest.
        detector: by default the shipped one that the model names.
        min_score: a face with a lower `score` is lost. It replaces the one in `settings`.

    Example:
        tracker = jfc.Tracker(jfc.load("default"))
        for frame in jfc.read_video("clip.mp4"):
            faces = tracker.update(frame.image, frame.time)
    """

    def __init__(
        self,
        model: Estimator,
        *,
        camera: Any = None,
        max_faces: int = MOST_FACES,
        detector: Detector | None = None,
        min_score: float | None = None,
        settings: TrackerSettings = DEFAULTS,
    ) -> None:
        if min_score is not None:
            settings = dataclasses.replace(settings, min_score=min_score)
        slots = steps.slots_flattening(0).flatten(free_slots(0, max_faces))
        self.model, self.camera = jax.device_put(checked_model(model)), camera
        self.max_faces, self.settings, self._lens = max_faces, settings, lens_of(camera)
        detector = shipped_detector(name=model.detector) if detector is None else detector
        self._detector = jax.device_put(checked_detector(detector))
        widths = steps.TRACK.size, len(steps.free_estimate(self.model))
        self._state: Any = slots, *(np.zeros((0, width), np.float32) for width in widths)
        self._grow(SLOT_COUNTS[0])
        self._time: float | None = None
        self._rest = 0.0  # seconds until the detector is due
        self._followed: dict[int, list[float]] = {}  # by slot: centre, velocity and side

    @property
    def left_out(self) -> int:
        """How many faces beyond `max_faces` were found in the last frame."""
        return int(self._slots().left_out)

    def update(self, image: Real[np.ndarray, "H W *rgb"], time: float) -> Faces:
        """The faces seen in a frame that is shown at `time` seconds, in the order of their `track`."""
        (image,) = checked_images([image])
        # Only differences go to the device, since float32 cannot tell frames apart after some days.
        seconds = time - (time if self._time is None else self._time)
        if not 0 <= seconds < np.inf:
            raise InputError(f"time must be in seconds and never go back, as to {time} it does")
        height, width = image.shape[:2]
        camera, self._time = self._lens(width, height) if self._lens else None, time
        samples, clock = scene_samples(image), np.array([seconds, width, height, 0], np.float32)

        # Only the step knows for sure whether it needs detections, as at a cut. Then it runs again.
        for detect in (clock[0] >= self._rest, True):
            if detect:
                detected = self._cut_all(image, samples, clock)
            else:
                detected = self._no_starts
                for slot, (x, y, across, down, side) in self._followed.items():
                    self._cut(image, slot, x + across * seconds, y + down * seconds, side)
            shot = samples, clock, detected, self._crops, self._places
            state, packed, outlook = steps.step(
                self.model, camera, *self._state, *shot, settings=self.settings
            )
            due, rest, *motion = np.asarray(outlook).tolist()
            if detect or not due:
                break

        rows = np.asarray(packed.rows)
        numbers = rows[:, -1].tolist()  # `track` is the last field
        seen = sorted((n for n in range(len(rows)) if numbers[n] >= 0), key=numbers.__getitem__)
        self._state, self._rest = state, rest
        self._followed = {slot: motion[5 * slot : 5 * slot + 5] for slot in seen}
        cameras = stack_cameras([camera or assumed_lens(width, height)], len(seen))
        return unpack(packed, rows[seen], np.zeros(len(seen), np.int32), cameras)

    def _slots(self) -> Slots:
        slots, tracks, _ = self._state
        return steps.slots_flattening(len(tracks)).unflatten(np.asarray(slots))

    def _grow(self, count: int) -> None:
        """Add free slots, and room for their crops."""
        more = count - len(self._state[1])
        slots = jax.tree.map(
            lambda own, free: own if own.shape == free.shape else np.concatenate([own, free]),
            self._slots(),
            free_slots(more, 1),
        )
        tables = (np.pad(table, [(0, more), (0, 0)]) for table in self._state[1:])
        self._state = jax.device_put((steps.slots_flattening(count).flatten(slots), *tables))
        self._no_starts = jax.device_put(
            np.zeros((start_count(count), steps.START.size), np.float32)
        )
        self._crops = aligned_pixels(count + start_count(count), *self.model.cropping.shape)
        self._places = np.ones((len(self._crops), 9), np.float32)

    def _cut_all(
        self, image: Image, samples: UInt8[np.ndarray, "96 96"], clock: Float[np.ndarray, "4"]
    ) -> Float[np.ndarray, "P N"]:
        """Run the detector, and cut a crop at each start. Gives the starts at detections."""
        grey = to_grey_on_host(image)
        picture, (_, zoom, max_faces) = fitted(grey)
        found = steps.search(self._detector, picture, np.float32(zoom), max_faces=max_faces)
        options = {"scored": self.model.has_score, "settings": self.settings}
        while True:
            found_starts, counts = steps.starts(*self._state[:2], samples, clock, found, **options)
            clock[3], faces = np.asarray(counts)
            if (wanted := min(faces, self.max_faces)) <= len(self._state[1]):
                break
            self._grow(next(count for count in SLOT_COUNTS if count >= wanted))
        starts = steps.START.unflatten(flat := np.asarray(found_starts))
        source = image if self.model.cropping.colour else grey
        for index in np.flatnonzero(starts.wanted).tolist():
            (x, y), axis = starts.frame.origin[index].tolist(), starts.frame.axis[index]
            self._cut(source, index, x, y, math.hypot(*axis))
        return flat[len(self._state[1]) :]

    def _cut(self, image: Image, index: int, x: float, y: float, side: float) -> None:
        box = np.array([x - side / 2, y - side / 2, side, side])
        face = cut_out(image, box, self.model.cropping)
        put_inside_rim(self._crops[index], face)
        self._places[index] = face.place
