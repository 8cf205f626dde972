"""Printing tables as Markdown, and saving figures."""

from matplotlib.figure import Figure

import sets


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


def panels(count):
    return Figure((4.2 * count, 3.3), layout="constrained").subplots(1, count, squeeze=False)[0]


def save(axes, name):
    sets.FIGURES.mkdir(exist_ok=True)
    axes[0].figure.savefig(sets.FIGURES / f"{name}.png", dpi=80)
