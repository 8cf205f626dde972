"""Settings for a long run on a CPU. Call `use_all_cores` before JAX computes anything."""

import ctypes
import platform

import cv2
import jax

from jfacecascade.runtime.threads import core_count

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def use_all_cores():
    # A second core gains little inside one call, so each is a device with samples of its own.
    jax.config.update("jax_num_cpu_devices", core_count())
    cv2.setNumThreads(0)
    if platform.libc_ver()[0] == "glibc":
        # Else each step's scratch memory goes back to the system, and faults in again page by page.
        for option, value in (M_TRIM_THRESHOLD, 2**31 - 1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)
