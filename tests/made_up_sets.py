"""Stand-ins for the data sets, made from the demo's portrait and the shipped mesh."""

import json

import jax
import numpy as np
from scipy.interpolate import interp1d
from scipy.spatial import ConvexHull

import jfacecascade as jfc
from jfacecascade.geometry.layouts import COFW29, IBUG68
from jfacecascade.head.expressions import NAMES
from jfacecascade.io.images import write_image
from jfacecascade.training.head_mesh import levelling

from conftest import BOX, warped_portraits, write_coco
from support import mesh_labels, scenes, sets

LFPW = ["lfpw_1", "lfpw_2", "lfpw_3"]
# Each set's label file, its images' folder, and the names of its training images.
SETS = {
    "300w": ("300w/train.json", "train", LFPW),
    "cofw": ("cofw/train.json", "train", ["11", "12", "13"]),
    "merl-rav": ("aflw/merl-rav-train.json", "crops", LFPW),
    "300w-lp": ("300w-lp/train.json", "images", LFPW),
    "fairface": ("fairface/train.json", "train", LFPW),
    "cew": ("cew/train.json", "train", LFPW),
    "muct": ("muct/train.json", "train", ["i000", "i001"]),
}


def held_out(name):
    return next(stem for stem in map(str, range(850, 999)) if sets.is_held_out(name, stem))


def write_set(root, name, portrait, points):
    file, images, stems = SETS[name]
    (folder := (root / file).parent / images).mkdir(parents=True)
    labels = jfc.read_labels(warped_portraits(folder, portrait, points, len(stems) + 1))
    paths = [
        path.rename(folder / f"{stem}.png")
        for path, stem in zip(
            labels.paths, [*stems, "i004" if name == "muct" else held_out(name)], strict=True
        )
    ]
    keypoints = np.dstack([labels.points, labels.flags])
    if name == "cofw":
        keypoints = COFW29.place_matrix() @ keypoints
    keypoints[0, :5, 2] = 1
    if name == "merl-rav":
        keypoints[1, 36:48, 2] = 0  # as on a turned face
    write_coco(root / file, [f"{images}/{path.name}" for path in paths], labels.boxes, keypoints)
    boxes = {
        path.name: [[*box, 1, 0]] for path, box in zip(paths, labels.boxes.tolist(), strict=True)
    }
    (root / f"{name}-yunet.json").write_text(json.dumps(boxes))
    return labels.points


def write_head(root, model):
    """The face with two eyeballs, and one tooth."""
    surface, rng = jax.device_get(model.detail_model.surface), np.random.default_rng(0)
    count, ball = len(surface.neutral) - 3, rng.normal(size=(300, 3))
    ball *= 15 / np.linalg.norm(ball, axis=1, keepdims=True)
    around = ConvexHull(ball).simplices
    inward = np.linalg.det(ball[around]) < 0
    around[inward] = around[inward, ::-1]
    eyes = surface.neutral[np.array(surface.anchors)[[[36, 39], [42, 45]]]].mean(1) - [0, 0, 10]
    neutral = np.vstack([surface.neutral[:count], *(eyes[:, None] + ball)])
    triangles = surface.triangles[(surface.triangles < count).all(1)]
    triangles = np.vstack([triangles, around + count, around + count + len(ball)])
    unlevel, order = np.linalg.inv(levelling()), np.argsort(NAMES)
    (folder := root / "ict-facekit/FaceXModel").mkdir(parents=True)
    np.savez(
        root / "ict-facekit/ict_facekit.npz",
        neutral=(neutral + [0, 0, 90]) @ unlevel,
        triangles=triangles,
        triangle_uv=triangles,
        uv=np.pad(surface.uv[:count], [(0, 600), (0, 0)]),
        part_names=["face", "sclera_R", "sclera_L"],
        vertex_part=np.repeat([0, 1, 2], [count, 300, 300]),
        landmarks68=surface.anchors,
        identity=np.sin(neutral @ rng.normal(0, 0.03, (20, 3, 3))) @ unlevel,
        expression=np.pad(surface.expressions[order, :count], [(0, 0), (0, 600), (0, 0)]) @ unlevel,
        expression_names=np.array(NAMES)[order],
    )
    tooth = "v 0 -3 9\n" * 21449 + "v 1 -3 9\nv 0 -2 9\nf 21449 21450 21451\n"
    for name in ("generic_neutral_mesh", "jawOpen", "jawLeft", "jawRight", "jawForward"):
        (folder / f"{name}.obj").write_text(tooth)


def write_eyes(root, portrait):
    (folder := root / "syntheseyes").mkdir()
    write_image(folder / "0.png", portrait[150:230, 240:360].copy())
    turns = np.linspace(0, 2 * np.pi, 28)
    points = np.column_stack([60 - 30 * np.cos(turns), 40 + 10 * np.sin(turns), np.full(28, 2)])
    document = json.loads(write_coco(folder / "train.json", ["0.png"], [BOX], [points]).read_text())
    document["annotations"][0] |= {"look": [0, 0, -1], "head": np.eye(3).tolist()}
    (folder / "train.json").write_text(json.dumps(document))


def mediapipe_answers(points):
    """Flat meshes whose contours run through the points. It misses the last face."""
    meshes, mirror = np.tile(points[:, 30:31], (1, 468, 1)), np.array(IBUG68.mirror)
    for run, contours in mesh_labels.RUNS.items():
        for own, contour in zip((list(run), mirror[list(run)]), contours, strict=True):
            line = interp1d(np.linspace(0, 1, len(own)), points[:, own], axis=1)
            meshes[:, contour] = line(np.linspace(0, 1, len(contour)))
    meshes[:, mesh_labels.BROW], meshes[-1] = points[:, 21:23].mean(1), np.nan
    iris, shapes = points[:, [[36, 39], [42, 45]]].mean(2), np.zeros((len(points), 52))
    shapes[0] = 0.8
    mesh = np.pad(meshes, [(0, 0), (0, 0), (0, 1)])
    return {"iris": iris, "radius": iris[..., 0] * 0 + 4, "shapes": shapes, "mesh": mesh}


def write_scenes(root, portrait, names):
    """One scene for each set, with a face and a box that the detectors are said to take for one."""
    scene, box = np.pad(portrait[::3, ::3], [(0, 120), (0, 480), (0, 0)]), (BOX / 3).tolist()
    lures = {}
    for name in names:
        path = root / scenes.FOLDERS[name].relative_to(sets.UNPACKED) / "scene.png"
        write_image(path, scene)
        (root / f"{name}-yunet.json").write_text(json.dumps({path.name: [[*box, 1, 0]]}))
        lures[scenes.name_of(path)] = [[0, 120, 60, 60]]
    for detector in ("detector", "open-detector"):
        (root / f"runs/lures-{detector}.json").write_text(json.dumps(lures))
    mark = {"image_id": 1, "iscrowd": 0, "segmentation": [[0, 0, 60, 0, 60, 60]], "bbox": box}
    coco = {
        "images": [{"id": 1, "file_name": "scene.png", "license": 4}],
        "categories": [{"id": 1, "supercategory": "person"}, {"id": 2, "supercategory": "food"}],
        "annotations": [mark | {"category_id": kind} for kind in (1, 2)],
    }
    (root / "coco/instances_val2017.json").write_text(json.dumps(coco))


def write_all(root, portrait, face, model, commercial=False):
    """With `commercial`, only the sets whose terms allow that."""
    (runs := root / "runs").mkdir()
    for name in ("cofw", "fairface") if commercial else SETS:
        points = write_set(root, name, portrait, face.landmarks)
        if name == "fairface":
            np.savez(runs / "mediapipe-fairface-train", **mediapipe_answers(points))
        if name == "cofw":
            np.savez(runs / "mediapipe-cofw-train", **mediapipe_answers(points[:-1]))
            held = {key: own[:1] for key, own in mediapipe_answers(points[::-1]).items()}
            np.savez(runs / "mediapipe-cofw-validation", **held)
    write_head(root, model)
    write_scenes(root, portrait, ["coco", "animals"] + ["wider"] * (not commercial))
    if not commercial:
        write_eyes(root, portrait)
