"""What the commands print."""

import sys
from collections.abc import Sequence
from typing import Any

from jfacecascade.errors import InputError

DONE, SOME_FAILED, WRONG_CALL = 0, 1, 2
SIGNALLED = 128  # plus the signal's number, as shells have it
FIGURES = {
    "faces": ("faces", "{:.0f}"),
    "missed": ("of those, missed", "{:.0f}"),
    "faces_with_nme": ("of those, with the points that an NME needs", "{:.0f}"),
    "nme": ("NME", "{:.2f}%"),
    "failure_rate": ("failures (NME over {:g}%)", "{:.1%}"),
    "auc": ("AUC up to {:g}%", "{:.3f}"),
    "occlusion_recall": ("occlusion recall at 80% precision", "{:.1%}"),
    "calibration_error": ("visibility calibration error", "{:.3f}"),
    "pose_error": ("pose error", "{:.2f} degrees"),
    "pitch_error": ("pitch error", "{:.2f} degrees"),
    "yaw_error": ("yaw error", "{:.2f} degrees"),
    "roll_error": ("roll error", "{:.2f} degrees"),
    "yaw_within_7.5": ("yaw within 7.5 degrees", "{:.1%}"),
}
UNITS = {
    "eyes": "the eye distance",
    "pupils": "the pupil distance",
    "box": "the box side",
    "tight-box": "the tight box's side",
}


def print_figures(*evaluations: Any) -> None:
    """A line per figure, with a value for each evaluation. They share one protocol."""
    first, columns = evaluations[0], [evaluation.figures for evaluation in evaluations]
    for name, (title, form) in FIGURES.items():
        if any(name in figures for figures in columns):
            values = " | ".join(
                form.format(own[name]) if name in own else "none" for own in columns
            )
            unit = f" of {UNITS[first.normaliser]}" if name == "nme" else ""
            print(f"{title.format(first.limit)}: {values}{unit}")


def summary_of(name: str, faces: Any, first_face: int = 0) -> str:
    from jfacecascade.faces import VISIBLE_FROM

    valid = [(row, face) for row, face in enumerate(faces) if face.valid]
    lines = [f"{name}: {counted(len(valid), 'face') if valid else 'no face'}"]
    for row, face in valid:
        line = "  face {}: box {:.0f} {:.0f} {:.0f} {:.0f}, ".format(first_face + row, *face.box)
        line += "pitch {:+.0f} yaw {:+.0f} roll {:+.0f}, ".format(*face.pose)
        line += f"{(face.visibility < VISIBLE_FROM).sum()} of {len(face.visibility)} points hidden"
        lines.append(line if face.score is None else f"{line}, score {face.score:.2f}")
    return "\n".join(lines)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def tell(message: str, stream: Any = None) -> None:
    from jfacecascade.runtime.progress import Progress

    stream = stream or sys.stderr
    Progress.write(
        message.encode(stream.encoding or "utf-8", "backslashreplace").decode(
            stream.encoding or "utf-8"
        ),
        stream,
    )


def status_of(problems: Sequence[InputError]) -> int:
    for problem in problems:
        tell(f"error: {problem}")
    return SOME_FAILED if problems else DONE
