"""A tree of arrays in a folder, by orbax."""

import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np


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


def write_arrays(folder: Path, tree: dict[str, Any]) -> None:
    # Try the disk's room first: after one of orbax's threads fails, the others go on writing.
    with tempfile.TemporaryFile(dir=folder.parent) as trial:
        trial.write(bytes(2**18 + sum(leaf.nbytes for leaf in jax.tree.leaves(tree))))
    with _checkpointer() as checkpointer:
        checkpointer.save(folder, tree)
    # Orbax needs only that this file is there, and writes the machine's path into it.
    (folder / "commit_success.txt").write_bytes(b"")


def read_arrays(folder: Path, like: dict[str, Any]) -> dict[str, Any]:
    """NumPy arrays in the places of `like`'s leaves."""
    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), like)
    with _checkpointer() as checkpointer:
        return checkpointer.restore(folder.resolve(), restore_args=as_numpy)


@contextlib.contextmanager
def _checkpointer() -> Iterator[ocp.Checkpointer]:
    # Each process reads and writes for itself, so none waits for the others.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    with _root_logger_spared():
        handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
        yield ocp.Checkpointer(handler, multiprocessing_options=alone)
