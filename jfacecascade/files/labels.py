"""Labelled faces, whatever file they came from."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from jfacecascade.errors import InputError
from jfacecascade.geometry.layouts import Layout

NO_POSITION, OCCLUDED, VISIBLE = 0, 1, 2


@dataclasses.dataclass(frozen=True)
class Labels:
    """N faces with their boxes and whichever labels they have. Images stay on disk."""

    source: Path
    paths: np.ndarray  # of Path: each face's image
    image_ids: np.ndarray
    category_ids: np.ndarray
    boxes: Float[np.ndarray, "N 4"]  # NaN where the file gives none
    points: Float[np.ndarray, "N D 2"]  # NaN where a point has no position
    flags: Int[np.ndarray, "N D"]
    poses: Float[np.ndarray, "N 3"]  # NaN where an angle is not labelled
    layout: Layout | None
    visibility_labelled: Bool[np.ndarray, "N"]  # where false, flag 2 says nothing about occlusion

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, faces: Any) -> "Labels":
        """Some of the faces, chosen by a slice, mask or array of indices."""
        arrays = {
            name: value[faces]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray)
        }
        return dataclasses.replace(self, **arrays)

    def replace(self, **changes: Any) -> "Labels":
        return dataclasses.replace(self, **changes)

    def with_points(self, layout: Layout) -> "Labels":
        """Only the points of a layout that is a subset of this one."""
        assert self.layout is not None
        kept = [self.layout.names.index(name) for name in layout.names]
        return self.replace(points=self.points[:, kept], flags=self.flags[:, kept], layout=layout)


def concatenate(parts: Sequence[Labels]) -> Labels:
    """The faces of several files with the same points."""
    first = parts[0]
    for part in parts:
        if part.flags.shape[1] != first.flags.shape[1]:
            raise InputError(
                f"{part.source}: has {part.flags.shape[1]} points, but {first.source} has {first.flags.shape[1]}"
            )
    names = [name for name, value in vars(first).items() if isinstance(value, np.ndarray)]
    arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return first.replace(**arrays)
