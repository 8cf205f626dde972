"""Landmark layouts, which are data: names, mirror pairs, normalising pair and places on the head."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from jfacecascade.pytree import metadata


@metadata("layout")
class Layout:
    """What a model's points are. Left and right in names are the subject's."""

    name: str
    names: tuple[str, ...]
    # The point that each one becomes in a mirrored image; none if some has no partner.
    mirror: tuple[int, ...]
    normalising_pair: tuple[int, ...]  # errors are in % of their distance; none: of the box side
    groups: tuple[tuple[str, tuple[int, ...]], ...] = ()
    # Each point is a weighted sum of the 68 iBUG points on the 3D head, plus a shift in mm.
    places: tuple[tuple[tuple[int, float], ...], ...] = ()
    shifts: tuple[tuple[float, ...], ...] = ()

    def __len__(self) -> int:
        return len(self.names)

    def group(self, name: str) -> list[int]:
        """The indices of a named group, such as "left_eye"."""
        return list(dict(self.groups)[name])

    def place_matrix(self) -> Float[np.ndarray, "D 68"]:
        matrix = np.zeros((len(self), 68), np.float32)
        for row, place in zip(matrix, self.places, strict=True):
            for point, weight in place:
                row[point] += weight
        return matrix

    def members(self, *parts: Iterable[int]) -> Float[np.ndarray, "P D"]:
        """For each set of iBUG's points, how much each point of this layout lies among them."""
        places = self.place_matrix()
        return np.array([places[:, list(part)].sum(1) for part in parts])

    def subset(
        self, name: str, points: Iterable[int], normalising_pair: tuple[int, ...]
    ) -> "Layout":
        """The layout of some of the points. All arguments use this layout's indices."""
        index = {point: position for position, point in enumerate(points)}
        groups = (
            (group, tuple(index[p] for p in members if p in index))
            for group, members in self.groups
        )
        return Layout(
            name,
            tuple(self.names[p] for p in index),
            tuple(index[self.mirror[p]] for p in index),
            tuple(index[p] for p in normalising_pair),
            tuple(group for group in groups if group[1]),
            tuple(self.places[p] for p in index),
            tuple(self.shifts[p] for p in index),
        )


def _mirror(count: int, pairs: Iterable[tuple[int, int]]) -> tuple[int, ...]:
    partner = {a: b for pair in pairs for a, b in (pair, pair[::-1])}
    return tuple(partner.get(point, point) for point in range(count))


_GROUPS_68 = {
    "jaw": range(17),
    "right_brow": range(17, 22),
    "left_brow": range(22, 27),
    "nose": range(27, 36),
    "right_eye": range(36, 42),
    "left_eye": range(42, 48),
    "outer_lips": range(48, 60),
    "inner_lips": range(60, 68),
}
# Runs of points, first to last, that a mirror reverses.
_REVERSED_68 = ((0, 16), (17, 26), (31, 35), (48, 54), (55, 59), (60, 64), (65, 67))
_EYE_PAIRS_68 = ((36, 45), (37, 44), (38, 43), (39, 42), (40, 47), (41, 46))

IBUG68 = Layout(
    "ibug68",
    tuple(f"{group}_{i}" for group, points in _GROUPS_68.items() for i in range(len(points))),
    _mirror(
        68, [(p, a + b - p) for a, b in _REVERSED_68 for p in range(a, b)] + list(_EYE_PAIRS_68)
    ),
    (36, 45),
    tuple((group, tuple(points)) for group, points in _GROUPS_68.items()),
    tuple(((point, 1.0),) for point in range(68)),
    ((0.0, 0.0, 0.0),) * 68,
)
EYES = IBUG68.group("right_eye"), IBUG68.group("left_eye")
INNER51 = IBUG68.subset("inner51", range(17, 68), (36, 45))
INNER49 = IBUG68.subset("inner49", (p for p in range(17, 68) if p not in (60, 64)), (36, 45))

# Name: the iBUG points whose mean it is, and the shift from there.
_POINTS_29: dict[str, tuple[tuple[int, ...], tuple[float, ...]]] = {
    "right_brow_outer": ((17,), (0, 0, 0)),
    "left_brow_outer": ((26,), (0, 0, 0)),
    "right_brow_inner": ((21,), (0, -2, 0)),
    "left_brow_inner": ((22,), (0, -2, 0)),
    "right_brow_top": ((19,), (0, 1, 0)),
    "right_brow_bottom": ((19,), (0, -6, 0)),
    "left_brow_top": ((24,), (0, 1, 0)),
    "left_brow_bottom": ((24,), (0, -6, 0)),
    "right_eye_outer": ((36,), (0, 0, 0)),
    "left_eye_outer": ((45,), (0, 0, 0)),
    "right_eye_inner": ((39,), (0, 0, 0)),
    "left_eye_inner": ((42,), (0, 0, 0)),
    "right_eye_top": ((37, 38), (0, 0.5, 0)),
    "right_eye_bottom": ((40, 41), (0, -0.5, 0)),
    "left_eye_top": ((43, 44), (0, 0.5, 0)),
    "left_eye_bottom": ((46, 47), (0, -0.5, 0)),
    "right_eye_pupil": ((37, 38, 40, 41), (0, 0.5, 0)),
    "left_eye_pupil": ((43, 44, 46, 47), (0, 0.5, 0)),
    "nose_right_wing": ((31,), (-6, 5, -2)),
    "nose_left_wing": ((35,), (6, 5, -2)),
    "nose_tip": ((30,), (0, -2, 0)),
    "nose_base": ((33,), (0, 0, 0)),
    "lips_right_corner": ((48,), (0, 0, 0)),
    "lips_left_corner": ((54,), (0, 0, 0)),
    "lips_upper_top": ((51,), (0, 0, 0)),
    "lips_upper_bottom": ((62,), (0, 0, 0)),
    "lips_lower_top": ((66,), (0, 0, 0)),
    "lips_lower_bottom": ((57,), (0, 0, 0)),
    "chin": ((8,), (0, 0, 0)),
}
_PAIRS_29 = [
    (point, list(_POINTS_29).index(name.replace("right", "left")))
    for point, name in enumerate(_POINTS_29)
    if "right" in name
]
COFW29 = Layout(
    "cofw29",
    tuple(_POINTS_29),
    _mirror(29, _PAIRS_29),
    (16, 17),
    tuple(
        (group, tuple(i for i, name in enumerate(_POINTS_29) if name.startswith(group)))
        for group in ("right_brow", "left_brow", "right_eye", "left_eye", "nose", "lips", "chin")
    ),
    tuple(tuple((point, 1 / len(points)) for point in points) for points, _ in _POINTS_29.values()),
    tuple(shift for _, shift in _POINTS_29.values()),
)

LAYOUTS = {layout.name: layout for layout in (IBUG68, COFW29, INNER51, INNER49)}
