"""Reading format 1, which names classes and keeps all arrays of a type in one vector."""

import math
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jfacecascade.io.checkpoints.arrays import read_arrays
from jfacecascade.provenance import Provenance
from jfacecascade.pytree import Keys, to_plain

# Each class's kind and fields.
CLASSES = {
    "Model": ("cascade", "stages shape_model mean_shape assessment_map layout"),
    "Stage": ("stage", "descriptor visibility_map landmark_map log_odds use_visibility use_fit"),
    "ShapeModel": ("shape model", "mean basis spread normals slide precision expression_names"),
    "Layout": ("layout", "name names mirror normalising_pair groups places shifts"),
    "LearnedDescriptor": (
        "learned",
        "embed embed_hints embed_bias embed_gain narrow blocks specialise gather gather_bias "
        "patches view on_grid turn_upright feedback",
    ),
    "Block": ("mixer block", "mix widen bias narrow"),
    "SiftDescriptor": ("sift", "projection cell upright"),
    "GuidedDescriptor": ("transfer", "guide places neighbours"),
    "Detector": ("detector", "scan close_look"),
    "Scan": ("scan", "stem fine coarse spread head"),
    "CloseLook": ("close look", "stem layers gather head"),
    "Layer": ("convolution", "kernel bias"),
    "MultiView": ("multi-view", "scorers parts shape_model layout self_occlusion"),
    "PartModel": ("part model", "appearance rest log_stiffness points parents"),
}
PROVENANCE = Provenance(
    "not recorded",
    terms=("not recorded; whatever `train` made in format 1 is for non-commercial research",),
)


def read(
    folder: Path, description: dict[str, Any], custom: Sequence[tuple[str, Collection[str]]]
) -> tuple[Any, dict[Keys, np.ndarray]]:
    """The tree and the arrays as format 2 has them. `custom` has the caller's classes and fields."""
    vectors = read_arrays(folder / "arrays", description["checksums"])
    if {name: zlib.crc32(own.tobytes()) for name, own in vectors.items()} != description[
        "checksums"
    ]:
        raise ValueError("its arrays do not match their checksums")
    arrays, used = {}, dict.fromkeys(vectors, 0)

    def migrate(node: Any, keys: Keys) -> Any:
        def each(items: Any) -> dict[str, Any]:
            return {key: migrate(item, (*keys, str(key))) for key, item in items}

        match node:
            case list():
                return list(each(enumerate(node)).values())
            case {"items": items}:
                return {"keys": list(items), "values": list(each(items.items()).values())}
            case {"stored": stored, "start": start, "shape": shape, "dtype": dtype}:
                # The description has no checksum, but its arrays must fill the vectors in order.
                if start != used[stored]:
                    raise ValueError("its arrays' places do not add up")
                used[stored] += math.prod(shape)
                arrays[keys] = vectors[stored][start : used[stored]].reshape(shape)
                return {"array": {"shape": shape, "dtype": dtype}}
            case {"class": name, "fields": stored_fields}:
                fields, (kind, names) = each(stored_fields.items()), CLASSES.get(name, ("", ""))
                theirs = any(name == own and fields.keys() == set(has) for own, has in custom)
                if theirs or not kind or fields.keys() != set(names.split()):
                    return {"custom": name, "fields": fields}
                if kind == "learned":
                    fields["config"] = _configuration(fields)
                if kind in ("multi-view", "part model"):
                    _as_one_view(kind, fields, arrays, keys)
                if kind in ("cascade", "multi-view", "detector"):
                    fields["provenance"] = to_plain(PROVENANCE)
                return {"kind": kind, "fields": fields}
        return node

    tree = migrate(description["tree"], ())
    if used != {name: vector.size for name, vector in vectors.items()}:
        raise ValueError("its arrays' places do not add up")
    return tree, arrays


def _configuration(fields: dict[str, Any]) -> dict[str, Any]:
    """Take a learned descriptor's settings out of its fields, and read its widths off its arrays."""
    config = {name: fields.pop(name) for name in ("patches", "view", "turn_upright", "feedback")}
    config["grid"], config["blocks"] = 8 * fields.pop("on_grid"), len(fields["blocks"])
    widths = {
        "hidden": "embed_bias",
        "channels": "narrow",
        "local": "specialise",
        "context": "gather",
    }
    config |= {name: fields[array]["array"]["shape"][-1] for name, array in widths.items()}
    return {"kind": "learned configuration", "fields": config}


def _as_one_view(
    kind: str, fields: dict[str, Any], arrays: dict[Keys, np.ndarray], keys: Keys
) -> None:
    """Give the multi-view method's arrays their axis of views."""
    names = ["scorers"]
    if kind == "part model":
        names = ["appearance", "rest", "log_stiffness", "bias"]
        arrays[*keys, "bias"] = np.zeros((), np.float32)
        fields["bias"] = {"array": {"dtype": "float32"}}
    for name in names:
        arrays[*keys, name] = arrays[*keys, name][None]
        fields[name]["array"]["shape"] = list(arrays[*keys, name].shape)
