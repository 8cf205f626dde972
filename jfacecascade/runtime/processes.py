"""Making batches in other processes, for devices that outrun one core.

The workers are started afresh, since a fork of a process that runs JAX may hang. Arrays pass both
ways through mapped files: the data set is then in memory once, and a pipe would be too slow.
"""

import collections
import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np

IN_USE = 3  # a batch stays whole until this many more have been asked for
_job: Any = None


def _share(job: Any, path: Path) -> tuple[bytes, Path, list[int]]:
    """Write a job's arrays to a file, and give what `_opened` needs."""
    import cloudpickle

    buffers: list[pickle.PickleBuffer] = []
    rest, bounds = cloudpickle.dumps(job, 5, buffers.append), []
    with path.open("wb") as file:
        for buffer in buffers:
            start = file.seek(-file.tell() % 64, 1)
            bounds += [start, start + file.write(buffer.raw())]
    return rest, path, bounds


def _opened(rest: bytes, path: Path, bounds: list[int]) -> Any:
    memory = np.memmap(path, mode="r+")
    return pickle.loads(
        rest,
        buffers=(memory[a:b] for a, b in itertools.islice(itertools.pairwise(bounds), 0, None, 2)),
    )


def _start_worker(maker: Any, slots: Any) -> None:
    global _job
    _job = _opened(*maker)[0], _opened(*slots)
    cv2.setNumThreads(0)


def _fill(step: int) -> int:
    make_batch, slots = _job
    jax.tree.map(np.copyto, slots[step % len(slots)], make_batch(step))
    return step % len(slots)


def batches_ahead[Batch](
    make_batch: Callable[[int], Batch], steps: range, workers: int
) -> Iterator[Batch]:
    """`map(make_batch, steps)`, in worker processes if there are any."""
    if not workers or not steps:
        yield from map(make_batch, steps)
        return
    import loky  # in the "train" extra

    example = make_batch(steps[0])
    room = [jax.tree.map(np.array, example) for _ in range(2 * workers + IN_USE)]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # An empty file cannot be mapped, hence the byte beside the function.
        shared = (
            _share((make_batch, np.zeros(1)), Path(folder, "job")),
            _share(room, Path(folder, "slots")),
        )
        slots, options = _opened(*shared[1]), {"env": {"JAX_PLATFORMS": "cpu"}, "timeout": 600}
        with loky.ProcessPoolExecutor(
            workers, initializer=_start_worker, initargs=shared, **options
        ) as pool:
            pending = collections.deque(pool.submit(_fill, step) for step in steps[: 2 * workers])
            for step in steps:
                ready = slots[pending.popleft().result()]
                if step + 2 * workers in steps:
                    pending.append(pool.submit(_fill, step + 2 * workers))
                yield ready
