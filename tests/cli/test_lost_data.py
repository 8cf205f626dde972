"""No run may cost the user a file: not an input, not an earlier result, not its own progress."""

import csv
import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import jfacecascade as jfc
from jfacecascade.inference import predict_files
from jfacecascade.io.checkpoints.store import SHIPPED
from jfacecascade.io.results.writer import ResultFile

from conftest import BOX, lines, write_calibration, write_coco

PREDICT = "predict", "--batch-size", 1


@pytest.fixture
def photos(tmp_path, portrait):
    (tmp_path / "photos").mkdir()
    for number in range(5):
        image = portrait[2 * number : 440 : 2, 60:480:2]
        Image.fromarray(image).save(tmp_path / f"photos/{number}.bmp")
    return tmp_path / "photos"


@pytest.fixture
def streamed(monkeypatch):
    """Lists the photos that are worked on. `before` holds what to do ahead of some, by name."""

    class Log(list):
        before = {}

    log, stream = Log(), predict_files.predict_stream

    def one_by_one(predictor, photos, lens):
        for photo in photos:
            log.before.pop(photo.path.name, lambda: None)()
            log.append(photo.path.name)
            yield from stream(predictor, [photo], lens)

    monkeypatch.setattr(predict_files, "predict_stream", one_by_one)
    return log


def interrupt():
    raise KeyboardInterrupt


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("mount_point", [False, True])
@pytest.mark.parametrize("last", [2, 4])
def test_a_folder_that_goes_away(command, photos, tmp_path, streamed, mount_point, last):
    run, out = (*PREDICT, "photos", "--out", "out.jsonl"), tmp_path / "out.jsonl"
    command(*run)
    whole = out.read_bytes()
    streamed.before[f"{last}.bmp"] = lambda: (
        photos.rename(tmp_path / "away"),
        mount_point and photos.mkdir(),
    )
    status, _, errors = command(*run)
    assert (status, errors.count("\n"), "--resume" in errors) == (1, 1, True)
    assert out.read_bytes() == whole
    before = contents(tmp_path)
    assert command(*run)[0] == 1
    assert command(*run, "--resume")[0] == 1
    assert contents(tmp_path) == before

    (tmp_path / "away").replace(photos)
    streamed.clear()
    assert command(*run, "--resume")[0] == 0
    assert (len(streamed), out.read_bytes()) == (5 - last, whole)


@pytest.mark.parametrize("other", ["more", "more.json"])
def test_one_of_two_inputs_is_gone_from_the_start(command, photos, tmp_path, other):
    write_coco(tmp_path / "more.json", ["more/0.bmp", "more/1.bmp"], [BOX / 2] * 2)
    (tmp_path / "out.csv").write_text("earlier")
    status, _, errors = command(*PREDICT, "photos", other, "--out", "out.csv")
    assert (status, "more: is missing" in errors) == (1, True)
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_a_subfolder_that_is_still_away_is_not_resumed_without(command, photos, tmp_path, streamed):
    (photos / "sub").mkdir()
    shutil.copy(photos / "0.bmp", photos / "sub/5.bmp")
    streamed.before["5.bmp"] = lambda: shutil.rmtree(photos / "sub")
    assert command(*PREDICT, "photos", "--out", "out.csv")[0] == 1
    assert command(*PREDICT, "photos", "--out", "out.csv", "--resume")[0] == 2
    assert not (tmp_path / "out.csv").exists()


def test_single_bad_files_still_give_a_result(command, photos, tmp_path, streamed):
    (tmp_path / "out.jsonl").write_text("earlier")
    (photos / "1.bmp").write_text("no picture")
    streamed.before["2.bmp"] = (photos / "2.bmp").unlink
    assert command(*PREDICT, "photos", "typo.jpg", "--out", "out.jsonl")[0] == 1
    assert [Path(r["image"]).stem for r in lines(tmp_path / "out.jsonl")] == ["0", "3", "4"]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.json"])
def test_resuming_redoes_what_has_changed(command, photos, tmp_path, streamed, name):
    streamed.before["4.bmp"] = interrupt
    assert command(*PREDICT, "photos", "--out", name)[0] == 130
    # The same size and time, as after `cp -p`.
    status = (photos / "0.bmp").stat()
    Image.fromarray(jfc.read_image(photos / "0.bmp")[:, ::-1]).save(photos / "0.bmp")
    os.utime(photos / "0.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    (photos / "3.bmp").unlink()
    assert command(*PREDICT, "photos", "--out", name, "--resume", "--min-score", 0.5)[0] == 2
    streamed.clear()
    assert command(*PREDICT, "photos", "--out", name, "--resume")[0] == 0
    assert streamed == ["0.bmp", "4.bmp"]
    command(*PREDICT, "photos", "--out", "fresh-" + name)
    assert (tmp_path / name).read_bytes() == (tmp_path / f"fresh-{name}").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["fresh-" + name, name, "photos"]


@pytest.mark.parametrize(
    "call",
    [
        "evaluate photos/0.pts --plot photos/0.png",
        "evaluate photos --plot photos/1.png",  # whose labels are bad
        "evaluate in.json --plot photos/1.png",  # which has no annotation
        "evaluate in.json --plot link.png",
        "evaluate in.json --plot hard.png",  # as another case of a name is, on Windows and macOS
        "predict in.json --out link.csv",
        "predict a.partial.json --out a.json",
        "predict photos --camera b.csv.progress --out b.csv",
        "predict photos --camera b.csv.lock --out b.csv",
        "predict photos --checkpoint model --out model/model.json",
        "predict photos --draw drawn",
        "track photos --checkpoint model --out model/model.json",
        "track photos --camera a.partial.json --out a.json",
        "track photos --plot link.png",
        "demo --checkpoint model --out weights.png",
        "train inside.json --out model",
    ],
)
def test_no_input_is_written_over(command, photos, tmp_path, face, call):
    for name in ("0.png", "1.png"):
        Image.fromarray(np.zeros((9, 9), np.uint8)).save(photos / name)
    points = "".join(f"{x} {y}\n" for x, y in face.landmarks)
    (photos / "0.pts").write_text(f"version: 1\nn_points: 68\n{{\n{points}}}")
    (photos / "1.pts").write_text("damaged")
    for path in photos.glob("*.bmp"):
        path.unlink()
    keypoints = [np.column_stack([face.landmarks, np.full(68, 2)])]
    labels = write_coco(tmp_path / "in.json", ["photos/0.png"], [BOX], keypoints)
    document = json.loads(labels.read_text())
    document["images"].append({"id": 99, "file_name": "photos/1.png"})
    labels.write_text(json.dumps(document))
    shutil.copy(labels, tmp_path / "a.partial.json")
    if call.startswith("track"):
        write_calibration(tmp_path / "a.partial.json")
    for name in ("b.csv.progress", "b.csv.lock"):
        shutil.copy(write_calibration(tmp_path / "camera.yml"), tmp_path / name)
    if "model" in call:
        shutil.copytree(SHIPPED / "cofw-paper", tmp_path / "model")
        shutil.copy(photos / "0.png", tmp_path / "model/d/0.png")
        write_coco(tmp_path / "inside.json", ["model/d/0.png"], [BOX], keypoints)
        (tmp_path / "weights.png").symlink_to("model/model.json")
    (tmp_path / "drawn").mkdir()
    for name in ("link.png", "link.csv", "drawn/1.png.faces.jpg"):
        (tmp_path / name).symlink_to(photos / "0.png")
    os.link(photos / "0.png", tmp_path / "hard.png")

    before = contents(tmp_path)
    status, _, errors = command(*call.split())
    assert (status, "overwrite" in errors) == (2, True)
    assert contents(tmp_path) == before


def test_drawings_are_no_photos(command, photos, tmp_path):
    (photos / "4.bmp").rename(photos / "happy.faces.jpg")
    command(*PREDICT, "photos", "--draw", "photos", "--out", "first.jsonl")
    assert len(lines(tmp_path / "first.jsonl")) == 5
    everything = sorted(path.relative_to(tmp_path) for path in photos.iterdir())
    for more in (["photos"], ["photos", "--draw", "elsewhere"], everything):
        assert command(*PREDICT, *more, "--out", "next.jsonl")[0] == 0
        assert lines(tmp_path / "next.jsonl") == lines(tmp_path / "first.jsonl")


def test_a_latin_1_name_leaves_the_csv_utf_8(command, photos, tmp_path):
    try:
        (photos / "4.bmp").rename(photos / os.fsdecode(b"caf\xe9.bmp"))
    except (OSError, UnicodeError):
        pytest.skip("this file system has Unicode names alone")
    assert command(*PREDICT, "photos", "--out", "out.csv")[0] == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8").splitlines()))
    assert rows[-1]["image"] == "photos/caf\\udce9.bmp"


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("predict photos --batch-size 1 --out out.jsonl", "out.jsonl"),
        ("predict photos --batch-size 1 --draw drawn", "drawn/0.bmp.faces.jpg"),
        ("evaluate in.json --plot out.png", "out.png"),
    ],
)
def test_a_full_disk_gives_one_line(command, photos, tmp_path, portrait, face, call, name):
    resource = pytest.importorskip("resource")
    Image.fromarray(portrait).save(tmp_path / "a.bmp")
    keypoints = [np.column_stack([face.landmarks, np.full(68, 2)])]
    write_coco(tmp_path / "in.json", ["a.bmp"], [BOX], keypoints)
    command(*call.split())
    whole, limits = (tmp_path / name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2, limits[1]))
    try:
        status, _, errors = command(*call.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, errors) == (1, f"error: {tmp_path / name}: {os.strerror(errno.EFBIG)}\n")
    assert (tmp_path / name).read_bytes() == whole
    assert not list(tmp_path.rglob(".*"))
    if "--out" in call:
        assert command(*call.split(), "--resume")[0] == 0
        assert (tmp_path / name).read_bytes() == whole


def test_open_files_are_neither_deleted_nor_renamed_as_on_windows(tmp_path, monkeypatch):
    if not os.path.isdir("/proc/self/fd"):
        pytest.skip("needs a list of the open files")

    def refusing(action):
        def act(*paths, **options):
            held = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
            if held & set(map(os.path.realpath, paths)):
                raise PermissionError(errno.EACCES, "in use")
            action(*paths, **options)

        return act

    for name in ("unlink", "replace"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    with ResultFile(tmp_path / "a.csv") as results:
        results.write_rows(0, [{"a": 1}])
        with pytest.raises(jfc.InputError, match="another run"), ResultFile(tmp_path / "a.csv"):
            pass
    assert contents(tmp_path) == {tmp_path / "a.csv": b"a\r\n1\r\n"}
