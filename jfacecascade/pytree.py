"""The base class of every pytree in the package, and how its structure is written down."""

import collections
import dataclasses
import json
from collections.abc import Callable
from typing import Any, Self, dataclass_transform

import jax
import numpy as np

Keys = tuple[str, ...]  # the way from a tree's root to one of its nodes
# What a stored tree may be built of, by the word that stands for it. The words never change.
KINDS: dict[str, type] = {}
_definitions = collections.Counter[str]()


def static(**options: Any) -> Any:
    """Declare a field as metadata: hashable, known when tracing, and no leaf."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True)
def metadata[Class: type](kind: str) -> Callable[[Class], Class]:
    """Make a frozen dataclass for static fields, which is stored as `kind`."""

    def decorate(cls: Class) -> Class:
        KINDS[kind] = dataclasses.dataclass(frozen=True)(cls)
        return cls

    return decorate


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Struct:
    """Subclasses become frozen dataclasses that JAX treats as pytrees, and `jax.export` serialises."""

    def __init_subclass__(cls, kind: str | None = None) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))
        if kind:
            KINDS[kind] = cls
        name = kind or f"{cls.__module__}.{cls.__qualname__}"
        _definitions[name] += 1  # a notebook defines a class again with each run of its cell
        jax.export.register_pytree_node_serialization(
            cls,
            serialized_name=f"jfacecascade:{name}:{_definitions[name]}",
            serialize_auxdata=lambda fields: json.dumps(to_plain(tuple(fields))).encode(),
            deserialize_auxdata=lambda text: from_plain(json.loads(text)),
        )

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def field_names(cls: type) -> tuple[str, ...]:
    """Of a dataclass or a named tuple."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls) if field.init)
    return cls._fields  # type: ignore[attr-defined]


def _unknown(keys: Keys, node: Any) -> Any:
    raise TypeError(f"{'.'.join(keys)} is a {type(node).__name__}, which cannot be stored")


def to_plain(node: Any, array: Callable[[Keys, Any], Any] = _unknown, keys: Keys = ()) -> Any:
    """A tree as JSON's types, in which `array(keys, leaf)` describes each array."""

    def each(items: Any) -> dict[str, Any]:
        return {str(key): to_plain(item, array, (*keys, str(key))) for key, item in items}

    cls = type(node)
    if isinstance(node, jax.Array | np.ndarray | np.generic):
        return {"array": array(keys, node)}
    if dataclasses.is_dataclass(node) or hasattr(node, "_fields"):
        fields = each((name, getattr(node, name)) for name in field_names(cls))
        kind = next((kind for kind, own in KINDS.items() if own is cls), None)
        return ({"kind": kind} if kind else {"custom": cls.__name__}) | {"fields": fields}
    if isinstance(node, tuple | list):
        items = list(each(enumerate(node)).values())
        return {"list": items} if isinstance(node, list) else items
    if isinstance(node, dict):
        return {"keys": to_plain(tuple(node)), "values": list(each(node.items()).values())}
    return node if isinstance(node, str | int | float | None) else _unknown(keys, node)


def from_plain(plain: Any, other: Callable[[Keys, Any], Any] = _unknown, keys: Keys = ()) -> Any:
    """The tree again. `other(keys, node)` gives each array, and the class of each custom node."""

    def each(items: Any) -> dict[Any, Any]:
        return {key: from_plain(item, other, (*keys, str(key))) for key, item in items}

    match plain:
        case list():
            return tuple(each(enumerate(plain)).values())
        case {"list": items}:
            return list(each(enumerate(items)).values())
        case {"keys": names, "values": values}:
            return each(zip(from_plain(names), values, strict=True))
        case {"fields": fields}:
            cls = KINDS[plain["kind"]] if "kind" in plain else other(keys, plain)
            return cls(**each(fields.items()))
        case dict():
            return other(keys, plain)
    return plain
