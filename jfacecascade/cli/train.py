"""`jfacecascade train`."""

import argparse
import errno
import os
import sys
from pathlib import Path

import jfacecascade as jfc
from jfacecascade.cli.arguments import add_checkpoint, add_hosts, picture
from jfacecascade.cli.printing import print_figures, status_of, tell

SUMMARY = "train a model on labelled faces"
SETTINGS = (
    "checkpoint",
    "from_scratch",
    "descriptor",
    "starts",
    "steps",
    "rate",
    "batch_size",
    "seed",
    "resume",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", nargs="+", type=Path, metavar="LABELS")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the checkpoint to write"
    )
    add_checkpoint(parser)
    parser.add_argument(
        "--from-scratch", action="store_true", help="random weights, in the checkpoint's shape"
    )
    parser.add_argument(
        "--descriptor",
        choices=("learned", "sift", "lbp"),
        default="learned",
        help="learned ones, SIFT alone, or the multi-view method",
    )
    parser.add_argument(
        "--validation", type=Path, metavar="LABELS", help="by default a tenth is held out"
    )
    parser.add_argument("--starts", type=int, metavar="N", help="random starts per face")
    parser.add_argument(
        "--steps", type=int, metavar="N", help="of optax: fine-tune the learned descriptors first"
    )
    parser.add_argument("--rate", type=float, metavar="R", help="the steps' highest learning rate")
    parser.add_argument("--batch-size", type=int, metavar="N", help="samples per step")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--resume", action="store_true", help="continue an interrupted run with the same --out"
    )
    parser.add_argument("--plot", type=picture, metavar="FILE", help="draw the learning curve")
    add_hosts(parser)


def run(options: argparse.Namespace) -> int:
    from jfacecascade.io.atomic import check_not_overwritten
    from jfacecascade.io.presence import is_gone, missing_folders

    labels = list(map(jfc.read_labels, options.labels))
    validation = options.validation and jfc.read_labels(options.validation)
    read = [
        path for own in (*labels, *[validation] * bool(options.validation)) for path in own.files
    ]
    check_not_overwritten(read, [options.out, options.plot])
    missing = missing_folders(path for own in labels for path in own.paths)
    if missing and not is_gone(options.out):
        cause = f"is missing or empty, so {options.out} is left as it was"
        raise OSError(errno.ENOENT, cause, os.fspath(missing[0]))
    training = jfc.train(
        labels,
        options.out,
        validation=validation,
        report=lambda step, nme: tell(f"step {step}: validation NME {nme:.2f}%", sys.stdout),
        **{name: getattr(options, name) for name in SETTINGS},
    )
    tell(f"wrote {options.out}", sys.stdout)
    if training.validation:
        print("on the validation faces:" if options.validation else "on the faces held out:")
        print_figures(training.validation)
    if options.plot:
        training.plot(options.plot)
    return status_of(training.problems)
