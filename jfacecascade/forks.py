"""Refusing to compute in a forked process, where JAX would wait for ever for its lost threads."""

import functools
import os

import jax

_forked = False


def _after_fork() -> None:
    global _forked
    _forked = True
    jax.clear_caches()  # so that a compiled function is traced again, and meets the check


@functools.cache
def watch_for_forks() -> None:
    """Call this once JAX has started."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)


def check_not_forked() -> None:
    if _forked:
        raise RuntimeError(
            "JAX cannot run in a process that was forked after jfc.load: start the pool with "
            'multiprocessing.get_context("spawn"), or hand all images to one jfc.predict, which uses every core'
        )
