"""The tracker's settings."""

import dataclasses
import math

from jfacecascade.errors import InputError
from jfacecascade.pytree import metadata


@metadata("tracker settings")
class TrackerSettings:
    """How faces are found, followed and told apart. Times are in seconds, lengths in face sides.

    Settings are compiled into the tracker, so each new choice compiles it again.

    Example:
        tracker = jfc.Tracker(model, settings=jfc.TrackerSettings(memory_seconds=300))
    """

    # Finding and losing faces.
    detect_seconds: float = 0.5  # between searches for new faces, while none is lost
    min_score: float = 0.5  # a followed face is lost under this score,
    min_visible: float = 0.2  # or with a smaller share of its points visible
    start_score: float = 0.8  # a face that is new or was lost needs these as well
    start_visible: float = 0.35
    # Beside a known face, a newcomer needs this score × visible share: else it is more likely
    # that face, half hidden.
    clear_quality: float = 0.75
    size_margin: float = 1.25  # how much larger a face must be to displace one at `max_faces`

    # Association by place.
    search_seconds: float = 2.0  # a lost face is looked for this long where it is expected
    drift_seconds: float = 0.4  # it is expected to move on as it did over this time,
    coast_seconds: float = 1.0  # for this long
    return_seconds: float = 5.0  # just there, a face that may be the same is taken for it this long
    appearance_weight: float = 2.0  # of unlikeness, beside distance and the log ratio of sizes
    max_cost: float = 1.9  # of a match, as the sum of those three

    # Telling people apart, by the cosine between descriptions of their faces.
    memory_seconds: float = 30.0  # a lost face is recognised for this long, anywhere in the frame,
    recognition_seconds: float = 3.0  # and in a track up to this old, which then takes its number
    view_seconds: float = 2.0  # over which each view of a face is averaged
    tolerance: float = 0.2  # how far under its usual likeness to itself a face may fall,
    turn_tolerance: float = 0.01  # and further per degree that it has turned
    hidden_tolerance: float = 0.6  # and per share of its points that is hidden
    least_likeness: float = 0.55  # needed in any pose; strangers seldom reach it
    moment_tolerance: float = 0.2  # less is needed where the face was a moment ago,
    moment_seconds: float = 0.2  # which fades over this time

    # Reusing the answer of a whole-face stage.
    keyframe_seconds: float = 0.2  # for this long,
    max_frame_seconds: float = 0.06  # if frames are this close
    max_surprise: float = 0.06  # and the face is this near to where it was expected.
    # A wrong answer would stick to a moving face, so it is not reused beyond both this mean
    # expected error and this speed. A still face is steadier with it.
    max_error: float = 0.021
    still_speed: float = 0.2
    keyframe_memory: float = 0.6  # the share of a still face's last answer in its next

    # Smoothing. A change of these shares of the expected error is as likely noise as motion:
    head_noise: float = 0.35  # for the whole face, where the points' noise averages out,
    point_noise: float = 0.65  # and for one point, such as an eyelid
    iris_noise: float = 0.005  # The same for an iris, in face sides,
    gaze_noise: float = 5.0  # for the gaze, in degrees,
    expression_noise: float = 0.1  # and for an expression.
    plain_error: float = 0.015  # the expected error, for checkpoints that give none
    settling_seconds: float = 0.25  # to follow a change that is far below the noise
    velocity_seconds: float = 0.08  # over which the head's velocity is averaged
    identity_seconds: float = 30.0  # and its shape

    # A scene cut is a frame
    cut_levels: float = 12.0  # in which the grey levels change by this much
    cut_share: float = 0.45  # over this share of the picture,
    cut_still_share: float = 0.2  # under this share stays just as it was,
    cut_likeness: float = 0.3  # and the edges match the last frame's less than this.
    blank_levels: float = 4.0  # A frame with less contrast shows nothing, and is no cut.

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            most = 1 if name.endswith(("_score", "_visible", "_share", "_memory")) else math.inf
            if not 0 <= value <= most:
                raise InputError(f"{name} must be from 0 to {most}")
            if not value and name in _DIVISORS:
                raise InputError(f"{name} must be positive")


_DIVISORS = (
    *(f"{name}_seconds" for name in ("drift", "view", "moment", "settling", "identity")),
    *(f"{name}_noise" for name in ("head", "point", "iris", "gaze", "expression")),
    "plain_error",
)
DEFAULTS = TrackerSettings()
