"""Labels in MATLAB files: COFW's, AFLW2000's and 300W-LP's. All count from 1 but AFLW2000's."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from jfacecascade.errors import InputError, first_line
from jfacecascade.io.atomic import scratch_folders
from jfacecascade.io.images import image_beside, write_image
from jfacecascade.io.labels.table import OCCLUDED, VISIBLE, Entries, LabelledFace

COFW_FIELDS = [kind + part for part in ("Tr", "T") for kind in ("Is", "phis", "bboxes")]
WIDEST_ANGLE = 99.0  # AFLW2000's protocol leaves out the few poses beyond this, which are wrong


def _fields(path: Path, names: list[str]) -> dict[str, Any]:
    import pymatreader  # slow to import

    try:
        return pymatreader.read_mat(path, variable_names=names)
    except Exception as error:  # SciPy and HDF5 each have their own ways to fail
        raise InputError(f"{path}: cannot be read as a MATLAB file ({first_line(error)})") from None


def read_mat(path: Path) -> Entries:
    """The faces of a COFW file, or the one face of an AFLW2000 or 300W-LP file."""
    fields = _fields(path, [*COFW_FIELDS, "Pose_Para", "pt3d_68"])
    part = next((part for part in ("Tr", "T") if f"phis{part}" in fields), None)
    try:
        if part:
            yield from _cofw_faces(*(fields[kind + part] for kind in ("Is", "phis", "bboxes")))
        else:
            yield _posed_face(path, fields)
    except KeyError as error:
        raise InputError(
            f"{path}: is no COFW, AFLW2000 or 300W-LP file: it has no {error}"
        ) from None
    except (ValueError, TypeError) as error:
        raise InputError(
            str(error) if isinstance(error, InputError) else f"{path}: {first_line(error)}"
        ) from None


def _cofw_faces(images: Any, shapes: np.ndarray, boxes: np.ndarray) -> Entries:
    """The file holds its images too, which are put in a temporary folder until the program ends."""
    shapes, boxes = np.reshape(shapes, (-1, 3, 29)), np.reshape(boxes, (-1, 4))
    images = [images] if len(shapes) == 1 and not isinstance(images, list) else images
    folder = Path(tempfile.mkdtemp(prefix="jfacecascade-"))
    scratch_folders.add(folder)
    for number, (image, (x, y, hidden), box) in enumerate(zip(images, shapes, boxes, strict=True)):
        write_image(path := folder / f"{number + 1:05}.bmp", np.asarray(image))
        flags = np.where(hidden > 0.5, OCCLUDED, VISIBLE)
        yield LabelledFace(path, np.column_stack([x, y]) - 1, flags, box - (1, 1, 0, 0))


def _posed_face(path: Path, fields: dict[str, Any]) -> LabelledFace:
    pose = np.degrees(np.ravel(fields["Pose_Para"])[:3]).reshape(3)
    # 300W-LP's own "pt2d" is wrong for its warped faces; the right points are in a second file.
    name, folder = f"{path.stem}_pts.mat", path.resolve().parent
    others = folder / name, folder.parent / "landmarks" / folder.name / name
    if other := next((other for other in others if other.exists()), None):
        points = np.reshape(_fields(other, ["pts_2d"])["pts_2d"], (68, 2)) - 1
    else:
        points = (
            np.reshape(fields["pt3d_68"], (3, 68))[:2].T
            if "pt3d_68" in fields
            else np.zeros((0, 2))
        )
    usable = np.abs(pose).max() <= WIDEST_ANGLE
    return LabelledFace(image_beside(path), points, pose=pose if usable else None)
