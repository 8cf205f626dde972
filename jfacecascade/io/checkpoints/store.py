"""Checkpoints: `model.json` describes a pytree, and orbax holds its arrays under `arrays/`."""

import contextlib
import dataclasses
import json
import logging
import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jfacecascade.cascade.stages import Model, Stage
from jfacecascade.cascade.transfer import TransferDescriptor
from jfacecascade.descriptors.learned import Block, LearnedDescriptor
from jfacecascade.descriptors.sift import SiftDescriptor
from jfacecascade.detector.network import CloseLook, Detector, Layer, Scan
from jfacecascade.errors import InputError, first_line
from jfacecascade.geometry.layouts import Layout
from jfacecascade.head.shape_model import ShapeModel
from jfacecascade.io.atomic import replacing
from jfacecascade.multiview.fit import MultiView
from jfacecascade.multiview.part_model import PartModel


@contextlib.contextmanager
def _root_logger_spared() -> Iterator[None]:
    """Orbax logs through absl, which configures the root logger if it finds no handler there."""
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        yield
    finally:
        logging.root.removeHandler(placeholder)


with _root_logger_spared():
    import orbax.checkpoint as ocp

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
# Loading builds these classes and those the caller passes, so a checkpoint can run no code.
CLASSES: tuple[type, ...] = (
    Model,
    Stage,
    ShapeModel,
    Layout,
    LearnedDescriptor,
    Block,
    SiftDescriptor,
    TransferDescriptor,
    Detector,
    Scan,
    CloseLook,
    Layer,
    MultiView,
    PartModel,
)
HALF_PRECISION_FROM = 4096  # smaller arrays, the geometry among them, are never rounded

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel holds the checkpoints inside the package, and a checkout beside it.
SHIPPED = (
    _PACKAGE / "checkpoints"
    if (_PACKAGE / "checkpoints").is_dir()
    else _PACKAGE.parent / "checkpoints"
)


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{DESCRIPTION}"))


def save(model: Any, folder: str | Path, *, half_precision: bool = False) -> None:
    """Write a model to a new or empty folder, or over an earlier checkpoint, all at once.

    `half_precision` stores the large weight matrices as float16.
    """
    folder = Path(folder)
    check_replaceable(folder)
    chunks: dict[str, list[np.ndarray]] = {}

    def encode(node: Any, round_off: bool) -> Any:
        if dataclasses.is_dataclass(node):
            round_off = round_off and not isinstance(node, ShapeModel)
            fields = {
                f.name: encode(getattr(node, f.name), round_off) for f in dataclasses.fields(node)
            }
            return {"class": type(node).__name__, "fields": fields}
        if isinstance(node, tuple | list):
            return [encode(item, round_off) for item in node]
        if isinstance(node, dict):
            return {"items": {key: encode(item, round_off) for key, item in node.items()}}
        if isinstance(node, jax.Array | np.ndarray | np.generic):
            array = np.asarray(node)
            small = round_off and array.dtype == np.float32 and array.size >= HALF_PRECISION_FROM
            stored = array.astype(np.float16) if small else array
            # One vector per type restores many times faster than one orbax entry per array.
            same_type = chunks.setdefault(stored.dtype.name, [])
            start = sum(chunk.size for chunk in same_type)
            same_type.append(stored.ravel())
            return {
                "stored": stored.dtype.name,
                "start": start,
                "shape": array.shape,
                "dtype": array.dtype.name,
            }
        return node

    tree = encode(model, half_precision)
    vectors = {name: np.concatenate(parts) for name, parts in chunks.items()}
    description = {"format_version": FORMAT_VERSION, "checksums": _checksums(vectors), "tree": tree}
    with replacing(folder) as draft:
        draft.mkdir()
        with _checkpointer() as checkpointer:
            checkpointer.save(draft / "arrays", vectors)
        # Orbax needs only that this file is there, and writes the machine's path into it.
        (draft / "arrays/commit_success.txt").write_bytes(b"")
        (draft / DESCRIPTION).write_text(json.dumps(description, separators=(",", ":")), "utf-8")


def check_replaceable(folder: Path) -> None:
    """Refuse a place where saving would destroy anything but a checkpoint."""
    if folder.is_file():
        raise InputError(f"{folder}: is a file; a checkpoint needs a folder")
    place = folder.resolve()
    if place == Path.cwd() or os.path.ismount(place):
        raise InputError(f"{folder}: cannot be replaced all at once; name a new folder inside it")
    if not os.access(next(parent for parent in place.parents if parent.exists()), os.W_OK):
        raise InputError(f"{folder}: cannot be written")
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if names and names != {DESCRIPTION, "arrays"}:
        raise InputError(
            f"{folder}: holds files that are no checkpoint's; choose a new or empty folder"
        )


def load(
    checkpoint: str | Path = "default",
    *,
    sharding: jax.sharding.Sharding | jax.Device | None = None,
    descriptor: type | Sequence[type] = (),
) -> Any:
    """Restore a model from a shipped name or a folder, whatever devices it was saved on.

    Args:
        checkpoint: a string that is a shipped name means that model; "./default" is a folder.
        sharding: where to put the arrays; by default on JAX's default device.
        descriptor: the class of your own descriptor, if the model has one, or a list of them.
    """
    folder = Path(checkpoint)
    if checkpoint in shipped_names():
        if (folder / DESCRIPTION).is_file() and not folder.samefile(SHIPPED / folder):
            raise InputError(
                f"{checkpoint}: is both a shipped checkpoint and a folder here; "
                f"write ./{checkpoint} for yours, or rename it"
            )
        folder = SHIPPED / folder
    if not (folder / DESCRIPTION).is_file():
        raise InputError(
            f"{checkpoint}: no checkpoint there; the shipped ones are {', '.join(shipped_names())}"
        )
    own = descriptor if isinstance(descriptor, Sequence) else [descriptor]
    classes = {cls.__name__: cls for cls in (*CLASSES, *own)}
    classes["GuidedDescriptor"] = TransferDescriptor

    def decode(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(decode, node))
        if not isinstance(node, dict):
            return node
        if "items" in node:
            return {key: decode(item) for key, item in node["items"].items()}
        if "stored" in node:
            values = vectors[node["stored"]][node["start"] :][: int(np.prod(node["shape"]))]
            return values.reshape(node["shape"]).astype(node["dtype"])
        if node["class"] not in classes:
            raise InputError(
                f"{checkpoint}: uses the custom class {node['class']!r}; pass it as descriptor="
            )
        return classes[node["class"]](
            **{name: decode(item) for name, item in node["fields"].items()}
        )

    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if (version := description["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{checkpoint}: has format version {version}, newer than {FORMAT_VERSION}; upgrade jfacecascade"
            )
        as_numpy = {
            name: ocp.RestoreArgs(restore_type=np.ndarray) for name in description["checksums"]
        }
        with _checkpointer() as checkpointer:
            vectors = checkpointer.restore(folder.resolve() / "arrays", restore_args=as_numpy)
        if _checksums(vectors) != description["checksums"]:
            raise ValueError("its arrays do not match their checksums")
        model = decode(description["tree"])
    except InputError:
        raise
    except Exception as error:  # orbax and tensorstore raise plain Exceptions, among others
        raise InputError(f"{checkpoint}: damaged checkpoint ({first_line(error)})") from error
    return jax.device_put(model, sharding)


def _checksums(vectors: dict[str, np.ndarray]) -> dict[str, int]:
    return {name: zlib.crc32(vector.tobytes()) for name, vector in vectors.items()}


@contextlib.contextmanager
def _checkpointer() -> Iterator[ocp.Checkpointer]:
    # Each process reads and writes for itself, so none waits for the others.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    with _root_logger_spared():
        handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
        yield ocp.Checkpointer(handler, multiprocessing_options=alone)
