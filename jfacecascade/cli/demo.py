"""`jfacecascade demo`."""

import argparse
from pathlib import Path

import jfacecascade as jfc
from jfacecascade.cli.arguments import (
    add_checkpoint,
    picture,
)
from jfacecascade.cli.printing import (
    DONE,
    summary_of,
)

SUMMARY = "run on a bundled portrait and write the picture"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument(
        "--out", type=picture, default=Path("jfacecascade-demo.jpg"), metavar="FILE"
    )


def run(options: argparse.Namespace) -> int:
    from jfacecascade.inference.demo import demo

    faces = demo(jfc.load(options.checkpoint), options.out)
    for index, name in enumerate(("portrait", "covered")):
        print(summary_of(name, faces[faces.image_index == index]))
    print(f"wrote {options.out}")
    return DONE
