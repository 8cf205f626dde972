"""The data that a company may use: all that `open` and its detector are made from."""

import functools

import cv2
import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.geometry.layouts import COFW29, IBUG68
from jfacecascade.head.shape_model import facing
from jfacecascade.io.labels.table import NO_POSITION, VISIBLE
from jfacecascade.training.batches import Source
from jfacecascade.training.head_mesh import build_shape_model
from jfacecascade.training.occluders import Occluders, cut_out

from rendering import sprites
from support import made_sets, mesh_labels, peers, scenes, sets

DATA = ("FairFace", "COFW", "COCO, CC BY photos", "Open Images", "MaskTheFace", "YuNet")
COFW_APART = 0.036  # in box sides; some of its points are not among the 68, so 0.025 is usual
MOST_YAW = 42  # beyond it MediaPipe's points are not to be trusted


def shape_model():
    return build_shape_model(sets.mesh(), IBUG68, pitch=0)


def cofw():
    """The training and validation faces, without their flags, which come from the occluder masks."""
    return [
        own.replace(
            flags=np.where(own.flags == NO_POSITION, NO_POSITION, VISIBLE).astype(np.int8),
            visibility_labelled=np.zeros(len(own), bool),
        )
        for own in sets.split("cofw")
    ]


def _taught(faces, meshes):
    """The faces that MediaPipe has found and that are not turned far, model-labelled by it."""
    rows = np.flatnonzero(abs(mesh_labels.axes_of(meshes)[:, 0, 2]) < np.sin(np.radians(MOST_YAW)))
    mesh, head = sets.mesh(), shape_model()
    points = mesh_labels.landmarks_of(meshes[rows], mesh["neutral"][mesh["landmarks68"]])
    turned_away = np.float32(
        jax.vmap(facing, (None, 0))(head, made_sets.fitted(head, points).rotation) < -0.1
    )
    flags = np.full(points.shape[:2], VISIBLE, np.int8)
    labels = faces[rows].replace(points=points, flags=flags, layout=IBUG68)
    return Source(
        sets.with_tight_boxes(labels),
        outlines=points,
        visibility=1 - turned_away,
        self_occlusion=turned_away,
    )


@functools.cache
def fairface():
    faces = sets.labels("fairface-train")
    return _taught(faces, peers.on_fairface()["mesh"])


def cofw_68(held_out=False):
    """Those of COFW's faces on which MediaPipe agrees with the 29 labelled points."""
    faces = cofw()[held_out]
    meshes = peers.landmarker_on(f"cofw-{'validation' if held_out else 'train'}", faces.paths)[
        "mesh"
    ]
    source = _taught(faces.replace(image_ids=np.arange(len(faces))), meshes)
    apart = COFW29.place_matrix() @ source.outlines - faces.points[source.labels.image_ids]
    return source[
        np.linalg.norm(apart, axis=-1).mean(1) < COFW_APART * source.labels.boxes[:, 2:].max(1)
    ]


def _thing(grey, mark):
    mask = cv2.fillPoly(
        0 * grey, [np.int32(own).reshape(-1, 2) for own in mark["segmentation"]], 255
    )
    zoom = 140 / max(*mark["bbox"][2:], 140)
    return cut_out(
        *(
            cv2.resize(own, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            for own in (grey, mask)
        )
    )


@functools.cache
def occluders():
    """Things cut out of COCO's photos, drawn hands and hair, and MaskTheFace's masks."""
    things, marked, rng = [], scenes.coco_marks(), np.random.default_rng(0)
    for path, faces in scenes.coco("train", commercial=True).items():
        grey = jfc.read_image(path, grey=True)
        for mark in marked[path.name]:
            if not mark["iscrowd"] and not (mark["kind"] == "person" and len(faces)):
                things += _thing(grey, mark)
    drawn = [
        draw(rng) for draw in (sprites.hand, sprites.hair) for _ in range(len(things) * 2 // 3)
    ]
    textures = [cv2.cvtColor(own, cv2.COLOR_RGB2GRAY) for own in scenes.open_grounds()]
    return Occluders(things + drawn, sets.masks(), textures)
