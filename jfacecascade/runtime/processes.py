"""Making batches in other processes, for devices that outrun one core."""

import collections
import mmap
import multiprocessing
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, TypeVar

import cv2
import jax
import numpy as np

Batch = TypeVar("Batch")
IN_USE = 3  # a batch stays whole until this many more have been asked for
_job: Any = None


def _shared_like(field: np.ndarray) -> np.ndarray:
    return np.ndarray(field.shape, field.dtype, mmap.mmap(-1, field.nbytes + 1))


def _start_worker(*job: Any) -> None:
    global _job
    _job = job
    cv2.setNumThreads(0)


def _fill(step: int) -> int:
    make_batch, slots = _job
    jax.tree.map(np.copyto, slots[step % len(slots)], make_batch(step))
    return step % len(slots)


def batches_ahead(
    make_batch: Callable[[int], Batch], steps: range, workers: int
) -> Iterator[Batch]:
    """`map(make_batch, steps)`, in forked workers if there are any. They must not compute with JAX.

    Batches come back through shared memory, since a pipe is slower than an accelerator.
    """
    if not workers or not steps:
        yield from map(make_batch, steps)
        return
    example = make_batch(steps[0])
    slots = [jax.tree.map(_shared_like, example) for _ in range(2 * workers + IN_USE)]
    pending: collections.deque[Future[int]] = collections.deque()
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, context, _start_worker, (make_batch, slots)) as pool:
        with warnings.catch_warnings(
            action="ignore"
        ):  # JAX warns of forks, for fear that they use it
            pending.extend(pool.submit(_fill, step) for step in steps[: 2 * workers])
        for step in steps:
            ready = slots[pending.popleft().result()]
            if step + 2 * workers in steps:
                pending.append(pool.submit(_fill, step + 2 * workers))
            yield ready
