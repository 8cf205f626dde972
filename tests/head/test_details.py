import cv2
import jax
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import jfacecascade as jfc
from jfacecascade.head.expressions import FITTED, LOOKS, looks
from jfacecascade.head.eyes import gaze_angles, gaze_vectors
from jfacecascade.head.shape_model import deform
from jfacecascade.io.images import write_image

from conftest import BOX, lines


def named(face, field="expression"):
    return dict(zip(face.expression_names, getattr(face, field), strict=True))


def with_irises(portrait, face, shift):
    """The portrait with white eyes, and dark irises that lie off their middles."""
    image, centres = portrait.copy(), face.landmarks[[[36, 39], [42, 45]]].mean(1) + shift
    for first, centre in zip((36, 42), centres, strict=True):
        lids = face.landmarks[first : first + 6] + np.outer([0, -1, -1, 0, 1, 1], [0, 2])
        eye = cv2.circle(
            np.full_like(image, 200), np.int32(16 * centre).tolist(), 7 * 16, (35,) * 3, -1, 16, 4
        )
        inside = cv2.fillPoly(np.zeros_like(image), [np.int32(16 * lids)], (1, 1, 1), shift=4)
        image = np.where(inside, eye, image)
    return image, centres


def test_irises_and_gaze_follow_painted_eyes(default, portrait, face):
    images, centres = zip(*(with_irises(portrait, face, (x, -1)) for x in (-6, 6)), strict=True)
    faces = jfc.predict(default, images, [BOX] * 2)
    np.testing.assert_allclose(faces.iris, centres, atol=2)
    np.testing.assert_allclose(faces.iris_radius, 7, atol=1.5)
    assert faces.gaze[0, 1] > 10 > -10 > faces.gaze[1, 1]  # +yaw is toward image left
    to_image_left = named(faces[0])
    assert min(to_image_left["eyeLookOut_R"], to_image_left["eyeLookIn_L"]) > 0.3
    assert to_image_left["eyeLookIn_R"] == to_image_left["eyeLookOut_L"] == 0


def test_a_lid_that_is_painted_shut_is_a_wink_of_that_eye(default, portrait, face):
    image, lids = portrait.copy(), face.landmarks[42:48]
    skin = np.median(portrait[225:235, 300:320], (0, 1)).tolist()
    cv2.ellipse(image, (lids.mean(0).tolist(), (40, 22), 0), skin, -1)
    cv2.polylines(image, [np.int32(lids[[0, 5, 4, 3]])], False, (40, 30, 30), 2, cv2.LINE_AA)
    wink = named(jfc.predict(default, [cv2.GaussianBlur(image, (3, 3), 0)], [BOX])[0])
    assert wink["eyeBlink_L"] > 0.6 > 0.35 > wink["eyeBlink_R"]


def test_a_covered_part_is_not_seen(default, portrait, face):
    masked, shaded = portrait.copy(), portrait.copy()
    masked[255:345, 205:325] = 170
    for eye in face.iris:
        cv2.ellipse(shaded, (eye.tolist(), (75, 55), 0), (5, 5, 5), -1)
    mouth, eyes = (
        named(own, "expression_seen") for own in jfc.predict(default, [masked, shaded], [BOX] * 2)
    )
    assert (
        max(mouth["mouthSmile_L"], mouth["jawOpen"], eyes["eyeBlink_R"], eyes["eyeLookIn_L"]) < 0.3
    )
    assert min(eyes["mouthSmile_L"], eyes["jawOpen"], mouth["eyeBlink_R"]) > 0.6


def test_the_3d_points_have_the_expression(default, face):
    assert (face.expression_names[:12], len(set(face.expression_names))) == (FITTED, 53)
    head = default.shape_model
    at_rest = deform(head, np.pad(face.identity, (0, 12)), face.rotation)
    moved = np.tensordot(face.expression, default.detail_model.modes, 1)
    assert np.abs(face.landmarks_3d - at_rest - moved).max() < 0.01 < 0.5 < np.abs(moved).max()
    units = dict(zip(face.action_unit_names, face.action_units, strict=True))
    assert units["AU12"] == pytest.approx(face.expression[1:3].mean())


def test_gaze_has_the_angles_of_a_head_that_points_that_way(rng):
    poses = rng.uniform((-70, -120, -90), (70, 120, 90), (50, 3))
    noses = Rotation.from_euler("XYZ", -poses, degrees=True).as_matrix()[..., 2]
    np.testing.assert_allclose(jax.vmap(gaze_angles)(noses), poses[:, :2], atol=0.01)
    np.testing.assert_allclose(gaze_vectors(poses[:, :2]), noses, atol=1e-6)
    up = dict(zip(LOOKS, looks(np.array([0, 1, 1.0])).tolist(), strict=True))
    assert {name for name, value in up.items() if value} == {"eyeLookUp_L", "eyeLookUp_R"}


def test_the_mesh_is_one_sheet_that_lies_on_the_visible_landmarks(default, face):
    mesh, anchors = jfc.mesh(default, face), np.array(default.detail_model.surface.anchors)
    seen = (face.visibility > 0.5) & (np.arange(68) >= 17)
    assert np.abs(mesh.pixels[anchors] - face.landmarks)[seen].max() < 0.5
    sheet = trimesh.Trimesh(mesh.vertices, mesh.triangles, process=False)
    assert (sheet.euler_number, sheet.is_winding_consistent) == (1, True)
    assert sheet.area_faces @ sheet.face_normals[:, 2] > 0.4 * sheet.area
    assert 0 <= mesh.uv.min() < mesh.uv.max() <= 1

    def nose(landmarks):
        return jfc.mesh(default, face.replace(landmarks=landmarks)).pixels[anchors[30], 0]

    assert jax.grad(nose)(face.landmarks)[30, 0] == pytest.approx(1, abs=0.05)


def test_the_command_writes_a_textured_mesh_and_the_new_fields(
    command, tmp_path, default, portrait
):
    write_image(tmp_path / "a.png", portrait)
    assert command("predict", "a.png", "--mesh", "meshes", "--out", "faces.jsonl")[0] == 0
    (read,) = trimesh.load(tmp_path / "meshes/a.png.face-0.glb", process=False).geometry.values()
    faces = jfc.predict(default, [portrait])
    mesh = jfc.mesh(default, faces)
    np.testing.assert_allclose(read.vertices * 1000, mesh.vertices[0], atol=0.05)
    x, y = np.round(mesh.pixels[0]).astype(int).T
    colours = read.visual.material.to_color(read.visual.uv)[:, :3]
    assert np.abs(colours - portrait[y, x].astype(float)).mean() < 6

    (record,) = lines(tmp_path / "faces.jsonl")
    np.testing.assert_allclose(record["iris"], faces.iris[0], atol=0.01)
    assert record["gaze"] == pytest.approx(
        dict(zip(("pitch", "yaw"), faces.gaze[0], strict=True)), abs=0.02
    )
    assert tuple(record["expression_seen"]) == faces.expression_names
    assert tuple(record["action_units"]) == faces.action_unit_names
    status, _, errors = command("predict", "a.png", "--mesh", "meshes", "--checkpoint", "cofw")
    assert (status, "has no mesh" in errors) == (2, True)
