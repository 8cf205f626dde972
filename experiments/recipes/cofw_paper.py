"""Recipe for `cofw-paper`. Prints the time and memory that it took."""

import resource
import time

import jfacecascade as jfc

from support import samplers, sets

start = time.perf_counter()
jfc.save(samplers.cofw_paper(), sets.CHECKPOINTS / "cofw-paper", half_precision=True)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
print(f"{(time.perf_counter() - start) / 60:.1f} minutes, {peak:.1f} GB")
