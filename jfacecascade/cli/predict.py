"""`jfacecascade predict`."""

import argparse
import contextlib
import sys
from pathlib import Path

import jfacecascade as jfc
from jfacecascade.cli.arguments import add_camera, add_checkpoint, add_hosts, expanded
from jfacecascade.cli.printing import DONE, SOME_FAILED, counted, summary_of, tell
from jfacecascade.errors import InputError

SUMMARY = "find the faces in images, folders or a COCO file"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint(parser)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=".jsonl, .csv, or .json for COCO results; else a summary is printed",
    )
    parser.add_argument(
        "--draw", type=Path, metavar="DIR", help="write each image with its faces drawn"
    )
    parser.add_argument("--crops", type=Path, metavar="DIR", help="write each face, aligned")
    parser.add_argument(
        "--template", choices=("arcface", "ffhq"), help="the crops' geometry (default: arcface)"
    )
    parser.add_argument(
        "--mesh", type=Path, metavar="DIR", help="write each face as a textured glTF file"
    )
    parser.add_argument(
        "--resume", action="store_true", help="continue an interrupted run with the same --out"
    )
    parser.add_argument(
        "--min-score",
        type=float,
        metavar="S",
        help="drop detected faces with a lower score, from 0 to 1 (default: 0.3)",
    )
    parser.add_argument("--batch-size", type=int, metavar="N", help="faces per compiled call")
    add_camera(parser)
    add_hosts(parser)


def run(options: argparse.Namespace) -> int:
    from jfacecascade.detector.suppression import MIN_SCORE
    from jfacecascade.inference import photo_outputs as files
    from jfacecascade.inference.predict import Predictor
    from jfacecascade.inference.predict_files import predict_files

    if options.resume and not options.out:
        raise InputError("--resume needs the --out of the interrupted run")
    if options.template and not options.crops:
        raise InputError("--template needs --crops")
    min_score = MIN_SCORE if options.min_score is None else options.min_score
    predictor = Predictor(jfc.load(options.checkpoint), options.batch_size, min_score=min_score)
    images = faces = failures = 0
    outputs: list = []
    if options.draw:
        outputs.append(lambda photos: files.Drawings(options.draw, photos, options.cube))
    if options.crops:
        crop = files.crop_writer(predictor.model, options.template or "arcface")
        outputs.append(lambda photos: files.FaceFiles(options.crops, photos, ".png", crop))
    if options.mesh:
        mesh = files.mesh_writer(predictor.model)
        outputs.append(lambda photos: files.FaceFiles(options.mesh, photos, ".glb", mesh))
    outcomes = predict_files(
        predictor, expanded(options.inputs), options.out, outputs, options.resume, options.camera
    )
    with contextlib.closing(outcomes):
        for outcome in outcomes:
            if isinstance(outcome, InputError):
                tell(f"error: {outcome}")
                failures += 1
                continue
            photo, found = outcome
            images, faces = images + 1, faces + int(found.valid.sum())
            if not options.out:
                tell(summary_of(str(photo.path), found, photo.first_face), sys.stdout)
            elif not len(found):
                tell(f"{photo.path}: no face")
    tell(
        f"{counted(faces, 'face')} in {counted(images, 'image')}"
        + (f"; {counted(failures, 'error')}" if failures else "")
    )
    return SOME_FAILED if failures else DONE
