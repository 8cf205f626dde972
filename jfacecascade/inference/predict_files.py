"""A whole `predict` run: from paths to a result file and pictures."""

import contextlib
import errno
import hashlib
import itertools
import os
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jfacecascade.errors import InputError
from jfacecascade.faces import Faces
from jfacecascade.inference.image_files import ImageFile, find_image_files, invalid_faces
from jfacecascade.inference.image_stream import predict_stream
from jfacecascade.inference.photo_outputs import PhotoOutput
from jfacecascade.inference.predict import Predictor
from jfacecascade.io.atomic import check_not_overwritten
from jfacecascade.io.cameras import Lens, lens_of
from jfacecascade.io.presence import is_gone, is_out_of_reach, stamp
from jfacecascade.io.results.records import records
from jfacecascade.io.results.writer import ResultFile
from jfacecascade.runtime.devices import own_share
from jfacecascade.runtime.progress import Progress


def _job(
    predictor: Predictor, inputs: Sequence[Path], photos: Sequence[ImageFile], lens: Lens | None
) -> str:
    """Tells runs apart by their weights, settings, inputs and the folders that hold their photos."""
    folders = sorted({str(photo.path.parent) for photo in photos})
    settings = lens and lens.args, predictor.min_score, list(map(str, inputs)), folders
    digest = hashlib.sha256(ascii(settings).encode())
    for leaf in jax.tree.leaves(predictor.model):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


def _key(photo: ImageFile, *more: Any) -> str:
    """Tells whether a photo's records would still be the same."""
    boxes = None if photo.boxes is None else photo.boxes.tobytes()
    facts = str(photo.path), boxes, photo.first_face, more
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]


def _own_result(out: Path) -> Path:
    """Under `jax.distributed` each process writes its own file."""
    if jax.process_count() == 1:
        return out
    return out.with_suffix(f".{jax.process_index()}-of-{jax.process_count()}{out.suffix}")


def predict_files(
    predictor: Predictor,
    inputs: Sequence[Path],
    out: Path | None = None,
    outputs: Sequence[Callable[[Sequence[ImageFile]], PhotoOutput]] = (),
    resume: bool = False,
    camera: float | Path | None = None,
) -> Generator[tuple[ImageFile, Faces] | InputError, None, None]:
    """Yield each photo's faces once they are written, and each problem when it is met.

    Faces that are not `valid` are among those yielded, but are problems, and are not written.
    Inputs that go away raise an `OSError`, which keeps the earlier result and the progress.
    """
    lens = lens_of(camera)
    photos, problems, read, missing = find_image_files(inputs)
    numbers, out = own_share(range(len(photos))), out and _own_result(out)
    folders = [output_for(photos) for output_for in outputs]
    targets = (target for folder in folders for target in folder.targets())
    check_not_overwritten([*read, camera], [out, *targets])

    # Images from no COCO file get the numbers after the largest id of those from one.
    first_id = 1 + max((p.image_id for p in photos if isinstance(p.image_id, int)), default=0)

    def ids(number: int) -> tuple[Any, Any]:
        photo = photos[number]
        return first_id + number if photo.image_id is None else photo.image_id, photo.category_id

    results, present = None, set()
    if out:
        keys, with_ids = {}, out.suffix.lower() == ".json"
        for number in numbers:
            if version := stamp(photos[number].path):
                present.add(number)
            keys[number] = _key(photos[number], version, with_ids and ids(number))
        results = ResultFile(out, _job(predictor, inputs, photos, lens), resume, keys)
        if missing and (results.path.exists() or results.progress.exists()):
            cause = f"is missing or empty, so {out} is left as it was; restore it, or name another --out"
            raise OSError(errno.ENOENT, cause, os.fspath(missing[0]))
    yield from own_share(problems)

    with results or contextlib.nullcontext():
        done, vanished = results.done if results else set(), set()
        for folder, number in itertools.product(folders, done):
            folder.keep(photos[number])
        to_do = [number for number in numbers if number not in done]
        stream = predict_stream(predictor, (photos[number] for number in to_do), lens)
        progress = Progress(stream, "predicting", len(to_do), unit="image")
        for (photo, faces), number in zip(progress, to_do, strict=True):
            if isinstance(faces, InputError):
                if number in present and is_out_of_reach(photo.path):
                    vanished.add(photo.path)
                    if len(vanished) > 1 or is_gone(photo.path.parent):
                        cause = "its images went away; add --resume to continue once they are back"
                        raise OSError(errno.ENOENT, cause, os.fspath(photo.path.parent))
                yield faces
                continue
            yield from invalid_faces(photo, faces)
            valid = np.asarray(faces.valid)
            if len(valid) and not valid.any():
                continue
            yield from filter(None, (folder.add(photo, faces) for folder in folders))
            if results:
                lines = zip(records(faces, str(photo.path), photo.first_face), valid, strict=True)
                results.write(number, ids(number), [line for line, good in lines if good])
            yield photo, faces
