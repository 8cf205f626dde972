"""The command line's time and peak memory, from its second use on."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from jfacecascade.files.images import write_image
from jfacecascade.workflows.demo import portrait

import report


def measure(*arguments):
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "jfacecascade", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss // 1024


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    write_image(Path("photo.jpg"), cv2.resize(portrait()[:384], (640, 480)))
    write_image(Path("large.jpg"), cv2.resize(portrait(), None, fx=13, fy=13))
    for count, photo in ((8, "large.jpg"), (1000, "photo.jpg"), (10_000, "photo.jpg")):
        os.mkdir(str(count))
        for number in range(count):
            os.link(photo, f"{count}/{number}.jpg")
    os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
    rows = [["one photo, first use", *measure("predict", "photo.jpg")]]
    rows.append(["one photo", *min(measure("predict", "photo.jpg") for _ in range(3))])
    rows.append(["--help", *measure("--help")])
    for folder in ("8", "1000"):
        measure("predict", folder)
    for name, folder in (
        ("8 photos of 52 megapixels", "8"),
        ("1,000 photos", "1000"),
        ("10,000 photos", "10000"),
    ):
        rows.append([name, *measure("predict", folder, "--out", "faces.jsonl")])
report.table(["", "seconds", "peak MB"], rows)
