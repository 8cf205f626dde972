"""Writing that never leaves a half-written result."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jfacecascade.errors import InputError


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it takes `target`'s place once all went well."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    draft, previous = scratch / "new" / target.name, scratch / "previous"
    draft.parent.mkdir()
    try:
        yield draft
        # A folder cannot be renamed over another, so the old one steps aside first.
        if draft.is_dir() and target.is_dir():
            os.replace(target, previous)
        os.replace(draft, target)
    finally:
        if previous.exists() and not target.exists():
            os.replace(previous, target)
        shutil.rmtree(scratch)


def check_not_overwritten(inputs: Iterable[Any], outputs: Iterable[Path | None]) -> None:
    """Refuse outputs that would take an input's place. Inputs that are no paths are ignored."""
    targets = {path.resolve() for path in outputs if path}
    for path in inputs:
        if isinstance(path, str | Path) and Path(path).resolve() in targets:
            raise InputError(f"{path}: is an input, and an output would overwrite it")
