"""`track`: the tracker over a stream of frames on the host, and a whole run from a video to files."""

from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, UInt8

from jfacecascade.detector.network import Detector
from jfacecascade.errors import InputError
from jfacecascade.estimator import Estimator
from jfacecascade.faces import Faces
from jfacecascade.geometry.cameras import Camera
from jfacecascade.image.pixels import to_grey_on_host
from jfacecascade.inference.checks import checked_images, checked_model
from jfacecascade.inference.detect import shipped_detector
from jfacecascade.io.cameras import assumed_lens, lens_of
from jfacecascade.io.trace_cache import kept_jit
from jfacecascade.runtime.packing import Packed, aligned_pixels, pack, stack_cameras, unpack
from jfacecascade.tracker.state import init_tracker
from jfacecascade.tracker.update import update_tracker

MOST_FACES = 256


def _update(
    model: Estimator,
    detector: Detector,
    flat_state: Float[Array, "N"],
    grey: UInt8[Array, "H W"],
    seconds: Float[Array, ""],
    camera: Camera | None,
    max_faces: int,
) -> tuple[Float[Array, "N"], Packed]:
    """`update_tracker` on a state in one array, since each array in or out of a call costs time."""
    state = ravel_pytree(init_tracker(model, max_faces))[1](flat_state)
    # Time starts again at each frame, since float32 cannot tell frames apart after some days.
    state = state.replace(time=0 * state.time)
    state, faces = update_tracker(model, detector, state, grey, seconds, camera)
    return ravel_pytree(state)[0], pack(faces)


_step = kept_jit(_update, static=("max_faces",))
_start = kept_jit(
    lambda model, max_faces: ravel_pytree(init_tracker(model, max_faces))[0], static=("max_faces",)
)


class Tracker:
    """Follows faces through frames that are handed over one at a time, as from a camera.

    Example:
        tracker = jfc.Tracker(jfc.load("default"))
        for frame in jfc.read_video("clip.mp4"):
            faces = tracker.update(frame.image, frame.time)
    """

    def __init__(self, model: Estimator, *, camera: Any = None, max_faces: int = 8) -> None:
        if not 1 <= max_faces <= MOST_FACES:
            raise InputError(f"max_faces must be from 1 to {MOST_FACES}")
        self.camera = camera
        self._lens, self._detector = lens_of(camera), shipped_detector()
        self._model = jax.device_put(checked_model(model))
        self._state, self._max_faces = _start(self._model, max_faces=max_faces), max_faces
        self._time: float | None = None

    def update(self, image: UInt8[np.ndarray, "H W *rgb"], time: float) -> Faces:
        """The faces seen in a frame that is shown at `time` seconds, in the order of their `track`."""
        (image,) = checked_images([image])
        seconds = time - (time if self._time is None else self._time)
        if not 0 <= seconds < np.inf:
            raise InputError(f"time must be in seconds and never go back, as to {time} it does")
        grey = to_grey_on_host(image, aligned_pixels(*image.shape[:2]))
        camera, self._time = self._lens(grey.shape[1], len(grey)) if self._lens else None, time
        self._state, packed = _step(
            self._model,
            self._detector,
            self._state,
            grey,
            np.float32(seconds),
            camera,
            max_faces=self._max_faces,
        )
        rows = np.asarray(packed.rows)
        numbers = rows[:, -1].tolist()  # `track` is the last field
        rows = rows[
            sorted((n for n in range(len(rows)) if numbers[n] >= 0), key=numbers.__getitem__)
        ]
        cameras = stack_cameras([camera or assumed_lens(grey.shape[1], len(grey))], len(rows))
        return unpack(packed, rows, np.zeros(len(rows), np.int32), cameras)
