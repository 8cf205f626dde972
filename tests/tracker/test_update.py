import functools

import cv2
import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import jfacecascade as jfc
from jfacecascade.tracker.smoothing import Motion, follow
from jfacecascade.tracker.update import KEYFRAME_SECONDS

from support.actors import Actor, render


@pytest.fixture(scope="module")
def actor(portrait, face):
    return Actor(portrait, face.landmarks, 160, 120, 80)


@pytest.fixture(scope="module")
def room(portrait):
    return cv2.resize(portrait[380:], (320, 240))


def tracked(model, frames, rate=30):
    tracker = jfc.Tracker(model)
    return [tracker.update(frame, number / rate) for number, frame in enumerate(frames)]


def miss(faces, actor):
    return np.linalg.norm(faces.landmarks - actor.truth, axis=-1).mean(-1) / actor.side


def test_a_still_face_is_steadier_than_frame_by_frame_with_one_identity(default, actor, room, rng):
    frames = [render(room, [actor], rng) for _ in range(40)]
    results, alone = tracked(default, frames)[10:], jfc.predict(default, frames[10:])
    assert [faces.track.tolist() for faces in results] == [[0]] * 30
    for field, share in (("landmarks", 0.5), ("identity", 0.2), ("pose", 0.6)):
        steady = np.concatenate([getattr(faces, field) for faces in results])
        assert (
            np.abs(np.diff(steady, axis=0)).mean()
            < share * np.abs(np.diff(getattr(alone, field), axis=0)).mean()
        )


@pytest.mark.parametrize("rate", [10, 60])
def test_a_moving_face_is_followed_without_lag(default, actor, room, rng, rate):
    path = [actor.at(160 + 70 * np.sin(3 * t), 120, roll=25 * t) for t in np.arange(rate) / rate]
    results = tracked(default, [render(room, [now], rng) for now in path], rate)
    assert [faces.track.tolist() for faces in results] == [[0]] * rate
    assert max(miss(*pair)[0] for pair in zip(results, path, strict=True)) < 0.035


@pytest.mark.parametrize("first", [5, 6, 7, 8])
def test_a_sudden_jerk_is_followed_at_once(default, actor, room, rng, first):
    path = [actor] * first + [actor.at(176, 126, roll=12)]
    results = tracked(default, [render(room, [now], rng) for now in path])
    assert results[-1].track.tolist() == [0]
    assert miss(results[-1], path[-1])[0] < 0.03


@pytest.mark.parametrize(
    ("log_error", "step", "age"), [(-1, 2, 3 / 30), (1, 0, 3 / 30), (1, 2, KEYFRAME_SECONDS)]
)
def test_a_doubtful_answer_is_not_reused_for_a_moving_face(
    default, actor, room, rng, log_error, step, age
):
    model = default.replace(assessment_map=default.assessment_map.at[-1, :68].add(log_error))
    tracker = jfc.Tracker(model)
    for number in range(4):
        tracker.update(render(room, [actor.at(160 + step * number, 120)], rng), number / 30)
    state = ravel_pytree(jfc.init_tracker(model))[1](tracker._state)
    assert state.tracks.keyframe_age[0] == pytest.approx(age)


def test_the_filter_keeps_a_blink_and_trusts_sure_points_more(face):
    still, error = Motion(face.landmarks, 0 * face.landmarks), np.full(68, 2.0)
    lids, closed = [37, 38, 43, 44], face.landmarks.copy()
    closed[lids, 1] += 6
    moved = follow(still, closed, error, 1 / 30).points - face.landmarks
    assert moved[lids, 1].min() > 5.5
    assert np.abs(np.delete(moved, lids, 0)).max() < 0.4

    def followed(error, seconds):
        seen = face.landmarks + 0.4 * (np.arange(68) == 8)[:, None]
        return (follow(still, seen, error, seconds).points - face.landmarks)[8, 0]

    assert (
        followed(3 * error, 1 / 30) < 0.7 * followed(error, 1 / 30) < 0.5 * followed(error, 1 / 5)
    )


def test_crossing_faces_keep_their_numbers_though_they_look_alike(default, actor, room, rng):
    pairs = [(actor.at(50 + 5 * n, 118), actor.at(270 - 5 * n, 124)) for n in range(45)]
    results = tracked(default, [render(room, pair, rng) for pair in pairs])
    first, last = (
        [faces.track[miss(faces, own).argmin()] for own in pair]
        for faces, pair in ((results[0], pairs[0]), (results[-1], pairs[-1]))
    )
    assert first == last
    assert set(np.concatenate([faces.track for faces in results])) == {0, 1}


@pytest.mark.parametrize("window", [np.s_[60:180, 100:220], np.s_[:]], ids=["face", "lens"])
def test_a_covered_face_gives_nothing_and_comes_back_as_itself(default, actor, room, rng, window):
    frames = [render(room, [actor], rng) for _ in range(35)]
    for frame in frames[10:25]:
        frame[window] = 90
    numbers = [faces.track.tolist() for faces in tracked(default, frames)]
    assert numbers == [[0]] * 10 + [[]] * 15 + [[0]] * 10


def test_a_cut_or_a_long_absence_ends_a_track_and_a_flash_does_not(
    default, actor, room, portrait, rng
):
    here, there = (
        render(room, [actor], rng),
        render(255 - room[::-1], [actor], rng),
    )
    flash = cv2.convertScaleAbs(here, alpha=1.2, beta=40)
    results = tracked(default, [here, flash, here, there, there])
    assert [faces.track.tolist() for faces in results] == [[0], [0], [0], [1], [1]]
    assert [faces.track.tolist() for faces in tracked(default, [here, room, room, here], 1)] == [
        [0],
        [],
        [],
        [1],
    ]


def test_a_checkpoint_without_a_score_tracks_too(paper, actor, room, rng):
    frames = [render(room, [actor.at(140 + 4 * n, 120)] * (n != 3), rng) for n in range(6)]
    assert [faces.track.tolist() for faces in tracked(paper, frames)] == [[0]] * 3 + [[]] + [
        [0]
    ] * 2


def test_scan_over_frames_and_vmap_over_streams_equal_the_host_loop(default, actor, room, rng):
    streams = np.array(
        [
            [render(room, [actor.at(x + 3 * n, 120)] * (n >= first), rng) for n in range(5)]
            for x, first in ((100, 0), (200, 2))
        ]
    )
    update = functools.partial(jfc.update_tracker, default, jfc.load("detector"))

    def whole(frames):
        return jax.lax.scan(
            lambda state, x: update(state, *x),
            jfc.init_tracker(default),
            (frames, np.arange(5) / 30),
        )[1]

    faces = jax.jit(jax.vmap(whole))(streams)
    assert faces.valid.sum((1, 2)).tolist() == [5, 3]
    for stream, frames in enumerate(streams):
        expected = np.concatenate([own.landmarks for own in tracked(default, frames)])
        np.testing.assert_allclose(
            faces.landmarks[stream][faces.valid[stream]], expected, atol=0.05
        )


def test_wrong_calls_are_refused(default, room):
    tracker = jfc.Tracker(default)
    tracker.update(room, 1.0)
    for image, time, message in (
        (room, 0.5, "go back"),
        (room, np.nan, "seconds"),
        (room / 2, 2, "uint8"),
    ):
        with pytest.raises(jfc.InputError, match=message):
            tracker.update(image, time)
