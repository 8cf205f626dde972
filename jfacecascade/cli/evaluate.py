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
    from jfacecascade.io.atomic import check_not_overwritten
    from jfacecascade.io.labels.boston import angle_files, video_beside

    model, labels = jfc.load(options.checkpoint), options.labels
    if angles := angle_files(labels):
        check_not_overwritten([*angles, *map(video_beside, angles)], [options.plot])
    else:
        labels = jfc.read_labels(labels)
        check_not_overwritten(labels.files, [options.plot])
    evaluation = jfc.evaluate(model, labels, normaliser=options.normaliser)
    print_figures(evaluation)
    if options.plot:
        evaluation.plot(options.plot)
    return status_of(evaluation.problems)
