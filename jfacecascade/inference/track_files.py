"""A whole `track` run: from a video to result files, a drawn video and a plot."""

import contextlib
import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jfacecascade.errors import InputError
from jfacecascade.faces import Faces
from jfacecascade.inference.blinks import Blink, Blinks
from jfacecascade.inference.draw import draw
from jfacecascade.inference.timeline import Timeline
from jfacecascade.inference.track import Tracker
from jfacecascade.io.atomic import check_not_overwritten, replacing
from jfacecascade.io.results.openface import OpenFaceRows
from jfacecascade.io.results.records import track_records
from jfacecascade.io.results.writer import ResultFile
from jfacecascade.io.video import VideoFrame, frames_and_problems, writing_video
from jfacecascade.runtime.progress import Progress


def _tracked(
    tracker: Tracker, frames: Iterable[VideoFrame | InputError], source: Any
) -> Iterator[tuple[VideoFrame, Faces] | InputError]:
    for frame in Progress(frames, "tracking", unit="frame"):
        try:
            yield (
                frame
                if isinstance(frame, InputError)
                else (frame, tracker.update(frame.image, frame.time))
            )
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


def track_video(
    tracker: Tracker,
    source: Path | int,
    out: Path | None = None,
    openface: Path | None = None,
    draw_to: Path | None = None,
    plot: Path | None = None,
    blinks_to: Path | None = None,
    cube: bool = False,
    rate: float = 30.0,
) -> Iterator[tuple[VideoFrame, Faces] | InputError]:
    """Yield each frame's faces once they are written, and each problem when it is met.

    A camera runs until Ctrl-C, which then ends the run in good order.
    """
    if not 0 < rate < np.inf:
        raise InputError("the frame rate must be positive")
    outputs = [path.resolve() for path in (out, openface, draw_to, plot, blinks_to) if path]
    if len(set(outputs)) < len(outputs):
        raise InputError("two outputs have the same name")
    check_not_overwritten([source, tracker.camera], outputs)
    if isinstance(source, Path) and plot and plot.resolve().parent == source.resolve():
        raise InputError(f"{plot}: would be one of the frames; put it in another folder")

    if blinks_to and not tracker.model.detail_model:
        raise InputError('--blinks needs a checkpoint with eyes, such as "default"')

    timeline, blinks, add_picture, started = Timeline(), Blinks(), None, False
    openface_rows = OpenFaceRows(tracker.model)
    with contextlib.ExitStack() as stack:
        results, table = (
            path and stack.enter_context(ResultFile(path)) for path in (out, openface)
        )
        frames = frames_and_problems(source, not (draw_to or tracker.model.cropping.colour), rate)
        with contextlib.suppress(*[KeyboardInterrupt, GeneratorExit] * isinstance(source, int)):
            for outcome in _tracked(tracker, frames, source):
                if not isinstance(outcome, InputError):
                    frame, faces = outcome
                    if results:
                        lines = track_records(faces, str(source), frame.number, frame.time)
                        results.write(frame.number, (frame.number, 1), list(lines))
                    if table:
                        size = frame.image.shape[1::-1]
                        rows = openface_rows(faces, frame.number, frame.time, *size)
                        table.write_rows(frame.number, rows)
                    if draw_to:
                        add_picture = add_picture or stack.enter_context(writing_video(draw_to))
                        add_picture(draw(frame.image, faces, cube), frame.time)
                    if plot:
                        timeline.add(frame.time, faces)
                    if blinks_to:
                        blinks.add(faces, frame.time)
                    started = True
                yield outcome
    if blinks_to and started:
        with replacing(blinks_to) as draft, draft.open("w", newline="") as file:
            csv.writer(file).writerows([Blink._fields, *blinks])
    if plot and started:
        timeline.plot(plot)
