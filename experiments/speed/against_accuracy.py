"""The README's plot: error on COFW-68 against speed, beside the peers. Run it under `taskset -c 0`.

No tool detects here. MediaPipe takes no boxes, so it is timed on a video, in which it follows the face.
"""

import functools
import sys

import numpy as np

import jfacecascade as jfc

from accuracy.peers import answers, errors
from support import clips, peers, report, sets
from support.timing import in_turns, per_item

models = {name: jfc.load(name) for name in sys.argv[1:] or ("default", "large", "open")}
labels = sets.labels("cofw-68")
images, frames = peers.images_of(labels), clips.frames_of(clips.moving(clips.test_actors(1)[0]))
nme = {name: jfc.evaluate(model, labels).figures["nme"] for name, model in models.items()}
nme |= {name: errors(own, labels, "eyes")[0].mean() for name, own in answers(labels).items()}
runs = {
    name: per_item(functools.partial(jfc.predict, model, images, labels.boxes), len(images))
    for name, model in models.items()
}
runs["dlib"] = lambda: peers.run("dlib", images, labels.boxes, 3)[1]
runs["MediaPipe"] = lambda: peers.run("mediapipe-video", frames, np.ones((len(frames), 4)), 3)[1]
rows = [[name, float(nme[name]), round(1 / seconds)] for name, seconds in in_turns(runs).items()]
report.table(["one core", "COFW-68 NME", "faces per second"], rows)

axes = report.panels(1, size=(6, 3.6))
for name, error, rate in rows:
    axes.plot(rate, error, "o", color="C0" if name in models else "grey")
    axes.annotate(name, (rate, error), (6, 4), textcoords="offset points")
axes.set(xlabel="faces per second on one core", ylabel="error on COFW-68 (NME, %)")
axes.margins(0.15)
axes.set_xlim(left=0)
report.save([axes], "accuracy-and-speed")
