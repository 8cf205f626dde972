"""`jfacecascade track`."""

import argparse
from pathlib import Path

import jfacecascade as jfc
from jfacecascade.cli.arguments import add_camera, add_checkpoint, ending, picture, video_source
from jfacecascade.cli.printing import DONE, SOME_FAILED, counted, tell
from jfacecascade.errors import InputError

SUMMARY = "follow the faces in a video"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument(
        "video",
        type=video_source,
        metavar="VIDEO",
        help="a file, a folder of frames, or a camera's number",
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help=".jsonl, .csv or .json, as in predict"
    )
    parser.add_argument(
        "--openface",
        type=ending(".csv"),
        metavar="FILE",
        help="a CSV file with OpenFace's columns",
    )
    parser.add_argument(
        "--draw",
        type=ending(".mp4", ".mov", ".mkv"),
        metavar="FILE",
        help="write the video with its faces drawn",
    )
    parser.add_argument(
        "--plot", type=picture, metavar="FILE", help="draw pose, gaze and expression over time"
    )
    parser.add_argument("--blinks", type=ending(".csv"), metavar="FILE", help="a row per blink")
    parser.add_argument(
        "--fps", type=float, default=30.0, help="of a folder of frames (default: 30)"
    )
    parser.add_argument(
        "--max-faces",
        type=int,
        default=256,
        metavar="N",
        help="at one time; of more, the largest (default: 256)",
    )
    add_camera(parser)


def run(options: argparse.Namespace) -> int:
    from jfacecascade.inference.track_files import track_video

    tracker = jfc.Tracker(
        jfc.load(options.checkpoint), camera=options.camera, max_faces=options.max_faces
    )
    outputs = options.out, options.openface, options.draw, options.plot, options.blinks
    frames, failures, spans = 0, 0, dict[int, list[float]]()
    crowded = False
    for outcome in track_video(tracker, options.video, *outputs, options.cube, options.fps):
        if isinstance(outcome, InputError):
            tell(f"error: {outcome}")
            failures += 1
            continue
        frames, time = frames + 1, outcome[0].time
        if not crowded and (crowded := tracker.left_out > 0):
            limit = f"--max-faces {options.max_faces}"
            tell(
                f"note: at {time:.2f} s there are more faces than {limit}; the largest are followed"
            )
        for number in outcome[1].track.tolist():  # type: ignore[union-attr]
            count, first, _ = spans.get(number, (0, time, time))
            spans[number] = [count + 1, first, time]
    for number, (count, first, last) in spans.items() if not options.out else ():
        print(f"track {number}: {counted(int(count), 'frame')}, from {first:.2f} s to {last:.2f} s")
    tell(f"{counted(len(spans), 'track')} in {counted(frames, 'frame')}")
    return SOME_FAILED if failures else DONE
