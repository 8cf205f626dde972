"""`jfacecascade evaluate`."""

import argparse
from pathlib import Path

import jfacecascade as jfc
from jfacecascade.cli.arguments import (
    add_checkpoint,
    add_hosts,
    picture,
)
from jfacecascade.cli.printing import (
    print_figures,
    status_of,
)

SUMMARY = "measure a checkpoint against labelled faces or videos"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument("labels", type=Path, metavar="LABELS")
    parser.add_argument(
        "--normaliser",
        choices=("auto", "eyes", "box"),
        default="auto",
        help="what NME is a share of",
    )
    parser.add_argument(
        "--plot", type=picture, metavar="FILE", help="draw the error and precision-recall curves"
    )
    add_hosts(parser)


def run(options: argparse.Namespace) -> int:
    evaluation = jfc.evaluate(
        jfc.load(options.checkpoint), options.labels, normaliser=options.normaliser
    )
    print_figures(evaluation)
    if options.plot:
        evaluation.plot(options.plot)
    return status_of(evaluation.problems)
