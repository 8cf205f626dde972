"""The base class of every pytree in the package."""

import dataclasses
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

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]
