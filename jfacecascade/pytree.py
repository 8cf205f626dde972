"""The base class of every pytree in the package."""

import dataclasses
import json
from typing import Any, Self, dataclass_transform

import jax


def static(**options: Any) -> Any:
    """Declare a field as metadata: hashable, known when tracing, and no leaf."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
class Struct:
    """Subclasses become frozen dataclasses that JAX treats as pytrees."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))
        # Lets the package's own results come out of a stored program.
        if cls.__module__.startswith(f"{__package__}."):
            jax.export.register_pytree_node_serialization(
                cls,
                serialized_name=f"{cls.__module__}.{cls.__name__}",
                serialize_auxdata=lambda metadata: json.dumps(metadata).encode(),
                deserialize_auxdata=lambda text: tuple(map(tuple, json.loads(text))),
            )

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
