"""Every command and public function on an input, and on one ten times larger.

The inputs are COFW's test images, which no speed was tuned on. Commands are timed from their
second use on, with their start-up; functions from their second call on.
"""

import json
import os
import tempfile
from pathlib import Path

import jax
import numpy as np

import jfacecascade as jfc
from jfacecascade.io.video import writing_video

from support import clips, report, sets
from support.timing import best_seconds, command_cost

model, labels = jfc.load(report.checkpoint()), sets.labels("cofw-68")
detector = jfc.load(model.detector)
images = [jfc.read_image(path) for path in labels.paths]
squares = np.array([np.pad(image, [(0, 320), (0, 320), (0, 0)])[:320, :320] for image in images])
frames = clips.frames_of(clips.moving(clips.actors(labels, 1)[0]))
frames = (frames + frames[::-1]) * 5
document, camera = json.loads(sets.FILES["cofw-68"].read_text()), jfc.make_camera(500, (160, 160))
for image in document["images"]:
    image["file_name"] = str(sets.FILES["cofw-68"].parent / image["file_name"])
faces, multiview = jfc.predict(model, images, labels.boxes), jfc.load("multiview")
fit = jax.jit(jax.vmap(jfc.fit_pose_shape, (None, 0)))
place = jax.jit(jax.vmap(jfc.fit_perspective, (None, None, 0)))

functions = {
    "read_labels": lambda n: jfc.read_labels(f"{n}.json"),
    "read_image": lambda n: [jfc.read_image(path) for path in labels.paths[:n]],
    "read_video, 640 × 480": lambda n: sum(1 for _ in jfc.read_video(f"{n}.mp4")),
    "predict, boxes given": lambda n: jfc.predict(model, images[:n], labels.boxes[:n]),
    "predict, boxes given, multiview": lambda n: jfc.predict(
        multiview, images[:n], labels.boxes[:n]
    ),
    "predict, detecting": lambda n: jfc.predict(model, images[:n]),
    "detect": lambda n: jfc.detect(images[:n]),
    "apply, 320 × 320": lambda n: jfc.apply(model, squares[:n], labels.boxes[:n]),
    "detect_and_apply, 320 × 320": lambda n: jfc.detect_and_apply(detector, model, squares[:n], 1),
    "fit_pose_shape": lambda n: fit(model.shape_model, labels.points[:n]),
    "fit_perspective": lambda n: place(model.shape_model, camera, labels.points[:n]),
    "Tracker, 640 × 480": lambda n: clips.tracked(model, frames[:n]),
    "evaluate": lambda n: jfc.evaluate(model, labels[:n]).figures,
    "align": lambda n: jfc.align(images[:n], faces[:n]),
    "mesh": lambda n: jfc.mesh(model, faces[:n]),
    "columns": lambda n: jfc.columns(faces[:n]),
    "draw": lambda n: [jfc.draw(images[row], faces[row : row + 1]) for row in range(n)],
}
commands = {
    "predict": "predict {}.json --out faces.jsonl",
    "predict --draw": "predict {}.json --draw pictures",
    "predict --crops": "predict {}.json --crops crops",
    "predict --mesh": "predict {}.json --mesh meshes",
    "track": "track {}.mp4 --out faces.jsonl",
    "track --draw": "track {}.mp4 --draw drawn.mp4",
    "evaluate": "evaluate {}.json",
    "train": "train {}.json --out model",
}
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    for count in (50, 500):
        Path(f"{count}.json").write_text(
            json.dumps(document | {"annotations": document["annotations"][:count]})
        )
        with writing_video(Path(f"{count}.mp4")) as add:
            for number, frame in enumerate(frames[:count]):
                add(frame, number / clips.RATE)
    rows = [
        [f"`{name}`"] + [f"{best_seconds(lambda: run(count), 1):.3f}" for count in (50, 500)]  # noqa: B023
        for name, run in functions.items()
    ]
    for name, line in commands.items():
        words = f"{line} --checkpoint {report.checkpoint()}"
        seconds = [command_cost(*words.format(count).split())[0] for count in (50, 50, 500, 500)]
        rows.append([f"`jfacecascade {name}`", f"{seconds[1]:.1f}", f"{seconds[3]:.1f}"])
    report.table(["seconds", "50 faces or frames", "500"], rows)
    once = {
        "load": lambda: jfc.load(report.checkpoint()),
        "save": lambda: jfc.save(model, "saved"),
        "export": lambda: jfc.export(model, "exported", (128, 128, 3)),
    }
    print({name: round(best_seconds(run, 1), 2) for name, run in once.items()})
