import csv
import fractions

import av
import cv2
import jax
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import jfacecascade as jfc
from jfacecascade.io import video
from jfacecascade.io.results.openface import OpenFaceRows

from conftest import lines
from support.actors import Actor, render

ROLLS = np.arange(12) * 2.0
TIMES = np.cumsum([0] + [0.02, 0.05, 0.033] * 4)[:12]


@pytest.fixture(scope="module")
def frames(portrait, face):
    room, rng = cv2.resize(portrait[380:], (320, 240)), np.random.default_rng(0)
    return [
        render(room, [Actor(portrait, face.landmarks, 120 + roll, 120, 90, roll)], rng)
        for roll in ROLLS
    ]


def write_video(path, frames, times=TIMES, codec="h264", rotation=0, sound=False, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 30, {"crf": "16"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.time_base = fractions.Fraction(1, 1000)
        audio = container.add_stream("aac", 8000) if sound else None
        if rotation:
            stream.set_display_rotation(rotation)
        for picture, time in zip(frames, times, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = round(1000 * time), fractions.Fraction(1, 1000)
            container.mux(stream.encode(frame))
            if sound:
                silence = av.AudioFrame.from_ndarray(
                    np.zeros((2, 267), np.float32), "fltp", "stereo"
                )
                silence.sample_rate = 8000
                container.mux(audio.encode(silence))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(("codec", "turns"), [("h264", 0), ("h264", 1), ("hevc", 2), ("hevc", 3)])
def test_phone_videos_give_upright_frames_at_their_own_times(tmp_path, frames, codec, turns):
    stored = [np.rot90(frame, -turns) for frame in frames]
    path = write_video(tmp_path / "клип.MOV", stored, TIMES, codec, 90 * turns)
    read = list(jfc.read_video(path))
    np.testing.assert_allclose([frame.time for frame in read], TIMES, atol=1e-3)
    assert (
        max(np.abs(a.image.astype(int) - b).mean() for a, b in zip(read, frames, strict=True)) < 5
    )
    shown = cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    assert np.abs(read[0].image.astype(int) - shown).mean() < 3


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_truncated_file_gives_its_first_frames_and_an_error(command, tmp_path, frames, name):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_video(tmp_path / name, frames * 4, np.arange(48) / 30, sound=True, **options)
    assert len(list(jfc.read_video(path))) == 48
    path.write_bytes(path.read_bytes()[: int(0.6 * path.stat().st_size)])
    status, _, errors = command("track", name, "--out", "out.jsonl")
    assert (status, errors.count(f"{name}: is damaged or cut off")) == (1, 1)
    assert 10 < len(lines(tmp_path / "out.jsonl")) < 40


@pytest.mark.parametrize("name", ["lost-packet.ts", "overwritten.mp4", "overwritten.mkv"])
def test_damage_in_the_middle_gives_the_frames_after_it_and_one_error(tmp_path, frames, name):
    path = write_video(tmp_path / name, frames * 4, np.arange(48) / 30)
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][12]
    data = path.read_bytes()
    lost, filling = (188, b"") if name.endswith(".ts") else (40, b"\xff" * 40)
    start += {".ts": 188, ".mp4": 0, ".mkv": 4}[path.suffix]
    path.write_bytes(data[:start] + filling + data[start + lost :])
    *read, problem = video.frames_and_problems(path, True, 30)
    assert len(read) >= 46
    assert read[-1].time == pytest.approx(47 / 30, abs=2e-3)
    assert "is damaged" in str(problem)
    count = 0
    with pytest.raises(jfc.InputError, match="is damaged"):
        for _ in jfc.read_video(path):
            count += 1
    assert count == len(read)


@pytest.mark.parametrize(
    ("name", "start"), [("late.mkv", 1.0), ("b-frames.avi", 0.0), ("a.ts", 5.0)]
)
def test_whole_files_of_other_kinds_start_at_zero_and_give_no_error(tmp_path, frames, name, start):
    path = write_video(tmp_path / name, frames * 2, start + np.arange(24) / 30)
    np.testing.assert_allclose(
        [f.time for f in jfc.read_video(path)], np.arange(24) / 30, atol=2e-3
    )


def test_what_is_no_video_gets_one_line_and_spares_the_outputs(command, tmp_path, frames):
    write_video(tmp_path / "real.ts", frames)
    (tmp_path / "out.csv").write_text("earlier")
    playlist = "ffconcat version 1.0\nfile real.ts\n"
    for content in ("", "text", playlist):
        (tmp_path / "a.mp4").write_text(content)
        status, _, errors = command(
            "track", "a.mp4", "--out", "out.csv", "--draw", "b.mp4", "--plot", "p.png"
        )
        assert (status, errors.count("a.mp4: cannot be read as a video")) == (1, 1)
    assert command("track", "a.mp4", "--draw", "a.mp4")[0] == 2
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mp4", "out.csv", "real.ts"]


def test_every_output_of_track(command, tmp_path, frames, portrait):
    empty = cv2.resize(portrait[380:], (320, 240))
    write_video(tmp_path / "a.mp4", [*frames[:11], empty])
    outputs = "--out", "a.jsonl", "--openface", "a.csv", "--draw", "drawn.mp4", "--plot", "a.png"
    assert command("track", "a.mp4", *outputs, "--blinks", "blinks.csv")[0] == 0
    assert (tmp_path / "blinks.csv").read_text() == "track,eye,start,end\n"
    records, drawn = lines(tmp_path / "a.jsonl"), list(jfc.read_video(tmp_path / "drawn.mp4"))
    assert [(r["frame"], r["track"]) for r in records] == [(n, 0) for n in range(11)]
    np.testing.assert_allclose([r["time"] for r in records], TIMES[:11], atol=1e-3)
    np.testing.assert_allclose([frame.time for frame in drawn], TIMES, atol=1e-3)
    assert np.abs(drawn[5].image.astype(int) - frames[5]).max() > 100
    assert jfc.read_image(tmp_path / "a.png").std() > 5

    text = (tmp_path / "a.csv").read_text().splitlines()
    assert text[0].startswith(
        "frame, face_id, timestamp, confidence, success, gaze_0_x, gaze_0_y, "
    )
    assert ", eye_lmk_Z_55, pose_Tx, " in text[0]
    assert ", Z_67, AU01_r, " in text[0]
    assert all(
        line.count(",") == line.count(", ") == 10 + 5 * 68 + 8 + 5 * 56 + 35 for line in text
    )
    rows = list(csv.DictReader(text, skipinitialspace=True))
    assert [(row["frame"], row["success"]) for row in rows[-2:]] == [("11", "1"), ("12", "0")]
    row = {name: float(value) for name, value in rows[10].items()}
    in_camera = np.array([[row[f"{axis}_{point}"] for axis in "XYZ"] for point in range(68)])
    # OpenFace's model has x right, y down and z away, and R = Rx Ry Rz. Its chin is further out.
    turn = Rotation.from_euler("XYZ", [row[f"pose_R{axis}"] for axis in "xyz"])
    own = Rotation.from_euler("X", -6.4, True).apply(
        np.array(records[10]["landmarks_3d"]) * [1, -1, -1]
    )
    np.testing.assert_allclose(
        turn.apply(own) + [row[f"pose_T{a}"] for a in "xyz"], in_camera, atol=0.1
    )
    # Its camera for 320 × 240 has a focal length of 250, where ours has 277.
    pixels = 250 * in_camera[:, :2] / in_camera[:, 2:] + (160, 120)
    assert np.abs(pixels - records[10]["landmarks"])[17:].mean() < 1.2
    assert row["pose_Tx"] < 0 < row["pose_Tz"]
    assert np.degrees(row["pose_Rz"] - float(rows[0]["pose_Rz"])) == pytest.approx(20, abs=3)
    assert [row["x_30"], row["y_30"]] == pytest.approx(records[10]["landmarks"][30], abs=1e-2)

    eyes = np.array([[row[f"eye_lmk_{axis}_{n}"] for axis in "xyXYZ"] for n in range(56)])
    np.testing.assert_allclose(eyes[28:36, :2].mean(0), records[10]["iris"][1], atol=0.01)
    np.testing.assert_allclose(eyes[8:20:2, :2], records[10]["landmarks"][36:42], atol=0.01)
    np.testing.assert_allclose(
        250 * eyes[:, 2:4] / eyes[:, 4:] + (160, 120), eyes[:, :2], atol=0.01
    )
    assert row["AU12_r"] == pytest.approx(5 * records[10]["action_units"]["AU12"], abs=0.01)


def openface_row(face, name):
    faces = jax.tree.map(lambda field: np.asarray(field)[None], face.replace(track=0))
    (row,) = OpenFaceRows(jfc.load(name))(faces, 0, 0.0, 512, 600)
    return {name.strip(): float(value) for name, value in row.items()}


def test_openface_columns_keep_a_camera_that_was_given(face):
    given = face.replace(camera=jfc.make_camera(face.camera.focal, face.camera.centre))
    assert openface_row(given, "default")["pose_Tz"] == pytest.approx(face.camera_translation[2])


def test_openface_gaze_is_in_the_cameras_axes(face):
    into_the_lens = openface_row(face.replace(gaze=np.zeros(2)), "default")
    gaze, place = np.array([into_the_lens[f"gaze_0_{a}"] for a in "xyz"]), face.camera_translation
    np.testing.assert_allclose(gaze, -place / np.linalg.norm(place), atol=0.03)
    up_and_left = openface_row(face.replace(gaze=np.array([10, 20])), "default")
    turned = [up_and_left[f"gaze_angle_{a}"] - into_the_lens[f"gaze_angle_{a}"] for a in "xy"]
    np.testing.assert_allclose(np.degrees(turned), [-20, -10], atol=2)


def test_openface_columns_hold_only_its_own_points(face):
    def only(points):
        return face.replace(
            landmarks=face.landmarks[points], landmarks_3d=face.landmarks_3d[points], gaze=None
        )

    inner = [point for point in range(17, 68) if point not in (60, 64)]
    row = openface_row(only(inner), "multiview")
    across = {int(name[2:]): value for name, value in row.items() if name.startswith("x_")}
    assert across == pytest.approx({point: face.landmarks[point, 0] for point in inner}, abs=1e-3)
    assert list(openface_row(only(np.arange(29)), "cofw-paper"))[-1] == "pose_Rz"


def test_reaching_max_faces_is_told_once(command, tmp_path, portrait, face, rng):
    pair = [Actor(portrait, face.landmarks, x, 120, 70) for x in (80, 240)]
    room = cv2.resize(portrait[380:], (320, 240))
    write_video(tmp_path / "a.mp4", [render(room, pair, rng)] * 12, np.arange(12) / 5)
    assert (
        command("track", "a.mp4", "--max-faces", 1)[2].count("more faces than --max-faces 1") == 1
    )
    assert "--max-faces" not in command("track", "a.mp4")[2]


def test_a_folder_of_frames_is_read_in_numeric_order(command, tmp_path, frames):
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"frame{number}.bmp")
    (tmp_path / "frame4.bmp").write_text("broken")
    assert command("track", ".", "--fps", 10, "--out", "a.csv")[0] == 1
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [float(row["time"]) for row in rows] == [n / 10 for n in range(12) if n != 4]
    assert (np.diff([float(row["roll"]) for row in rows]) > 0).all()


def test_ctrl_c_ends_a_camera_run_in_good_order(command, tmp_path, frames, monkeypatch):
    class Webcam:
        def __init__(self, index):
            self.left = frames[:5] if index == 0 else None

        def read(self):
            if self.left == []:
                raise KeyboardInterrupt
            return (True, self.left.pop(0)[..., ::-1]) if self.left else (False, None)

        def release(self):
            self.left = None

    monkeypatch.setattr(video.cv2, "VideoCapture", Webcam)
    assert command("track", 0, "--out", "a.jsonl")[0] == 0
    assert len(lines(tmp_path / "a.jsonl")) == 5
    assert "camera 1: cannot be opened" in command("track", 1)[2]


def test_evaluate_reads_the_boston_layout(default, tmp_path, frames):
    write_video(tmp_path / "jam1.mp4", frames)
    rows = [f"{n}\t0 0 0\t{-roll} 0 0" for n, roll in enumerate([0, *ROLLS])]
    (tmp_path / "jam1.dat").write_text("\n".join(rows))
    (tmp_path / "jam2.dat").write_text("1 2 3")
    result = jfc.evaluate(default, tmp_path)
    assert result.figures["faces"] == 12
    assert result.figures["roll_error"] < 1.5 < np.abs(result.faces.pose[:, 2]).mean()
    assert [str(problem).split("/")[-1] for problem in result.problems] == [
        "jam2.dat: line 1: needs 7 numbers, but has 3"
    ]
