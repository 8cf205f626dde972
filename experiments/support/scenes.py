"""The model-labelled scenes that the detector is trained and measured on."""

import collections
import functools
import json
import zlib

import numpy as np

import jfacecascade as jfc
from jfacecascade.evaluation.metrics import box_iou
from jfacecascade.geometry.boxes import overlap
from jfacecascade.io.atomic import replacing
from jfacecascade.runtime.threads import map_in_order
from jfacecascade.training.detector import make_scene, mistakes

from support import sets

CONFIDENT = 0.8  # YuNet's score for a face that counts; weaker ones are neither face nor background
COMMERCIAL_LICENCES = (4, 7)  # COCO's numbers for CC BY 2.0, and for no known restrictions
FOLDERS = {
    "wider": sets.UNPACKED / "wider",
    "cofw": sets.SHARED / "cofw/train",
    "300w": sets.SHARED / "300w/train",
    "fairface": sets.UNPACKED / "fairface/train",
    "coco": sets.UNPACKED / "coco/images",
    "animals": sets.UNPACKED / "open-images/animals",
}


def rolls_of(eyes, mouths):
    """In degrees, from each face's points on them. Unlike the line of the eyes, it holds in profile."""
    across, down = (np.nanmean(mouths, 1) - np.nanmean(eyes, 1)).T
    return np.degrees(np.arctan2(-across, down))


def labelled(name):
    """Each image's path, with rows of x, y, width, height, YuNet's score and the roll."""
    labels = json.loads((sets.UNPACKED / f"{name}-yunet.json").read_text())
    return {
        FOLDERS[name] / path: np.array(rows, np.float32).reshape(-1, 6)
        for path, rows in labels.items()
    }


def part_of(name, part):
    """The "train", "validation" (a twentieth) or "test" (a tenth) photos."""
    parts = ["test"] * 2 + ["validation"] + ["train"] * 17
    return {
        p: rows
        for p, rows in labelled(name).items()
        if parts[zlib.crc32(p.name.encode()) % 20] == part
    }


def wider(part):
    return part_of("wider", part)


def animals(part):
    """Photos of cats and dogs. YuNet takes many for people, who are smaller there, or surer."""
    return {
        path: rows[(rows[:, 3] < 160) | (rows[:, 4] >= 0.9)] * np.float32([1, 1, 1, 1, 0, 1])
        for path, rows in part_of("animals", part).items()
    }


@functools.cache
def _coco():
    return json.loads((sets.UNPACKED / "coco/instances_val2017.json").read_bytes())


def coco_marks():
    """By photo, the things that are marked in it, each with its "kind"."""
    names = {own["id"]: own["file_name"] for own in _coco()["images"]}
    kinds = {own["id"]: own["supercategory"] for own in _coco()["categories"]}
    marked = collections.defaultdict(list)
    for own in _coco()["annotations"]:
        marked[names[own["image_id"]]].append(own | {"kind": kinds[own["category_id"]]})
    return marked


def coco(part, commercial=False):
    """Everyday scenes. A face counts only on a marked person, and is background on a marked animal."""
    licences, marked = {own["file_name"]: own["license"] for own in _coco()["images"]}, coco_marks()

    def lie_on(rows, marks, kind):
        boxes = np.reshape([own["bbox"] for own in marks if own["kind"] == kind], (-1, 4))
        return overlap(rows[:, None, :4], boxes).max(1, initial=0) > 0.7 * rows[:, 2:4].prod(1)

    def checked(rows, marks):
        on_person, on_animal = lie_on(rows, marks, "person"), lie_on(rows, marks, "animal")
        rows[~on_person | on_animal, 4] = 0
        return rows[on_person | ~on_animal]

    return {
        path: checked(rows, marked[path.name])
        for path, rows in part_of("coco", part).items()
        if not commercial or licences[path.name] in COMMERCIAL_LICENCES
    }


def lures(name, detector, scenes):
    """By scene, the boxes in which the detector errs. `scenes` gives names and `Scene`s."""
    if not (path := sets.RUNS / f"lures-{name}.json").exists():
        found = map_in_order(lambda own: (own[0], mistakes(detector, own[1]).tolist()), scenes)
        with replacing(path) as draft:
            draft.write_text(json.dumps(dict(found)))
    return {name: list(np.float32(boxes)) for name, boxes in json.loads(path.read_text()).items()}


def name_of(path):
    return f"{path.parent.name}/{path.name}"


def scene_of(path, rows, known_face=None):
    """A labelled face counts even where YuNet is unsure of it, as it is of covered ones."""
    sure = rows[:, 4] >= CONFIDENT
    if known_face is not None:
        match = box_iou(known_face[None], rows[:, :4])[0]
        sure[match.argmax()] |= match.max() > 0.3
    return name_of(path), make_scene(jfc.read_image(path, grey=True), rows[:, :4], rows[:, 5], sure)


def face_free(image, rows, side=320):
    """Windows of a scene, side by side, that touch nothing YuNet found at score 0.3."""
    for top in range(0, image.shape[0] - side + 1, side):
        for left in range(0, image.shape[1] - side + 1, side):
            starts, ends = rows[:, :2], rows[:, :2] + rows[:, 2:4]
            if not ((ends > (left, top)) & (starts < (left + side, top + side))).all(1).any():
                yield image[top : top + side, left : left + side]


def grounds(photos):
    return [
        window.copy() for path, rows in photos for window in face_free(jfc.read_image(path), rows)
    ]


def open_grounds():
    return grounds(coco("train", commercial=True).items())
