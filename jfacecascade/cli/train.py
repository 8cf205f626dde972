"""`jfacecascade train`."""

import argparse
from pathlib import Path

import jfacecascade as jfc
from jfacecascade.cli.arguments import (
    add_hosts,
)
from jfacecascade.cli.printing import (
    print_figures,
    status_of,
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
    settings = {name: getattr(options, name) for name in ("descriptor", "starts", "steps", "seed")}
    training = jfc.train(options.labels, options.out, **settings)
    print(f"wrote {options.out}")
    if training.validation:
        print("on the faces held out:")
        print_figures(training.validation)
    return status_of(training.problems)
