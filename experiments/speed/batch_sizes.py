"""Faces per second by batch size, on any backend: python -m speed.batch_sizes [CHECKPOINT [SIZE...]]

It needs no data set: the faces are turned and shifted 128 px copies of the demo's portrait.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.inference.demo import portrait
from jfacecascade.inference.image_files import ImageFile
from jfacecascade.inference.image_stream import predict_stream
from jfacecascade.inference.predict import Predictor
from jfacecascade.io.images import write_image

from support import report
from support.timing import best_seconds

model = jfc.load(report.checkpoint())
usual = [1, 32, 256] + [4096, 16384] * (jax.default_backend() != "cpu")
source = cv2.resize(portrait()[70:380, 107:417], (128, 128), interpolation=cv2.INTER_AREA)
rng, box = np.random.default_rng(0), np.float32([26, 15, 76, 97])


def faces(count):
    turns = (
        cv2.getRotationMatrix2D(rng.uniform(40, 88, 2).tolist(), rng.uniform(-20, 20), 1)
        for _ in range(count)
    )
    return np.stack([cv2.warpAffine(source, turn, (128, 128)) for turn in turns]), np.tile(
        box, (count, 1)
    )


def rates(size, folder):
    images, boxes = faces(size)
    photos = [ImageFile(folder / f"{n % 256}.jpg", box[None]) for n in range(size)]
    for photo, image in zip(photos[:256], images, strict=False):
        write_image(photo.path, image)
    on_device = jax.device_put((images, boxes))
    runs = (
        lambda: jfc.apply(model, *on_device),
        lambda: jfc.predict(model, images, boxes),
        lambda: [len(found) for _, found in predict_stream(Predictor(model), photos)],
    )
    return [round(size / best_seconds(run, max(100 // size, 3))) for run in runs]


print(jax.local_device_count(), "x", jax.devices()[0].device_kind)
with tempfile.TemporaryDirectory() as scratch:
    rows = [[size, *rates(size, Path(scratch))] for size in list(map(int, sys.argv[2:])) or usual]
report.table(["batch", "apply, on the device", "predict, from the host", "from JPEG files"], rows)

sample, cpu = faces(32), jax.devices("cpu")[0]
work = jfc.apply.lower(model, *sample).compile().cost_analysis()["flops"] / 32
square, block = jax.random.normal(jax.random.key(0), (2048, 2048)), np.ones(2**26, np.float32)
product = jax.jit(lambda a: jax.numpy.matmul(a, a, precision="highest"))
placed, crop = jax.device_put(block), np.prod(model.cropping.shape)
floors = [
    ("float32 products", "FLOP", work, 2 * 2048**3 / best_seconds(lambda: product(square))),
    (
        "device memory",
        "bytes",
        sample[0][0].nbytes,
        block.nbytes / best_seconds(placed.sum),
    ),
]
if jax.default_backend() != "cpu":
    sending = best_seconds(lambda: jax.device_put(block))
    floors.append(("from the host", "bytes", crop, block.nbytes / sending))
report.table(
    ["floor", "per face", "measured per second", "µs per face"],
    [
        [name, f"{need:.3g} {unit}", f"{rate:.3g}", f"{1e6 * need / rate:.3g}"]
        for name, unit, need, rate in floors
    ],
)
here, there = jfc.apply(model, *sample), jfc.apply(*jax.device_put((model, *sample), cpu))
apart = np.abs(np.asarray(here.landmarks) - np.asarray(there.landmarks)).max()
print(f"furthest from the CPU's landmarks: {apart:.4f} px")
