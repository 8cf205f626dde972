"""Timing for the benchmarks."""

import time

import jax


def best_seconds(run, repeats=3):
    """The fastest of some runs, after one that compiles."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        jax.block_until_ready(run())
        times.append(time.perf_counter() - start)
    return min(times[1:])
