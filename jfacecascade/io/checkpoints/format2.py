"""Format 2: an orbax checkpoint with named leaves, and a description of the tree around them."""

import functools
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from jfacecascade.io.checkpoints.arrays import read_arrays, write_arrays
from jfacecascade.io.checksums import checksum_of
from jfacecascade.pytree import Keys, from_plain, to_plain

HALF_PRECISION_FROM = 4096  # smaller arrays are never rounded, nor is the 3D model


def write(folder: Path, model: Any, half_precision: bool) -> dict[str, Any]:
    """Write the arrays into a new folder, and give the description."""
    arrays: dict[Keys, np.ndarray] = {}

    def keep(keys: Keys, leaf: Any) -> dict[str, Any]:
        array = np.asarray(leaf)
        large = array.dtype == np.float32 and array.size >= HALF_PRECISION_FROM
        rounded = half_precision and large and "shape_model" not in keys
        arrays[keys] = array.astype(np.float16) if rounded else array
        return {"shape": array.shape, "dtype": array.dtype.name}

    description = {"format_version": 2, "tree": to_plain(model, keep)}
    # Orbax refuses empty arrays, of which the description says all.
    write_arrays(folder, _nested({keys: array for keys, array in arrays.items() if array.size}))
    description["files"] = _file_checksums(folder)
    return description | {"checksum": _checksum(description)}


def read(folder: Path, description: dict[str, Any]) -> tuple[Any, dict[Keys, np.ndarray]]:
    """The tree, and its arrays as they are stored."""
    if description.pop("checksum") != _checksum(description):
        raise ValueError("its description does not match its checksum")
    # Before orbax reads them, since it meets a damaged file with pages of tracebacks.
    if not description["files"].items() <= _file_checksums(folder).items():
        raise ValueError("a file is missing, or does not match its checksum")
    entries: dict[Keys, Any] = {}

    def note(keys: Keys, node: dict[str, Any]) -> Any:
        return dict if "custom" in node else entries.setdefault(keys, node["array"])

    from_plain(description["tree"], note)
    filled = {keys: 0 for keys, entry in entries.items() if all(entry["shape"])}
    stored, arrays = read_arrays(folder, _nested(filled)), {}
    for keys, entry in entries.items():
        if keys in filled:
            arrays[keys] = np.asarray(functools.reduce(_child, keys, stored))
        else:
            arrays[keys] = np.zeros(entry["shape"])
    return description["tree"], arrays


def _checksum(description: dict[str, Any]) -> int:
    """Of the content, so that line ends and indentation may change."""
    return zlib.crc32(json.dumps(description, sort_keys=True).encode())


def _file_checksums(folder: Path) -> dict[str, int]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path.stat().st_size)
    return {path.relative_to(folder).as_posix(): checksum_of(path) for path in files}


def _child(node: Any, key: str) -> Any:
    return node[key] if isinstance(node, dict) else node[int(key)]


def _nested(leaves: dict[Keys, Any]) -> Any:
    """Dictionaries by field name, and lists where the keys count from 0."""
    if () in leaves:
        return leaves[()]
    groups: dict[Any, dict[Keys, Any]] = {}
    for keys, leaf in leaves.items():
        groups.setdefault(keys[0], {})[keys[1:]] = leaf
    nested = {key: _nested(group) for key, group in groups.items()}
    numbers = list(map(str, range(len(nested))))
    return (
        [nested[number] for number in numbers]
        if numbers and nested.keys() == set(numbers)
        else nested
    )
