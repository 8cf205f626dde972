"""Checkpoints: orbax holds a pytree's arrays, and `model.json` describes the rest of it."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from jfacecascade.cascade.transfer import TransferDescriptor
from jfacecascade.descriptors.learned import LearnedDescriptor
from jfacecascade.descriptors.sift import SiftDescriptor
from jfacecascade.detector.network import Detector
from jfacecascade.errors import InputError, first_line
from jfacecascade.forks import check_not_forked, watch_for_forks
from jfacecascade.io.atomic import replacing
from jfacecascade.io.checkpoints import format1, format2
from jfacecascade.multiview.fit import MultiView
from jfacecascade.pytree import Keys, field_names, from_plain

# Importing these registers their kinds.
_ = Detector, LearnedDescriptor, MultiView, SiftDescriptor, TransferDescriptor
FORMAT_VERSION = 2
DESCRIPTION = "model.json"
# What orbax writes, in either format, and what file browsers leave in any folder they show.
OWN_FILES = (
    "arrays|d|_(CHECKPOINT_)?METADATA|_sharding|array_metadatas|commit_success.txt|manifest.ocdbt"
)
OWN_FILES += r"|ocdbt.process_\d+|model.json|\.DS_Store|\._.*|Thumbs.db|desktop.ini"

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
    check_not_forked()
    folder = Path(folder)
    check_replaceable(folder)
    try:
        with replacing(folder) as draft:
            description = format2.write(draft, model, half_precision)
            (draft / DESCRIPTION).write_text(
                json.dumps(description, separators=(",", ":")), "utf-8"
            )
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{folder}: cannot be written ({first_line(error)})") from error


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
    if names and not (DESCRIPTION in names and all(re.fullmatch(OWN_FILES, n) for n in names)):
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
    check_not_forked()
    watch_for_forks()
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

    def build(keys: Keys, node: dict[str, Any]) -> Any:
        if "array" in node:
            return arrays[keys].astype(node["array"]["dtype"])
        # A class is known by its fields, so that it may be renamed; its name only breaks a tie.
        fitting = [cls for cls in own if set(field_names(cls)) == node["fields"].keys()]
        named = [cls for cls in fitting if cls.__name__ == node["custom"]] or fitting
        if len(set(named)) != 1:
            raise InputError(
                f"{checkpoint}: uses the custom class {node['custom']!r}, with the fields "
                f"{', '.join(node['fields'])}; pass it as descriptor="
            )
        return named[0]

    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if (version := description["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{checkpoint}: has format version {version}, newer than {FORMAT_VERSION}; upgrade jfacecascade"
            )
        if version == 1:
            custom = [(cls.__name__, field_names(cls)) for cls in own]
            tree, arrays = format1.read(folder, description, custom)
        else:
            tree, arrays = format2.read(folder, description)
        # Only the package's kinds and the caller's classes are built, so a checkpoint runs no code.
        model = from_plain(tree, build)
    except InputError:
        raise
    except Exception as error:  # orbax and tensorstore raise plain Exceptions, among others
        raise InputError(f"{checkpoint}: damaged checkpoint ({first_line(error)})") from error
    return jax.device_put(model, sharding)
