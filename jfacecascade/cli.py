"""The command line. It parses, calls and prints; JAX is imported only once a command runs."""

import argparse
import contextlib
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jfacecascade as jfc
from jfacecascade.errors import InputError, first_line

DONE, SOME_FAILED, WRONG_CALL, INTERRUPTED = 0, 1, 2, 130
FIGURES = {
    "faces": "faces: {:.0f}",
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


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "jfacecascade",
        description="Facial landmarks, their visibility, head pose, and 3D shape and expression.",
        epilog="Exit status: 0 all done, 1 some inputs failed, 2 wrong call.",
    )
    parser.add_argument("--version", action="version", version=jfc.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, summary: str, *, checkpoint: bool = True) -> argparse.ArgumentParser:
        own = commands.add_parser(run.__name__, help=summary, description=summary)
        own.set_defaults(run=run)
        if checkpoint:
            own.add_argument(
                "--checkpoint",
                default="default",
                metavar="NAME|DIR",
                help="default, cofw, cofw-paper, or a folder",
            )
        return own

    own = command(demo, "run on a bundled portrait and write the picture")
    own.add_argument("--out", type=_picture, default=Path("jfacecascade-demo.jpg"), metavar="FILE")

    own = command(predict, "find the faces in images, folders or a COCO file")
    own.add_argument("inputs", nargs="+", type=Path, metavar="INPUT")
    own.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=".jsonl, .csv, or .json for COCO results; else a summary is printed",
    )
    own.add_argument(
        "--draw", type=Path, metavar="DIR", help="write each image with its faces drawn"
    )
    own.add_argument(
        "--resume", action="store_true", help="continue an interrupted run with the same --out"
    )
    own.add_argument("--batch-size", type=int, metavar="N", help="faces per compiled call")

    own = command(train, "train a cascade on COCO keypoint files", checkpoint=False)
    own.add_argument("labels", nargs="+", type=Path, metavar="LABELS")
    own.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the checkpoint to write"
    )
    own.add_argument(
        "--descriptor",
        choices=("learned", "sift"),
        default="learned",
        help="build on default's descriptors, or on SIFT alone",
    )
    own.add_argument("--starts", type=int, metavar="N", help="random starts per face")
    own.add_argument("--seed", type=int, default=0)

    own = command(evaluate, "measure a checkpoint against a COCO keypoint file")
    own.add_argument("labels", type=Path, metavar="LABELS")
    own.add_argument(
        "--normaliser",
        choices=("auto", "eyes", "box"),
        default="auto",
        help="what NME is a share of",
    )
    own.add_argument(
        "--plot", type=_picture, metavar="FILE", help="draw the error and precision-recall curves"
    )
    return parser


def _picture(name: str) -> Path:
    if Path(name).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise argparse.ArgumentTypeError(f"{name} must end in .png or .jpg")
    return Path(name)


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
        predictor, options.inputs, options.out, options.draw, options.resume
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


def train(options: argparse.Namespace) -> int:
    settings = {name: getattr(options, name) for name in ("descriptor", "starts", "seed")}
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
    for row in range(len(faces)):
        face = faces[row]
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


def _start_jax() -> None:
    """Turn on the compilation cache, where it can be written, and name the devices."""
    import jax
    import platformdirs

    from jfacecascade.files import programs

    cache = platformdirs.user_cache_path("jfacecascade")
    with contextlib.suppress(OSError):
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    if cache.is_dir() and os.access(cache, os.W_OK):
        programs.keep_in(cache)
        if not jax.config.values["jax_compilation_cache_dir"]:
            jax.config.update("jax_compilation_cache_dir", str(cache))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    devices = jax.local_devices()
    _tell(f"running on {len(devices)} x {devices[0].device_kind}")


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    # Pillow warns of large photos and odd EXIF, which `read_image` judges for itself.
    warnings.filterwarnings("ignore", module="PIL")
    try:
        _start_jax()
        return options.run(options)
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
            + ("; add --resume to continue" if options.run is predict and options.out else "")
        )
        return INTERRUPTED
