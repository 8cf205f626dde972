"""`track`: the tracker over a stream of frames on the host, and a whole run from a video to files."""

import array
import collections
import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, UInt8
from tqdm import tqdm

from jfacecascade.errors import InputError
from jfacecascade.files.atomic import check_not_overwritten
from jfacecascade.files.cameras import assumed_lens, lens_of
from jfacecascade.files.images import write_figure
from jfacecascade.files.programs import kept_jit
from jfacecascade.files.results import ResultFile
from jfacecascade.files.tracks import openface_rows, track_records
from jfacecascade.files.videos import VideoFrame, frames_and_problems, writing_video
from jfacecascade.geometry.cameras import Camera
from jfacecascade.geometry.crops import to_grey_on_host
from jfacecascade.methods.detector import Detector
from jfacecascade.methods.faces import AnyModel, Faces
from jfacecascade.methods.tracker import init_tracker, update_tracker
from jfacecascade.workflows.checks import checked_images, checked_model
from jfacecascade.workflows.detection import shipped_detector
from jfacecascade.workflows.drawing import draw
from jfacecascade.workflows.packing import Packed, aligned_pixels, pack, stack_cameras, unpack

MOST_FACES = 256
PLOTTED_TRACKS = 6


def _update(
    model: AnyModel,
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

    def __init__(self, model: AnyModel, *, camera: Any = None, max_faces: int = 8) -> None:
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


def _tracked(
    tracker: Tracker, frames: Iterable[VideoFrame | InputError], source: Any
) -> Iterator[tuple[VideoFrame, Faces] | InputError]:
    for frame in tqdm(frames, "tracking", unit="frame", leave=False, disable=None):
        try:
            yield (
                frame
                if isinstance(frame, InputError)
                else (frame, tracker.update(frame.image, frame.time))
            )
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


class Timeline:
    """Each track's pose and expression over time: the one thing that grows with a video, by 64 bytes a face."""

    def __init__(self) -> None:
        self._rows: dict[int, array.array] = collections.defaultdict(lambda: array.array("f"))
        self._names: tuple[str, ...] = ()
        self.started = False

    def add(self, time: float, faces: Faces) -> None:
        assert faces.track is not None
        self._names, self.started = faces.expression_names, True
        for row, track in enumerate(faces.track.tolist()):
            expression = () if faces.expression is None else faces.expression[row]
            self._rows[track].extend([time, *faces.pose[row], *expression])

    def plot(self, path: Path) -> None:
        """A row of two panels for each of the longest tracks."""
        from matplotlib.figure import Figure  # slow to import

        tracks = sorted(sorted(self._rows, key=lambda t: -len(self._rows[t]))[:PLOTTED_TRACKS])
        figure = Figure((12, 2.6 * max(len(tracks), 1)), layout="constrained")
        panels = figure.subplots(max(len(tracks), 1), 2, sharex=True, squeeze=False)
        kinds = np.array([name.split("_")[0] for name in self._names])
        for track, (left, right) in zip(tracks, panels, strict=False):
            rows = np.array(self._rows[track]).reshape(-1, 4 + len(kinds))
            steps = np.diff(rows[:, 0], append=rows[-1, 0])
            rows = np.insert(rows, np.flatnonzero(steps > 2.5 * np.median(steps)) + 1, np.nan, 0)
            left.plot(rows[:, 0], rows[:, 1:4], label=["pitch", "yaw", "roll"])
            left.set(ylabel=f"track {track}: degrees")
            for kind in dict.fromkeys(kinds):
                right.plot(rows[:, 0], rows[:, 4:][:, kinds == kind].mean(1), label=kind)
            right.set(ylabel="expression", ylim=(0, 1))
        for panel, last in zip(panels[0], panels[-1], strict=True):
            last.set(xlabel="seconds")
            if panel.lines:
                panel.legend(fontsize=8, ncols=4)
        write_figure(path, figure)


def track_video(
    tracker: Tracker,
    source: Path | int,
    out: Path | None = None,
    openface: Path | None = None,
    draw_to: Path | None = None,
    plot: Path | None = None,
    cube: bool = False,
    rate: float = 30.0,
) -> Iterator[tuple[VideoFrame, Faces] | InputError]:
    """Yield each frame's faces once they are written, and each problem when it is met.

    A camera runs until Ctrl-C, which then ends the run in good order.
    """
    if not 0 < rate < np.inf:
        raise InputError("the frame rate must be positive")
    outputs = [path.resolve() for path in (out, openface, draw_to, plot) if path]
    if len(set(outputs)) < len(outputs):
        raise InputError("two outputs have the same name")
    check_not_overwritten([source, tracker.camera], outputs)
    if isinstance(source, Path) and plot and plot.resolve().parent == source.resolve():
        raise InputError(f"{plot}: would be one of the frames; put it in another folder")

    timeline, add_picture = Timeline(), None
    with contextlib.ExitStack() as stack:
        results, table = (
            path and stack.enter_context(ResultFile(path)) for path in (out, openface)
        )
        frames = frames_and_problems(source, not draw_to, rate)
        with contextlib.suppress(*[KeyboardInterrupt, GeneratorExit] * isinstance(source, int)):
            for outcome in _tracked(tracker, frames, source):
                if not isinstance(outcome, InputError):
                    frame, faces = outcome
                    if results:
                        lines = track_records(faces, str(source), frame.number, frame.time)
                        results.write(frame.number, (frame.number, 1), list(lines))
                    if table:
                        table.write_rows(
                            frame.number, openface_rows(faces, frame.number, frame.time)
                        )
                    if draw_to:
                        add_picture = add_picture or stack.enter_context(writing_video(draw_to))
                        add_picture(draw(frame.image, faces, cube), frame.time)
                    if plot:
                        timeline.add(frame.time, faces)
                yield outcome
    if plot and timeline.started:
        timeline.plot(plot)
