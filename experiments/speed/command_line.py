"""The command line's time and peak memory, from its second use on."""

import os
import tempfile
from pathlib import Path

import cv2

import jfacecascade as jfc
from jfacecascade.inference.demo import portrait
from jfacecascade.io.images import write_image
from jfacecascade.io.video import writing_video

from support import report
from support.timing import command_cost

with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    write_image(Path("photo.jpg"), cv2.resize(portrait()[:384], (640, 480)))
    write_image(Path("large.jpg"), cv2.resize(portrait(), None, fx=13, fy=13))
    for count, photo in ((8, "large.jpg"), (1000, "photo.jpg"), (10_000, "photo.jpg")):
        os.mkdir(str(count))
        for number in range(count):
            os.link(photo, f"{count}/{number}.jpg")
    os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
    rows = [["one photo, first use", *command_cost("predict", "photo.jpg")]]
    rows.append(["one photo", *min(command_cost("predict", "photo.jpg") for _ in range(3))])
    rows.append(["--help", *command_cost("--help")])
    for folder in ("8", "1000"):
        command_cost("predict", folder)
    for name, folder in (
        ("8 photos of 52 megapixels", "8"),
        ("1,000 photos", "1000"),
        ("10,000 photos", "10000"),
    ):
        rows.append([name, *command_cost("predict", folder, "--out", "faces.jsonl")])
    frame = jfc.read_image("photo.jpg")
    for count in (1000, 10_000):
        with writing_video(Path(f"{count}.mp4")) as add:
            for number in range(count):
                add(frame, number / 30)
    command_cost("track", "1000.mp4")
    for count in (1000, 10_000):
        rows.append(
            [
                f"track, {count:,} frames",
                *command_cost("track", f"{count}.mp4", "--out", "faces.jsonl"),
            ]
        )
report.table(["", "seconds", "peak MB"], rows)
