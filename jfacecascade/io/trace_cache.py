"""Keeping traced programs between runs of the command line.

JAX's own cache saves compiling, but tracing the cascade still takes longer than all the rest of
a run on one photo. The library never turns this on: only the command line calls `keep_in`.
"""

import contextlib
import functools
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from jfacecascade.io.atomic import replacing

MOST_BYTES = 256 * 2**20
_folder: Path | None = None


def keep_in(folder: Path) -> bool:
    """Use a folder, if it can be made and written. JAX's cache may share it."""
    global _folder
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _folder = folder if folder.is_dir() and os.access(folder, os.W_OK) else None
    if _folder:
        _trim(_folder)
    return _folder is not None


def _trim(folder: Path) -> None:
    """Delete the traces and compiled programs that were longest unused, down to the limit."""
    total = 0
    with contextlib.suppress(OSError):  # another run may be at it too
        files = [
            (path.stat(), path)
            for path in folder.iterdir()
            if path.suffix == ".traced" or path.name.endswith("-cache")
        ]
        for status, path in sorted(
            files, key=lambda file: -max(file[0].st_atime, file[0].st_mtime)
        ):
            if (total := total + status.st_size) > MOST_BYTES:
                path.unlink()


@functools.cache
def _source_digest() -> bytes:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def kept_jit[Result](
    function: Callable[..., Result], static: tuple[str, ...] = ()
) -> Callable[..., Result]:
    """`jax.jit`, whose traces the command line keeps. Keyword arguments are static."""
    jitted, lock = jax.jit(function, static_argnames=static), threading.Lock()

    @functools.cache
    def program(tree: Any, shapes: tuple[Any, ...], options: tuple[Any, ...]) -> Callable:
        assert _folder is not None
        setting = jax.__version__, jax.default_backend(), jax.config.values["jax_enable_x64"]
        key = repr((function.__name__, setting, tree, shapes, options))
        path = _folder / f"{hashlib.sha256(key.encode() + _source_digest()).hexdigest()}.traced"
        stored = path.read_bytes() if path.exists() else b""
        if stored[:32] != hashlib.sha256(stored[32:]).digest():
            flat = jax.jit(
                lambda *leaves: function(*jax.tree.unflatten(tree, leaves), **dict(options))
            )
            traced = jax.export.export(flat)(
                *(jax.ShapeDtypeStruct(*s) for s in shapes)
            ).serialize()
            stored = hashlib.sha256(traced).digest() + traced
            with contextlib.suppress(OSError), replacing(path) as draft:
                draft.write_bytes(stored)
        return jax.jit(jax.export.deserialize(bytearray(stored[32:])).call)

    def call(*arguments: Any, **options: Any) -> Result:
        if _folder is None:
            return jitted(*arguments, **options)
        leaves, tree = jax.tree.flatten(arguments)
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        with lock:
            run = program(tree, shapes, tuple(options.items()))
        return run(*leaves)

    return call
