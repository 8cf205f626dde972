"""Labels in text files: iBUG and MERL-RAV `.pts`, dlib's XML, and WFLW's lists."""

import re
from pathlib import Path
from xml.parsers import expat

import numpy as np

from jfacecascade.errors import InputError
from jfacecascade.io.images import by_number, image_beside
from jfacecascade.io.labels.table import (
    NO_POSITION,
    OCCLUDED,
    VISIBLE,
    Entries,
    LabelledFace,
    checked_numbers,
    declared_size,
    label_bytes,
    label_text,
)

WFLW_VALUES = 196


def text_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    lines = label_text(path).splitlines()
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def read_pts(path: Path) -> LabelledFace:
    """One face, whose image has the same name. Coordinates count from 1."""
    lines = text_lines(path)
    texts = [text for _, text in lines]
    header = re.search(r"n_points\s*:\s*(\d+)", " ".join(texts[:3]), re.IGNORECASE)
    if not header or "{" not in texts:
        raise InputError(f'{path}: line 1: a .pts file starts with "version", "n_points" and "{{"')
    if texts[-1] != "}":
        raise InputError(f'{path}: line {lines[-1][0]}: the file must end with "}}"')
    body = lines[texts.index("{") + 1 : -1]
    points = np.array([checked_numbers(text.split(), 2, path, number) for number, text in body])
    if len(body) != int(header[1]) or not body:
        raise InputError(
            f"{path}: line {lines[-1][0]}: has {len(body)} points, but n_points is {header[1]}"
        )
    # MERL-RAV negates both coordinates of a hidden point. An iBUG face has such a point only if
    # it reaches past the image's corner, and then it has others with just one negative.
    negative, absent = points < 0, (points == -1).all(1)
    past_edge = (negative.sum(1) == 1).any() and np.abs(points[negative.all(1)]).max(
        initial=0
    ) < np.ptp(points[~negative.all(1)], axis=0).max() / 2
    hidden = negative.all(1) & ~past_edge
    flags = np.where(absent, NO_POSITION, np.where(hidden, OCCLUDED, VISIBLE))
    return LabelledFace(image_beside(path), np.where(hidden[:, None], -points, points) - 1, flags)


def read_wflw(path: Path) -> Entries:
    """Each line: 98 points; perhaps a box's corners and six attributes; and the image's path."""
    folders = [parent / "WFLW_images" for parent in path.resolve().parents[:3]]
    root = next((folder for folder in folders if folder.is_dir()), path.parent)
    for number, text in text_lines(path):
        words = text.split()
        # What follows the numbers is the name, which may hold spaces.
        count = WFLW_VALUES + 10 * (len(words) > WFLW_VALUES + 10)
        try:
            values = checked_numbers(words[:-1][:count], count, path, number)
            name = text.split(maxsplit=count)[count]
            if re.fullmatch(r"[-+.\d]+", name.split()[0]) and not (root / name).exists():
                raise InputError(f"{path}: line {number}: needs 196 or 206 numbers, then the image")
        except InputError as error:
            yield from (error, root / words[-1].replace("\\", "/"))
            continue
        points, corners = values[:WFLW_VALUES].reshape(-1, 2), values[WFLW_VALUES:][:4]
        box = np.append(corners[:2], corners[2:] - corners[:2]) if len(corners) else None
        yield LabelledFace(root / name.replace("\\", "/"), points, box=box)


def read_dlib(path: Path) -> Entries:
    """An imglab file. Parts are ordered by name, and boxes marked "ignore" are left out."""
    elements: list[tuple[str, dict[str, str], int]] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda *tag: elements.append((*tag, parser.CurrentLineNumber))  # type: ignore[arg-type]
    try:
        parser.Parse(label_bytes(path), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        cause = str(error).split(": line")[0]
        raise InputError(
            f"{path}: line {parser.ErrorLineNumber}: is not valid XML ({cause})"
        ) from None
    if elements[0][0] != "dataset":
        raise InputError(
            f"{path}: line {elements[0][2]}: is no dlib file, which starts with <dataset>"
        )

    boxes, image = [], dict[str, str]()
    for tag, fields, line in elements:
        if tag == "image":
            image = fields
            yield path.parent / image.get("file", path.name).replace("\\", "/")
        elif tag == "box":
            boxes.append((image, fields, line, list[tuple[dict[str, str], int]]()))
        elif tag == "part" and boxes:
            boxes[-1][3].append((fields, line))
    boxes = [box for box in boxes if box[1].get("ignore", "0") in ("0", "false")]
    names = sorted(
        {part.get("name", "") for *_, parts in boxes for part, _ in parts}, key=by_number
    )
    index_of = {name: index for index, name in enumerate(names)}

    def numbers(fields: dict[str, str], keys: str, line: int) -> np.ndarray:
        if missing := [key for key in keys.split() if key not in fields]:
            raise InputError(f'{path}: line {line}: "{missing[0]}" is missing')
        return checked_numbers([fields[key] for key in keys.split()], len(keys.split()), path, line)

    for image, fields, line, parts in boxes:
        points = np.full((len(names), 2), np.nan)
        try:
            if not image.get("file"):
                raise InputError(f'{path}: line {line}: the box is in no <image> with a "file"')
            for part, part_line in parts:
                points[index_of[part.get("name", "")]] = numbers(part, "x y", part_line)
            box = numbers(fields, "left top width height", line)
        except InputError as error:
            yield error
        else:
            file = path.parent / image["file"].replace("\\", "/")
            yield LabelledFace(file, points, box=box, image_size=declared_size(image))
