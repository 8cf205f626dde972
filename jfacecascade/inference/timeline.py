"""The plot of pose and expression over a video."""

import array
import collections
from pathlib import Path

import numpy as np

from jfacecascade.faces import Faces
from jfacecascade.io.images import write_figure

PLOTTED_TRACKS = 6


class Timeline:
    """Each track's pose and expression over time: the one thing that grows with a video, by 64 bytes a face."""

    def __init__(self) -> None:
        self._rows: dict[int, array.array] = collections.defaultdict(lambda: array.array("f"))
        self._names: tuple[str, ...] = ()
        self.started = False

    def add(self, time: float, faces: Faces) -> None:
        assert faces.track is not None
        self._names, self.started = faces.expression_names, True
        for row, track in enumerate(faces.track.tolist()):
            expression = () if faces.expression is None else faces.expression[row]
            self._rows[track].extend([time, *faces.pose[row], *expression])

    def plot(self, path: Path) -> None:
        """A row of two panels for each of the longest tracks."""
        from matplotlib.figure import Figure  # slow to import

        tracks = sorted(sorted(self._rows, key=lambda t: -len(self._rows[t]))[:PLOTTED_TRACKS])
        figure = Figure((12, 2.6 * max(len(tracks), 1)), layout="constrained")
        panels = figure.subplots(max(len(tracks), 1), 2, sharex=True, squeeze=False)
        kinds = np.array([name.split("_")[0] for name in self._names])
        for track, (left, right) in zip(tracks, panels, strict=False):
            rows = np.array(self._rows[track]).reshape(-1, 4 + len(kinds))
            steps = np.diff(rows[:, 0], append=rows[-1, 0])
            rows = np.insert(rows, np.flatnonzero(steps > 2.5 * np.median(steps)) + 1, np.nan, 0)
            left.plot(rows[:, 0], rows[:, 1:4], label=["pitch", "yaw", "roll"])
            left.set(ylabel=f"track {track}: degrees")
            for kind in dict.fromkeys(kinds):
                right.plot(rows[:, 0], rows[:, 4:][:, kinds == kind].mean(1), label=kind)
            right.set(ylabel="expression", ylim=(0, 1))
        for panel, last in zip(panels[0], panels[-1], strict=True):
            last.set(xlabel="seconds")
            if panel.lines:
                panel.legend(fontsize=8, ncols=4)
        write_figure(path, figure)
