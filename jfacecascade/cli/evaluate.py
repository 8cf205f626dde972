"""`jfacecascade evaluate`."""

import argparse
import json
import sys
from pathlib import Path

import jfacecascade as jfc
from jfacecascade.cli.arguments import add_checkpoint, add_hosts, ending, picture
from jfacecascade.cli.printing import UNITS, print_figures, status_of, tell
from jfacecascade.errors import InputError

SUMMARY = "measure a checkpoint against labelled faces or videos"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument("labels", type=Path, metavar="LABELS")
    parser.add_argument(
        "--predictions",
        type=Path,
        metavar="FILE",
        help="also score these: any tool's COCO keypoint results, or a file that predict wrote",
    )
    parser.add_argument(
        "--normaliser", choices=("auto", *UNITS), default="auto", help="what NME is a share of"
    )
    parser.add_argument(
        "--limit",
        type=float,
        default=10,
        metavar="NME",
        help="where the AUC ends and failures begin, in percent (default: 10)",
    )
    parser.add_argument("--out", type=ending(".json"), metavar="FILE", help="write the figures")
    parser.add_argument(
        "--plot", type=picture, metavar="FILE", help="draw the error and precision-recall curves"
    )
    add_hosts(parser)


def run(options: argparse.Namespace) -> int:
    from jfacecascade.io.atomic import check_not_overwritten, replacing
    from jfacecascade.io.labels.boston import angle_files, video_beside

    model, labels = jfc.load(options.checkpoint), options.labels
    if angles := angle_files(labels):
        inputs = [*angles, *map(video_beside, angles)]
        if options.predictions:
            raise InputError(f"{labels}: --predictions is for labelled images, not for videos")
    else:
        labels = jfc.read_labels(labels)
        inputs = list(labels.files)
    check_not_overwritten([*inputs, options.predictions], [options.plot, options.out])
    ours = jfc.evaluate(model, labels, normaliser=options.normaliser, limit=options.limit)
    theirs = {}
    if options.predictions:
        theirs[options.predictions.name] = ours.beside(options.predictions)
        tell(f"{options.checkpoint} | {options.predictions}", sys.stdout)
    print_figures(ours, *theirs.values())
    if options.plot:
        ours.plot(options.plot, **theirs)
    if options.out:
        report = {"labels": str(options.labels), "normaliser": ours.normaliser, "limit": ours.limit}
        report["checkpoint"] = {"name": options.checkpoint} | ours.figures
        for name, own in theirs.items():
            report["predictions"] = {"name": name} | own.figures
        with replacing(options.out) as draft:
            draft.write_text(json.dumps(report, indent=2) + "\n", "utf-8")
    return status_of(ours.problems)
