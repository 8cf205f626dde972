"""Frames and their times from video files, image sequences and cameras; and writing videos."""

import contextlib
import dataclasses
import fractions
import itertools
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from jaxtyping import UInt8

from jfacecascade.errors import InputError, first_line
from jfacecascade.io.atomic import replacing
from jfacecascade.io.images import by_number, files_in, read_image

MAX_PIXELS = 40_000_000  # above 8K
TOO_LARGE = f"its frames have over {MAX_PIXELS // 10**6} megapixels"
# Naming the containers keeps out playlists, which would have FFmpeg open other files and URLs.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,yuv4mpegpipe,mxf,h264,hevc,m4v,mjpeg,dv"
MOST_FAILURES = 100  # reads in a row, after which the rest of a file is given up
CLOCK = fractions.Fraction(1, 90_000)


@dataclasses.dataclass(frozen=True)
class VideoFrame:
    number: int  # from 0
    time: float  # in seconds from the first frame
    image: UInt8[np.ndarray, "H W *rgb"]  # as a player shows it


Frames = Iterator[VideoFrame | InputError]


def read_video(
    source: str | Path | int, grey: bool = False, rate: float = 30.0
) -> Iterator[VideoFrame]:
    """The frames of a file, of a folder of images at `rate` per second, or of a numbered camera.

    A damaged file or folder gives every frame that decodes, and then raises an `InputError`.
    """
    problem = None
    for frame in frames_and_problems(source, grey, rate):
        if isinstance(frame, InputError):
            problem = problem or frame
        else:
            yield frame
    if problem:
        raise problem


def frames_and_problems(source: str | Path | int, grey: bool, rate: float) -> Frames:
    """`read_video`, but it yields its errors: one for a file, and one for each bad image."""
    if isinstance(source, int):
        return _camera_frames(source, grey)
    path = Path(source)
    return _image_frames(path, grey, rate) if path.is_dir() else _file_frames(path, grey)


def _upright(frame: av.VideoFrame, grey: bool, aspect: float) -> np.ndarray:
    image: np.ndarray = frame.to_ndarray(format="rgb24", width=round(frame.width * aspect))
    image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if grey else image
    if tag := frame.side_data.get("DISPLAYMATRIX"):
        # The stored x axis is shown along (a, b), and the y axis along (c, d).
        a, b, _, c, d = np.frombuffer(bytes(tag), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            image, a, d = cv2.transpose(image), c, b
        image = image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return np.ascontiguousarray(image)


def _packets(container: av.container.InputContainer, damage: list[str]) -> Iterator[av.Packet]:
    """All that can be read, trying on past what cannot."""
    failures = 0
    while failures < MOST_FAILURES:
        try:
            for packet in container.demux():
                if packet.size:
                    failures = 0
                    yield packet
            return
        except (av.FFmpegError, IndexError) as error:  # the latter for a stream that damage invents
            damage.append(first_line(error))
            failures += 1


def _decoded(container: av.container.InputContainer, damage: list[str]) -> Iterator[av.VideoFrame]:
    """Every frame that decodes. What is wrong with the file is added to `damage` as it is met."""
    stream, kind = container.streams.video[0], container.format.name.split(",")[0]
    # What the header promises. Other containers promise nothing, so a clean cut passes unnoticed.
    packets = len(stream.index_entries) if kind == "mov" else 0
    ticks = stream.frames * (stream.time_base or 0) if kind == "avi" else 0
    seconds = (container.duration or 0) / av.time_base if kind == "matroska" else float(ticks)
    reached, begun = 0.0, False
    for packet in itertools.chain(_packets(container, damage), [None]):
        if packet is not None:
            if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                reached = max(reached, float((start + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not stream:
                continue
            packets -= 1
            damage += ["a frame is incomplete"] * packet.is_corrupt
        try:
            for frame in stream.decode(packet):
                # A recording may start between keyframes, with packets that do not decode well.
                damage += ["part of a frame is lost"] * (begun and frame.is_corrupt)
                begun |= not frame.is_corrupt
                yield frame
        except av.FFmpegError as error:
            damage += [first_line(error)] * begun
    if packets > 0:
        damage.append(f"{packets} more are missing")
    if reached < seconds - max(0.25, 2 / float(stream.guessed_rate or 30)):
        damage.append(f"it should last {seconds:.1f} s")


def _file_frames(path: Path, grey: bool) -> Frames:
    number, seconds, first = 0, 0.0, None
    intact, damage = 0, list[str]()  # the frames before the first damage, and its cause
    options = {"format_whitelist": CONTAINERS}
    try:
        # Given a name, FFmpeg would take "http:..." for a URL.
        with open(path, "rb") as file, av.open(file, "r", container_options=options) as container:
            if not container.streams.video:
                raise ValueError("it has no picture")
            stream = container.streams.video[0]
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise ValueError(TOO_LARGE)
            aspect = float(stream.sample_aspect_ratio or 1)
            for frame in _decoded(container, damage):
                if frame.width * frame.height > MAX_PIXELS:  # the size may change on the way
                    raise ValueError(TOO_LARGE)
                # An AVI has times for its packets alone, and a raw stream has none.
                ticks = frame.dts if container.format.name == "avi" else frame.pts
                stamp = -math.inf if ticks is None else float(ticks * (stream.time_base or 0))
                first = (0.0 if ticks is None else stamp) if first is None else first
                guess = seconds + (number > 0) / float(stream.guessed_rate or 30)
                seconds = stamp - first if stamp - first > seconds else guess
                yield VideoFrame(number, seconds, _upright(frame, grey, aspect))
                number, intact = number + 1, intact + (not damage)
                del damage[1:]
    except (av.FFmpegError, OSError, ValueError) as error:
        damage.append(first_line(error))
    if not number:
        cause = damage[0] if damage else "it has no frames"
        yield InputError(f"{path}: cannot be read as a video ({cause})")
    elif damage:
        rest = f"; {number - intact} more were decoded" * (number > intact)
        yield InputError(f"{path}: is damaged or cut off after {intact} frames ({damage[0]}){rest}")


def _image_frames(folder: Path, grey: bool, rate: float) -> Frames:
    paths, problems = files_in(folder, recursive=False)
    yield from problems if paths or problems else [InputError(f"{folder}: holds no images")]
    for number, path in enumerate(sorted(paths, key=lambda path: by_number(path.name))):
        try:
            yield VideoFrame(number, number / rate, read_image(path, grey))
        except InputError as error:
            yield error


def _camera_frames(index: int, grey: bool) -> Frames:
    capture, number, first = cv2.VideoCapture(index), 0, 0.0
    try:
        while (picture := capture.read()[1]) is not None:
            now = time.monotonic()
            first = first if number else now
            image = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY if grey else cv2.COLOR_BGR2RGB)
            yield VideoFrame(number, now - first, image)  # type: ignore[arg-type]
            number += 1
    finally:
        capture.release()
    yield InputError(
        f"camera {index}: " + (f"stopped after {number} frames" if number else "cannot be opened")
    )


@contextlib.contextmanager
def writing_video(path: Path) -> Iterator[Callable[[UInt8[np.ndarray, "H W 3"], float], None]]:
    """Yield a function that adds a picture at a time in seconds. The file is H.264, without sound."""
    with replacing(path) as draft, av.open(str(draft), "w") as container:
        stream = container.add_stream("h264", 30, {"preset": "veryfast", "crf": "20"})
        stream.codec_context.time_base, last = CLOCK, -1

        def add(picture: UInt8[np.ndarray, "H W 3"], seconds: float) -> None:
            nonlocal last
            # Players need even sides.
            even = np.pad(
                picture, [(0, len(picture) % 2), (0, picture.shape[1] % 2), (0, 0)], "edge"
            )
            if last < 0:
                stream.codec_context.height, stream.codec_context.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, "rgb24")
            frame.time_base, frame.pts = CLOCK, (last := max(round(seconds / CLOCK), last + 1))
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())
