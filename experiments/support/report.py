"""Printing tables as Markdown, saving figures, and which checkpoint they are of."""

import sys

from matplotlib.figure import Figure

from support import sets


def table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print(
            "| "
            + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
            + " |",
            flush=True,
        )
    print()


def percent(share):
    return f"{100 * share:.1f}%"


def panels(count, rows=1, size=(4.2, 3.3)):
    return Figure((size[0] * count, size[1] * rows), layout="constrained").subplots(rows, count)


def save(axes, name):
    sets.FIGURES.mkdir(exist_ok=True)
    axes[0].figure.savefig(sets.FIGURES / f"{name}.png", dpi=80, bbox_inches="tight")


def checkpoint():
    """The one that the command line names first."""
    return sys.argv[1] if sys.argv[1:] else "default"
