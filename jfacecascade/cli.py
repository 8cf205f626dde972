"""The command line. It calls and prints; JAX is imported only once a command runs."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import jfacecascade as jfc
from jfacecascade.arguments import build_parser
from jfacecascade.errors import InputError, first_line

DONE, SOME_FAILED, WRONG_CALL, INTERRUPTED = 0, 1, 2, 130
FIGURES = {
    "faces": "faces: {:.0f}",
    "faces_with_nme": "of those, with the points that an NME needs: {:.0f}",
    "nme": "NME: {:.2f}%",
    "failure_rate": "failures (NME over 10%): {:.1%}",
    "auc": "AUC up to 10%: {:.3f}",
    "occlusion_recall": "occlusion recall at 80% precision: {:.1%}",
    "calibration_error": "visibility calibration error: {:.3f}",
    "pose_error": "pose error: {:.2f} degrees",
    "pitch_error": "pitch error: {:.2f} degrees",
    "yaw_error": "yaw error: {:.2f} degrees",
    "roll_error": "roll error: {:.2f} degrees",
    "yaw_within_7.5": "yaw within 7.5 degrees: {:.1%}",
}


def demo(options: argparse.Namespace) -> int:
    from jfacecascade.workflows.demo import demo

    faces = demo(jfc.load(options.checkpoint), options.out)
    for index, name in enumerate(("portrait", "covered")):
        print(_summary(name, faces[faces.image_index == index]))
    print(f"wrote {options.out}")
    return DONE


def predict(options: argparse.Namespace) -> int:
    from jfacecascade.workflows.jobs import predict_files
    from jfacecascade.workflows.prediction import Predictor

    if options.resume and not options.out:
        raise InputError("--resume needs the --out of the interrupted run")
    predictor = Predictor(jfc.load(options.checkpoint), options.batch_size)
    images = faces = failures = 0
    for outcome in predict_files(
        predictor,
        options.inputs,
        options.out,
        options.draw,
        options.resume,
        options.camera,
        options.cube,
    ):
        if isinstance(outcome, InputError):
            _tell(f"error: {outcome}")
            failures += 1
            continue
        photo, found = outcome
        images, faces = images + 1, faces + len(found)
        if not options.out:
            _tell(_summary(str(photo.path), found, photo.first_face), sys.stdout)
        elif not len(found):
            _tell(f"{photo.path}: no face")
    _tell(
        f"{_counted(faces, 'face')} in {_counted(images, 'image')}"
        + (f"; {_counted(failures, 'error')}" if failures else "")
    )
    return SOME_FAILED if failures else DONE


def track(options: argparse.Namespace) -> int:
    from jfacecascade.workflows.tracking import track_video

    tracker = jfc.Tracker(
        jfc.load(options.checkpoint), camera=options.camera, max_faces=options.max_faces
    )
    outputs = options.out, options.openface, options.draw, options.plot
    frames, failures, spans = 0, 0, dict[int, list[float]]()
    for outcome in track_video(tracker, options.video, *outputs, options.cube, options.fps):
        if isinstance(outcome, InputError):
            _tell(f"error: {outcome}")
            failures += 1
            continue
        frames, time = frames + 1, outcome[0].time
        for number in outcome[1].track.tolist():  # type: ignore[union-attr]
            count, first, _ = spans.get(number, (0, time, time))
            spans[number] = [count + 1, first, time]
    for number, (count, first, last) in spans.items() if not options.out else ():
        print(
            f"track {number}: {_counted(int(count), 'frame')}, from {first:.2f} s to {last:.2f} s"
        )
    _tell(f"{_counted(len(spans), 'track')} in {_counted(frames, 'frame')}")
    return SOME_FAILED if failures else DONE


def train(options: argparse.Namespace) -> int:
    settings = {name: getattr(options, name) for name in ("descriptor", "starts", "steps", "seed")}
    training = jfc.train(options.labels, options.out, **settings)
    print(f"wrote {options.out}")
    if training.validation:
        print("on the faces held out:")
        _print_figures(training.validation)
    return _status(training.problems)


def evaluate(options: argparse.Namespace) -> int:
    evaluation = jfc.evaluate(
        jfc.load(options.checkpoint), options.labels, normaliser=options.normaliser
    )
    _print_figures(evaluation)
    if options.plot:
        evaluation.plot(options.plot)
    return _status(evaluation.problems)


def _print_figures(evaluation: Any) -> None:
    figures = evaluation.figures
    for name, line in FIGURES.items():
        if name in figures:
            unit = " of the eye distance" if evaluation.normaliser == "eyes" else " of the box side"
            print(line.format(figures[name]) + (unit if name == "nme" else ""))


def _summary(name: str, faces: Any, first_face: int = 0) -> str:
    from jfacecascade.methods.faces import VISIBLE_FROM

    lines = [f"{name}: {_counted(len(faces), 'face') if len(faces) else 'no face'}"]
    for row, face in enumerate(faces):
        line = "  face {}: box {:.0f} {:.0f} {:.0f} {:.0f}, ".format(first_face + row, *face.box)
        line += "pitch {:+.0f} yaw {:+.0f} roll {:+.0f}, ".format(*face.pose)
        line += f"{(face.visibility < VISIBLE_FROM).sum()} of {len(face.visibility)} points hidden"
        lines.append(line if face.score is None else f"{line}, score {face.score:.2f}")
    return "\n".join(lines)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _status(problems: Sequence[InputError]) -> int:
    for problem in problems:
        _tell(f"error: {problem}")
    return SOME_FAILED if problems else DONE


def _tell(message: str, stream: Any = None) -> None:
    from tqdm import tqdm

    stream = stream or sys.stderr
    tqdm.write(
        message.encode(stream.encoding or "utf-8", "backslashreplace").decode(
            stream.encoding or "utf-8"
        ),
        stream,
    )


def _start_jax(options: argparse.Namespace) -> None:
    """Join the other processes, turn on the cache where it can be written, and name the devices."""
    import jax
    import platformdirs

    from jfacecascade.files import programs

    place = [getattr(options, name, None) for name in ("coordinator", "processes", "process_id")]
    if place != [None] * 3:
        if None in place or not 0 <= options.process_id < options.processes:
            raise InputError("--coordinator, --processes and a --process-id from 0 go together")
        # Otherwise the coordinator would listen on every interface.
        jax.distributed.initialize(
            options.coordinator,
            options.processes,
            options.process_id,
            coordinator_bind_address=options.coordinator,
        )
    cache = platformdirs.user_cache_path("jfacecascade")
    if programs.keep_in(cache) and not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    devices = jax.local_devices()
    _tell(f"running on {len(devices)} x {devices[0].device_kind}")


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    # Pillow warns of large photos and odd EXIF, which `read_image` judges for itself.
    warnings.filterwarnings("ignore", module="PIL")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # it warns of each camera driver it tries
    try:
        _start_jax(options)
        commands = demo, predict, track, train, evaluate
        return next(run for run in commands if run.__name__ == options.command)(options)
    except InputError as error:
        _tell(f"error: {error}")
        return WRONG_CALL
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return SOME_FAILED
    except OSError as error:
        _tell(f"error: {error.filename or 'writing'}: {first_line(error)}")
        return SOME_FAILED
    except KeyboardInterrupt:
        _tell(
            "interrupted"
            + ("; add --resume to continue" if options.command == "predict" and options.out else "")
        )
        return INTERRUPTED
