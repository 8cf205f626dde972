"""68 points from MediaPipe's mesh, placed by its contours, ICT-FaceKit's landmarks and COFW alone."""

import cv2
import numpy as np

from jfacecascade.geometry.layouts import IBUG68

# Runs of the 68 points on the subject's right and down the middle, each with the mesh's contour that
# it lies on, and that contour's mirror image. The points are spaced along it as on ICT-FaceKit's head.
RUNS = {
    range(9): (
        (162, 127, 234, 93, 132, 58, 172, 136, 150, 149, 176, 148, 152),
        (389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377, 152),
    ),
    range(17, 22): ((70, 63, 105, 66, 107), (300, 293, 334, 296, 336)),
    range(27, 31): ((168, 6, 197, 195, 5, 4),) * 2,
    range(31, 34): ((98, 97, 2), (327, 326, 2)),
    range(36, 40): (
        (33, 246, 161, 160, 159, 158, 157, 173, 133),
        (263, 466, 388, 387, 386, 385, 384, 398, 362),
    ),
    (36, 41, 40, 39): (
        (33, 7, 163, 144, 145, 153, 154, 155, 133),
        (263, 249, 390, 373, 374, 380, 381, 382, 362),
    ),
    range(48, 52): ((61, 185, 40, 39, 37, 0), (291, 409, 270, 269, 267, 0)),
    (48, 59, 58, 57): ((61, 146, 91, 181, 84, 17), (291, 375, 321, 405, 314, 17)),
    range(60, 63): ((78, 191, 80, 81, 82, 13), (308, 415, 310, 311, 312, 13)),
    (60, 67, 66): ((78, 95, 88, 178, 87, 14), (308, 324, 318, 402, 317, 14)),
}
# These runs begin where their contour is as far across (0) or down (1) as on that head.
STARTS = {0: 1, 27: 1, 31: 0}
# Millimetres outward and down: toward the median places of COFW's labels, on its training faces.
NUDGES = {20: (0, 1.5), 21: (0, 3.5), 36: (1.7, 0), 37: (0, -1.2), 38: (0, -1.2), 39: (1.2, -1.4)}
NUDGES |= {48: (0.9, 0), 50: (0, -1.1), 51: (0, -1.1), 57: (0, -0.8), 8: (0, -1.1)}
EYE_CORNERS, EYES_MM = [33, 263], 87.0
SIDES, BROW, CHIN = [234, 454], 9, 152


def _along(line):
    lengths = np.linalg.norm(np.diff(line[:, :2], axis=0, prepend=line[:1, :2]), axis=1).cumsum()
    return lengths / lengths[-1]


def axes_of(meshes):
    """Each face's directions to image right, down and away when it is frontal, as rows."""
    across = meshes[:, SIDES[1]] - meshes[:, SIDES[0]]
    away = np.cross(across, meshes[:, CHIN] - meshes[:, BROW])
    axes = np.stack([across, np.cross(away, across), away], 1)
    return axes / np.linalg.norm(axes, axis=2, keepdims=True)


def _from_the_eyes(points, corners):
    """In millimetres from the middle between the eyes' outer corners."""
    right, left = points[..., corners[:1], :], points[..., corners[1:], :]
    return (
        (points - (left + right) / 2)
        * EYES_MM
        / np.linalg.norm(left - right, axis=-1, keepdims=True)
    )


def places(mean, head_points):
    """Each of the 68 as a weighted sum of the mesh's points."""
    weights, mirror = np.zeros((68, len(mean))), np.array(IBUG68.mirror)
    head = _from_the_eyes(head_points * (1, -1, -1), [36, 45])
    for run, contours in RUNS.items():
        shares, own = _along(head[list(run)]), mean[list(contours[0])]
        if (axis := STARTS.get(run[0])) is not None:
            shares += (1 - shares) * np.interp(head[run[0], axis], own[:, axis], _along(own))
        each = np.transpose([np.interp(shares, _along(own), one) for one in np.eye(len(own))])
        for points, contour in zip((list(run), mirror[list(run)]), contours, strict=True):
            weights[np.ix_(points, contour)] = each
    return weights


def _on_silhouette(points, cheeks, axes):
    """The far side's outline is labelled on the cheek's edge, and not where the mesh ends behind it."""
    down = axes[1, :2] / np.linalg.norm(axes[1, :2])
    side, far = (1, np.s_[10:17]) if axes[0, 2] > 0 else (-1, np.s_[:7])
    frame = np.array([side * down[::-1] * (1, -1), down])
    hull = cv2.convexHull(np.float32(cheeks @ frame.T))[:, 0]
    start, end, own = hull, np.roll(hull, 1, 0), points[far] @ frame.T
    share = (own[:, 1:] - start[:, 1]) / (end[:, 1] - start[:, 1] + 1e-6)
    crossings = np.where(
        abs(share - 0.5) <= 0.5, start[:, 0] + share * (end - start)[:, 0], -np.inf
    )
    own[:, 0] = np.maximum(own[:, 0], crossings.max(1))
    points[far] = own @ frame
    return points


def landmarks_of(meshes, head_points):
    axes, nudges = axes_of(meshes), np.zeros((68, 2))
    mean = _from_the_eyes(meshes @ axes.swapaxes(1, 2), EYE_CORNERS).mean(0)
    for point, (outward, down) in NUDGES.items():
        nudges[[point, IBUG68.mirror[point]]] = (-outward, down), (outward, down)
    scales = (
        np.linalg.norm(np.diff(meshes[:, EYE_CORNERS], axis=1), axis=2, keepdims=True) / EYES_MM
    )
    points = places(mean, head_points) @ meshes[..., :2] + scales * nudges @ axes[:, :2, :2]
    # The nose and lips may stand out beyond the cheek, and are no part of the outline.
    cheeks = (abs(mean[:, 0]) > 32) | (mean[:, 1] > 85)
    return np.array(list(map(_on_silhouette, points, meshes[:, cheeks, :2], axes)), np.float32)
