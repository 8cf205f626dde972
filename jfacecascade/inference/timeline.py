"""The plot of pose and expression over a video."""

import array
import collections
from pathlib import Path

import numpy as np

from jfacecascade.faces import Faces
from jfacecascade.io.images import write_figure

PLOTTED_TRACKS, PLOTTED_EXPRESSIONS = 6, 8


class Timeline:
    """Each track's pose, gaze and expression over time, at 240 bytes a face."""

    def __init__(self) -> None:
        self._rows: dict[int, array.array] = collections.defaultdict(lambda: array.array("f"))
        self._names: tuple[str, ...] = ()

    def add(self, time: float, faces: Faces) -> None:
        assert faces.track is not None
        self._names = faces.expression_names
        for row, track in enumerate(faces.track.tolist()):
            gaze = (np.nan, np.nan) if faces.gaze is None else faces.gaze[row]
            expression = () if faces.expression is None else faces.expression[row]
            self._rows[track].extend([time, *faces.pose[row], *gaze, *expression])

    def plot(self, path: Path) -> None:
        """A row of two panels for each of the longest tracks, with the expressions that change most."""
        from matplotlib.figure import Figure  # slow to import

        tracks = sorted(sorted(self._rows, key=lambda t: -len(self._rows[t]))[:PLOTTED_TRACKS])
        figure = Figure((12, 2.6 * max(len(tracks), 1)), layout="constrained")
        panels = figure.subplots(max(len(tracks), 1), 2, sharex=True, squeeze=False)
        kinds = np.array([name.split("_")[0] for name in self._names])
        for track, (left, right) in zip(tracks, panels, strict=False):
            rows = np.array(self._rows[track]).reshape(-1, 6 + len(kinds))
            steps = np.diff(rows[:, 0], append=rows[-1, 0])
            rows = np.insert(rows, np.flatnonzero(steps > 2.5 * np.median(steps)) + 1, np.nan, 0)
            left.plot(rows[:, 0], rows[:, 1:4], label=["pitch", "yaw", "roll"])
            for column, name in enumerate(("pitch", "yaw") * bool(np.isfinite(rows[0, 4]))):
                left.plot(rows[:, 0], rows[:, 4 + column], f"C{column}:", label=f"gaze {name}")
            left.set(ylabel=f"track {track}: degrees")
            means = {
                kind: rows[:, 6:][:, kinds == kind].mean(1)
                for kind in kinds.tolist()
                if "Look" not in kind
            }
            for kind in sorted(means, key=lambda kind: -np.nanstd(means[kind]))[
                :PLOTTED_EXPRESSIONS
            ]:
                right.plot(rows[:, 0], means[kind], label=kind)
            right.set(ylabel="expression", ylim=(0, 1))
        for panel in panels[-1]:
            panel.set(xlabel="seconds")
        for panel in panels.flat:
            if panel.lines:
                panel.legend(fontsize=8, ncols=4)
        write_figure(path, figure)
