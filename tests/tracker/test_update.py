import dataclasses
import functools

import cv2
import jax
import numpy as np
import pytest

import jfacecascade as jfc
from jfacecascade.tracker.flattening import Flattening
from jfacecascade.tracker.smoothing import Motion, follow
from jfacecascade.tracker.state import no_estimate

from support.actors import Actor, render


@pytest.fixture(scope="module")
def actor(portrait, face):
    return Actor(portrait, face.landmarks, 160, 120, 80)


@pytest.fixture(scope="module")
def room(portrait):
    return cv2.resize(portrait[380:], (320, 240))


@pytest.fixture(scope="module")
def stranger(actor):
    """The tests have one portrait. Mirrored, lit from the side and in a wig, it is someone else."""
    width = actor.photo.shape[1]
    photo, points = actor.photo[:, ::-1] * np.linspace(1.8, -0.2, width)[:, None], actor.points
    points = np.column_stack([width - 1 - points[:, 0], points[:, 1]])
    hull = cv2.convexHull(points.astype(np.int32))
    inside = cv2.blur(cv2.fillConvexPoly(np.zeros(photo.shape[:2]), hull, 1), (15, 15))[..., None]
    hair = cv2.resize(np.random.default_rng(0).uniform(150, 255, (12, 60)), photo.shape[1::-1])
    photo = inside * photo + (1 - inside) * hair[..., None]
    return dataclasses.replace(actor, photo=photo.clip(0, 255).astype(np.uint8), points=points)


def numbers(results):
    return [faces.track.tolist() for faces in results]


def tracked(model, frames, rate=30, **options):
    tracker = jfc.Tracker(model, **options)
    return [tracker.update(frame, number / rate) for number, frame in enumerate(frames)]


def miss(faces, actor):
    return np.linalg.norm(faces.landmarks - actor.truth, axis=-1).mean(-1) / actor.side


@pytest.mark.parametrize("seed", range(8))
def test_a_still_face_is_steadier_than_frame_by_frame_with_one_identity(default, actor, room, seed):
    rng = np.random.default_rng(seed)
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
    ("log_error", "step", "age"), [(-1, 2, 3 / 30), (1, 0, 3 / 30), (1, 2, 0.2)]
)
def test_a_doubtful_answer_is_not_reused_for_a_moving_face(
    default, actor, room, rng, log_error, step, age
):
    model = default.replace(assessment_map=default.assessment_map.at[-1, :68].add(log_error))
    tracker = jfc.Tracker(model)
    for number in range(4):
        tracker.update(render(room, [actor.at(160 + step * number, 120)], rng), number / 30)
    estimates = Flattening(no_estimate(model)).unflatten(np.asarray(tracker._state[2]))
    assert estimates.keyframe_age[0] == pytest.approx(age)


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
    assert numbers(tracked(default, frames)) == [[0]] * 10 + [[]] * 15 + [[0]] * 10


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
    assert numbers(tracked(default, [here, room, room, here], 1 / 11)) == [[0], [], [], [1]]


@pytest.mark.parametrize("gap", [0, 15, 100])
def test_the_next_person_in_the_same_place_gets_a_new_number(
    default, actor, stranger, room, rng, gap
):
    scenes = [[actor]] * 10 + [[]] * gap + [[stranger]] * 10 + [[]] * 15 + [[actor]] * 3
    results = tracked(default, [render(room, scene, rng) for scene in scenes])
    assert numbers(results) == [[0]] * 10 + [[]] * gap + [[1]] * 10 + [[]] * 15 + [[0]] * 3


def test_a_person_who_comes_back_elsewhere_keeps_their_number(default, actor, room, rng):
    scenes = [[actor]] * 5 + [[]] * 35 + [[actor.at(80, 140, 95, 10)]] * 3
    results = tracked(default, [render(room, scene, rng) for scene in scenes], 10)
    assert numbers(results) == [[0]] * 5 + [[]] * 35 + [[0]] * 3


def test_a_person_who_is_recognised_late_gets_their_number_back(
    default, actor, stranger, room, rng
):
    before, after = (render(room, [own.at(100, 120)], rng) for own in (stranger, actor))
    clearing = [cv2.addWeighted(before, 1 - t, after, t, 0) for t in np.linspace(0, 1, 12)]
    results = numbers(tracked(default, [after] * 3 + [room] * 30 + clearing, 10))[-12:]
    assert (results[0], results[-1]) == ([1], [0])
    assert results == sorted(results, reverse=True)


def test_people_seen_together_stay_two_however_alike(default, actor, room, rng):
    left, right = actor.at(80, 120), actor.at(240, 120)
    scenes = [[left]] * 2 + [[left, right]] * 6 + [[right]] * 4
    results = tracked(default, [render(room, scene, rng) for scene in scenes], 10)
    assert numbers(results)[-5:] == [[0, 1]] + [[1]] * 4


@pytest.mark.parametrize("left", [0, 110], ids=["whole lens", "beside another face"])
def test_a_cover_near_the_lens_is_no_cut(default, actor, room, rng, left):
    frames = [render(room, [actor.at(55, 120, 60), actor.at(210, 120)], rng) for _ in range(15)]
    cover = cv2.resize(rng.integers(0, 255, (6, 6, 1), np.uint8), (320 - left, 240))
    for frame in frames[5:10]:
        frame[:, left:] = cover[..., None]
    results = numbers(tracked(default, frames))
    assert results == [[0, 1]] * 5 + [[1] if left else []] * 5 + [[0, 1]] * 5


def test_the_largest_face_gets_the_one_slot(default, actor, room, rng):
    small, large = actor.at(270, 60, 45), actor.at(110, 130, 100)
    tracker, left_out = jfc.Tracker(default, max_faces=1), []
    for number in range(20):
        faces = tracker.update(render(room, [small, large][: 1 + (number > 2)], rng), number / 10)
        left_out.append(tracker.left_out)
        assert len(faces) == 1
        assert number < 6 or (faces.track[0] == 1 and miss(faces, large)[0] < 0.04)
    assert left_out[:3] == [0] * 3
    assert max(left_out[-6:]) == 1


@pytest.mark.slow
def test_twelve_faces_give_twelve_tracks(default, actor, room, rng):
    crowd = [actor.at(55 + 105 * (n % 6), 90 + 170 * (n // 6), 58) for n in range(12)]
    frames = [render(cv2.resize(room, (640, 360)), crowd[:count], rng) for count in (3, 12, 12)]
    results = tracked(default, frames, 1.9)
    assert numbers(results) == [[0, 1, 2], list(range(12)), list(range(12))]
    np.testing.assert_allclose(results[2].box[:3], results[0].box, atol=4)


def test_a_track_starts_on_a_face_that_is_upside_down(default, actor, room, rng):
    turned = actor.at(160, 120, roll=170)
    [faces] = tracked(default, [render(room, [turned], rng)])
    assert len(faces) == 1
    assert miss(faces, turned) < 0.02


def test_roll_runs_on_until_the_face_is_upside_down(default, actor, room, rng):
    rolls = np.arange(0.0, 210, 5)
    results = tracked(default, [render(room, [actor.at(160, 120, roll=r)], rng) for r in rolls])
    assert numbers(results) == [[0]] * len(rolls)
    pose = np.concatenate([faces.pose for faces in results])
    assert np.abs(pose[:, :2]).max() < 20
    assert np.abs(np.unwrap(pose[:, 2], period=360) - pose[0, 2] - rolls).max() < 6


def test_frames_of_many_sizes_keep_the_track_and_compile_nothing(default, actor, room, rng, caplog):
    tracker = jfc.Tracker(default)
    tracker.update(render(room, [actor], rng), 0)
    with jax.log_compiles():
        for number, zoom in enumerate([0.7, 0.7, 1, 2, 2, 1.5, 0.9], 1):
            now = actor.at(160 * zoom, 120 * zoom, 80 * zoom)
            frame = render(cv2.resize(room, None, fx=zoom, fy=zoom), [now], rng)
            faces = tracker.update(frame, number / 30)
            assert faces.track.tolist() == [0]
            assert miss(faces, now)[0] < 0.03
    assert "Compiling" not in caplog.text


def test_the_detector_can_be_chosen(default, actor, room, rng):
    detector = jfc.load("detector")
    head = detector.scan.head
    blind = detector.replace(scan=detector.scan.replace(head=head.replace(bias=head.bias - 99)))
    assert numbers(tracked(default, [render(room, [actor], rng)], detector=blind)) == [[]]
    with pytest.raises(jfc.InputError, match="no-such-detector"):
        jfc.Tracker(default.replace(detector="no-such-detector"))


@pytest.mark.slow
def test_min_score_and_the_settings_take_effect(default, actor, room, rng):
    def lowered(log_odds):
        return default.replace(assessment_map=default.assessment_map.at[-1, -1].add(-log_odds))

    here = render(room, [actor], rng)
    odds = jax.scipy.special.logit(tracked(default, [here])[0].score[0])
    options = {"min_score": 0.97, "settings": jfc.TrackerSettings(memory_seconds=1.0)}
    assert numbers(tracked(lowered(odds - 2.5), [here])) == [[0]]
    assert numbers(tracked(lowered(odds - 2.5), [here], **options)) == [[]]
    assert numbers(tracked(default, [here, room, here], 1, **options)) == [[0], [], [1]]


@pytest.mark.slow
def test_a_model_gets_its_own_kind_of_crop(default, actor, room, rng):
    """This one takes the mean of the colours, in smaller crops."""

    def in_colour(stage):
        embed = tuple(
            (rows[:, None] * np.array([1, 1, 1])[:, None] / 3).reshape(-1, rows.shape[1])
            for rows in stage.descriptor.embed
        )
        cropping = jfc.Cropping(192, 110, colour=True)
        return stage.replace(descriptor=stage.descriptor.replace(embed=embed), cropping=cropping)

    model = default.replace(stages=tuple(map(in_colour, default.stages)))
    now = actor.at(160, 120, 120)
    frames = [render(room, [now], rng) for _ in range(3)]
    results = tracked(model, frames)
    alone = jfc.apply(model, np.array(frames[:1]), results[0].box)
    assert numbers(results) == [[0]] * 3
    assert miss(results[-1], now)[0] < 0.04
    assert np.abs(results[0].landmarks - alone.landmarks).mean() < 1.5


@pytest.mark.slow
def test_a_checkpoint_without_a_score_tracks_too(paper, actor, room, rng):
    frames = [render(room, [actor.at(140 + 4 * n, 120)] * (n != 3), rng) for n in range(6)]
    assert numbers(tracked(paper, frames)) == [[0]] * 3 + [[]] + [[0]] * 2


@pytest.mark.slow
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
        (room[..., :2], 2, "shape"),
    ):
        with pytest.raises(jfc.InputError, match=message):
            tracker.update(image, time)
    for options in ({"max_faces": 0}, {"min_score": 2}, {"detector": default}):
        with pytest.raises(jfc.InputError, match=next(iter(options))):
            jfc.Tracker(default, **options)
    with pytest.raises(jfc.InputError, match="settling_seconds"):
        jfc.TrackerSettings(settling_seconds=0)
