"""The tracker beside MediaPipe's video mode and per-frame dlib. Run it under `taskset -c 0`.

With the argument `ours` it needs no peers.
"""

import sys

import numpy as np

import jfacecascade as jfc

from support import clips, peers, report
from support.timing import in_turns, per_item

model, actors, rng = jfc.load("default"), clips.test_actors(16), np.random.default_rng(0)
with_peers = sys.argv[1:] != ["ours"]
nearest = peers.nearest_mesh_points() if with_peers else None


def one_face(results):
    return np.array(
        [faces.landmarks[0] if len(faces) else np.full((68, 2), np.nan) for faces in results]
    )


def answers(frames):
    anywhere, alone = np.ones((len(frames), 4)), jfc.predict(model, frames)
    ours = {
        "tracker": one_face(clips.tracked(model, frames)),
        "predict, frame by frame": one_face(
            alone[alone.image_index == n] for n in range(len(frames))
        ),
    }
    if not with_peers:
        return ours
    return ours | {
        "MediaPipe, video mode": peers.run("mediapipe-video", frames, anywhere)[0][:, nearest],
        "dlib, frame by frame": peers.run("dlib-frames", frames, anywhere)[0],
    }


def shaking(points, order):
    return np.nanmean(np.linalg.norm(np.diff(points[10:], order, 0), axis=-1))


def error(points, truth):
    return np.nanmean(jfc.nme(points, truth, np.linalg.norm(truth[:, 36] - truth[:, 45], axis=1)))


def lag(points, truth):
    """The delay, in frames, that best explains where the face's centre is found."""
    misses, speeds = (points - truth).mean(1), np.gradient(truth.mean(1), axis=0)
    misses, known = misses - np.nanmean(misses, 0), np.isfinite(misses[:, 0])
    return -np.sum((misses * speeds)[known]) / np.sum(speeds[known] ** 2)


figures = {}
for actor in actors[::2]:
    scenes = clips.moving(actor)
    truth = np.array([now.truth for (now,) in scenes])
    still, moving = (answers(clips.frames_of(own)) for own in (clips.still(actor), scenes))
    for name, points in moving.items():
        figures.setdefault(name, []).append(
            [shaking(still[name], 1), error(points, truth), lag(points, truth)]
        )
rows = [
    [
        name,
        *map(float, np.nanmean(figures[name], 0)),
        float(shaking(points, 2)),
        report.percent(np.isfinite(points[:, 0, 0]).mean()),
    ]
    for name, points in answers(clips.real()).items()
]
report.table(
    [
        "",
        "still: jitter (px)",
        "moving: NME",
        "lag (frames)",
        "real clip: roughness (px)",
        "frames with a face",
    ],
    rows,
)

kept = 0
for behind, in_front in zip(actors, np.roll(actors, 5), strict=True):
    scenes = clips.crossing(behind, in_front)
    results = clips.tracked(model, clips.frames_of(scenes))
    first, last = (
        [faces.track[np.abs(faces.landmarks - actor.truth).sum((1, 2)).argmin()] for actor in pair]
        for faces, pair in ((results[0], scenes[0]), (results[-1], scenes[-1]))
    )
    kept += first == last and first[0] != first[1]
print(f"crossings with both numbers kept: {kept} of {len(actors)}")

delays, invented = [], 0
for actor in actors:
    scenes = [[actor.at(280 + number, 240)] for number in range(50)]
    results = clips.tracked(model, clips.with_passing_board(clips.frames_of(scenes), scenes, rng))
    invented += sum(len(faces) for faces in results[20:35])
    delays.append(next((n for n, faces in enumerate(results[35:], 1) if 0 in faces.track), np.inf))
print(
    f"same track back after at most {max(delays)} frames; {invented} faces given in {15 * len(actors)} covered frames"
)


def numbers_given(first, second, seconds):
    results = clips.tracked(model, clips.frames_of(clips.with_gap(first, second, seconds)))
    return len(set(np.concatenate([faces.track for faces in results])))


people = [actor.at(320, 240, 110) for actor in clips.test_actors(40)]
told = sum(numbers_given(*pair, 0.5) == 2 for pair in zip(people, np.roll(people, 7), strict=True))
known = sum(numbers_given(actor, actor.at(200, 260, 130, -8), 3) == 1 for actor in people)
print(f"the next person in the same place gets a new number: {told} of {len(people)}")
print(f"a person who is back elsewhere after 3 s keeps theirs: {known} of {len(people)}")

frames = clips.frames_of(clips.moving(actors[0]) + clips.moving(actors[0])[::-1]) * 3
anywhere = np.ones((len(frames), 4))
runs = {"tracker": per_item(lambda: clips.tracked(model, frames), len(frames))}
if with_peers:
    runs |= {
        "MediaPipe, video mode": lambda: peers.run("mediapipe-video", frames, anywhere, 3)[1],
        "dlib, frame by frame": lambda: peers.run("dlib-frames", frames[:30], anywhere[:30], 3)[1],
    }
report.table(
    ["640 × 480, one face", "frames per second"],
    [[name, round(1 / s)] for name, s in in_turns(runs).items()],
)
