"""Timing for the benchmarks."""

import subprocess
import sys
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


def in_turns(contenders, rounds=5):
    """Each one's best seconds per item. They take turns, so a slow spell of the machine hits all."""
    times = [[measure() for measure in contenders.values()] for _ in range(rounds)]
    return dict(zip(contenders, map(min, zip(*times, strict=True)), strict=True))


def per_item(run, count):
    return lambda: best_seconds(run) / count


# A child starts with its parent's peak memory, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", "jfacecascade", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def command_cost(*arguments):
    """The seconds and the peak megabytes of one run of the command line."""
    done = subprocess.run([sys.executable, "-c", MEASURE, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr
    seconds, megabytes = done.stdout.split()
    return float(seconds), int(megabytes)
