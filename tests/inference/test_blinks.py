import numpy as np
import pytest

from jfacecascade.inference.blinks import find_blinks


def blinks(shut, rate=30, seen=True, times=None):
    times = np.arange(6 * rate) / rate if times is None else times
    values = np.column_stack([own(times) for own in shut])
    values += np.random.default_rng(0).normal(0, 0.015, values.shape)
    found = find_blinks(times, values, np.broadcast_to(seen, values.shape))
    return [(eye, round((start + end) / 2)) for eye, start, end in found]


def blink_at(time, level=0.05):
    return lambda times: level + (0.95 - level) * np.exp(-(((times - time) / 0.08) ** 2))


@pytest.mark.parametrize("rate", [15, 30, 120])
@pytest.mark.parametrize("level", [0.05, 0.55])
def test_a_blink_is_found_at_any_rate_and_narrow_eyes_are_none(rate, level):
    assert blinks([blink_at(2, level)] * 2, rate) == [("both", 2)]


def test_winks_have_their_side():
    assert blinks([blink_at(2), blink_at(4)]) == [("right", 2), ("left", 4)]


def test_a_lowered_gaze_is_none_but_a_blink_during_it_is():
    def reading(times):
        return np.maximum(0.55 * ((times > 1) & (times < 5)), blink_at(3)(times))

    assert blinks([reading] * 2) == [("both", 3)]


def test_hidden_eyes_and_gaps_make_none():
    assert blinks([blink_at(2)] * 2, seen=False) == []
    times = np.array([0, 0.03, 0.06, 2, 4, 4.03, 4.06])
    assert blinks([blink_at(2)] * 2, times=times) == []
