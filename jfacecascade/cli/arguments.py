"""Arguments that several commands share."""

import argparse
import glob
import os
from collections.abc import Callable
from pathlib import Path


def add_checkpoint(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--checkpoint",
        default="default",
        metavar="NAME|DIR",
        help="default, cofw, cofw-paper, multiview, or a folder",
    )


def add_camera(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--camera",
        type=_camera,
        metavar="FOCAL|FILE",
        help="a focal length in pixels, or an OpenCV or ROS calibration file",
    )
    command.add_argument("--cube", action="store_true", help="draw a cube around each head too")


def add_hosts(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("to share the work among several hosts")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--processes", type=int, metavar="N")
    group.add_argument("--process-id", type=int, metavar="I")


def _camera(text: str) -> float | Path:
    try:
        return float(text)
    except ValueError:
        return Path(text)


def video_source(text: str) -> int | Path:
    return (
        int(text) if text.isdecimal() and len(text) < 4 and not os.path.exists(text) else Path(text)
    )


def expanded(paths: list[Path]) -> list[Path]:
    """Windows' shells leave a pattern such as "*.jpg" to the program."""
    if os.name != "nt":
        return paths
    found = ([] if os.path.exists(path) else sorted(glob.glob(str(path))) for path in paths)
    return [
        Path(name) for path, own in zip(paths, found, strict=True) for name in own or [str(path)]
    ]


def ending(*suffixes: str) -> Callable[[str], Path]:
    def checked(name: str) -> Path:
        if Path(name).suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{name} must end in {' or '.join(suffixes)}")
        return Path(name)

    return checked


picture = ending(".png", ".jpg", ".jpeg")
