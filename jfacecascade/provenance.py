"""Where a checkpoint's weights come from, and the terms that follow from that."""

import dataclasses
from typing import Any

from jfacecascade.pytree import metadata


@metadata("provenance")
class Provenance:
    recipe: str = ""
    commit: str = ""  # of this project, or its version where `train` ran from an installed package
    data: tuple[str, ...] = ()  # the data sets, with those of the models it was built on
    seed: int | None = None
    samples: int | None = None  # seen in this recipe
    terms: tuple[str, ...] = ()  # all of them hold
    built_on: tuple["Provenance", ...] = ()

    def inheriting(self, *parents: "Provenance") -> "Provenance":
        """This record for a model that started from, or was taught by, some others."""
        merged: dict[str, Any] = {
            name: tuple(
                dict.fromkeys(item for own in (*parents, self) for item in getattr(own, name))
            )
            for name in ("data", "terms")
        }
        return dataclasses.replace(self, built_on=(*self.built_on, *parents), **merged)
