"""`jfacecascade demo`."""

import argparse
import importlib.resources
import sys
from pathlib import Path

import jfacecascade as jfc
from jfacecascade.cli.arguments import add_checkpoint, picture
from jfacecascade.cli.printing import DONE, summary_of, tell

SUMMARY = "run on a bundled portrait and write the picture"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument(
        "--out", type=picture, default=Path("jfacecascade-demo.jpg"), metavar="FILE"
    )


def run(options: argparse.Namespace) -> int:
    from jfacecascade.inference.demo import demo
    from jfacecascade.io.atomic import check_not_overwritten

    portrait = importlib.resources.files("matplotlib") / "mpl-data/sample_data/grace_hopper.jpg"
    check_not_overwritten([str(portrait)], [options.out])
    faces = demo(jfc.load(options.checkpoint), options.out)
    for index, name in enumerate(("portrait", "covered")):
        print(summary_of(name, faces[faces.image_index == index]))
    tell(f"wrote {options.out}", sys.stdout)
    return DONE
