"""The command line's arguments."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

import jfacecascade as jfc


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "jfacecascade",
        description="Facial landmarks, their visibility, head pose, and 3D shape and expression.",
        epilog="Exit status: 0 all done, 1 some inputs failed, 2 wrong call.",
    )
    parser.add_argument("--version", action="version", version=jfc.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, checkpoint: bool = True) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary)
        own.set_defaults(command=name)
        if checkpoint:
            own.add_argument(
                "--checkpoint",
                default="default",
                metavar="NAME|DIR",
                help="default, cofw, cofw-paper, multiview, or a folder",
            )
        return own

    own = command("demo", "run on a bundled portrait and write the picture")
    own.add_argument("--out", type=_picture, default=Path("jfacecascade-demo.jpg"), metavar="FILE")

    own = command("predict", "find the faces in images, folders or a COCO file")
    own.add_argument("inputs", nargs="+", type=Path, metavar="INPUT")
    own.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=".jsonl, .csv, or .json for COCO results; else a summary is printed",
    )
    own.add_argument(
        "--draw", type=Path, metavar="DIR", help="write each image with its faces drawn"
    )
    own.add_argument(
        "--resume", action="store_true", help="continue an interrupted run with the same --out"
    )
    own.add_argument("--batch-size", type=int, metavar="N", help="faces per compiled call")
    _add_camera(own)
    _add_hosts(own)

    own = command("track", "follow the faces in a video")
    own.add_argument(
        "video",
        type=_video_source,
        metavar="VIDEO",
        help="a file, a folder of frames, or a camera's number",
    )
    own.add_argument(
        "--out", type=Path, metavar="FILE", help=".jsonl, .csv or .json, as in predict"
    )
    own.add_argument(
        "--openface",
        type=_ending(".csv"),
        metavar="FILE",
        help="a CSV file with OpenFace's columns",
    )
    own.add_argument(
        "--draw",
        type=_ending(".mp4", ".mov", ".mkv"),
        metavar="FILE",
        help="write the video with its faces drawn",
    )
    own.add_argument(
        "--plot", type=_picture, metavar="FILE", help="draw pose and expression over time"
    )
    own.add_argument("--fps", type=float, default=30.0, help="of a folder of frames (default: 30)")
    own.add_argument(
        "--max-faces", type=int, default=8, metavar="N", help="at one time (default: 8)"
    )
    _add_camera(own)

    own = command("train", "train a model on labelled faces", checkpoint=False)
    own.add_argument("labels", nargs="+", type=Path, metavar="LABELS")
    own.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the checkpoint to write"
    )
    own.add_argument(
        "--descriptor",
        choices=("learned", "sift", "lbp"),
        default="learned",
        help="build on default's descriptors or on SIFT alone, or train the multi-view method",
    )
    own.add_argument("--starts", type=int, metavar="N", help="random starts per face")
    own.add_argument(
        "--steps", type=int, metavar="N", help="of optax: fine-tune the learned descriptors first"
    )
    own.add_argument("--seed", type=int, default=0)
    _add_hosts(own)

    own = command("evaluate", "measure a checkpoint against labelled faces or videos")
    own.add_argument("labels", type=Path, metavar="LABELS")
    own.add_argument(
        "--normaliser",
        choices=("auto", "eyes", "box"),
        default="auto",
        help="what NME is a share of",
    )
    own.add_argument(
        "--plot", type=_picture, metavar="FILE", help="draw the error and precision-recall curves"
    )
    _add_hosts(own)
    return parser


def _add_camera(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--camera",
        type=_camera,
        metavar="FOCAL|FILE",
        help="a focal length in pixels, or an OpenCV calibration file",
    )
    command.add_argument("--cube", action="store_true", help="draw a cube around each head too")


def _add_hosts(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("to share the work among several hosts")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--processes", type=int, metavar="N")
    group.add_argument("--process-id", type=int, metavar="I")


def _camera(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return Path(text)


def _video_source(text: str) -> int | Path:
    return (
        int(text) if text.isdecimal() and len(text) < 4 and not os.path.exists(text) else Path(text)
    )


def _ending(*suffixes: str) -> Callable[[str], Path]:
    def checked(name: str) -> Path:
        if Path(name).suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{name} must end in {' or '.join(suffixes)}")
        return Path(name)

    return checked


_picture = _ending(".png", ".jpg", ".jpeg")
