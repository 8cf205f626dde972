"""`jfacecascade train`."""

import argparse
import errno
import os
import sys
from pathlib import Path

import jfacecascade as jfc
from jfacecascade.cli.arguments import (
    add_hosts,
)
from jfacecascade.cli.printing import (
    print_figures,
    status_of,
    tell,
)

SUMMARY = "train a model on labelled faces"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", nargs="+", type=Path, metavar="LABELS")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the checkpoint to write"
    )
    parser.add_argument(
        "--descriptor",
        choices=("learned", "sift", "lbp"),
        default="learned",
        help="build on default's descriptors or on SIFT alone, or train the multi-view method",
    )
    parser.add_argument("--starts", type=int, metavar="N", help="random starts per face")
    parser.add_argument(
        "--steps", type=int, metavar="N", help="of optax: fine-tune the learned descriptors first"
    )
    parser.add_argument("--seed", type=int, default=0)
    add_hosts(parser)


def run(options: argparse.Namespace) -> int:
    from jfacecascade.io.atomic import check_not_overwritten
    from jfacecascade.io.presence import is_gone, missing_folders

    labels = list(map(jfc.read_labels, options.labels))
    check_not_overwritten((path for own in labels for path in own.files), [options.out])
    missing = missing_folders(path for own in labels for path in own.paths)
    if missing and not is_gone(options.out):
        cause = f"is missing or empty, so {options.out} is left as it was"
        raise OSError(errno.ENOENT, cause, os.fspath(missing[0]))
    settings = {name: getattr(options, name) for name in ("descriptor", "starts", "steps", "seed")}
    training = jfc.train(labels, options.out, **settings)
    tell(f"wrote {options.out}", sys.stdout)
    if training.validation:
        print("on the faces held out:")
        print_figures(training.validation)
    return status_of(training.problems)
