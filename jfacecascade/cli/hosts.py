"""Joining the other hosts of a run, and stopping together with them."""

import argparse
import contextlib
import signal
import threading
import time
from typing import Any

from jfacecascade.errors import InputError
from jfacecascade.runtime.interrupts import PATIENCE

LONGEST_RUN = 7 * 24 * 3600  # seconds
STOPPED = "jfacecascade/stopped/"  # in the coordinator's store, with a key for each process
POLL = 0.5  # seconds


def _store() -> Any:
    """The coordinator's key-value store, for which JAX has no public name."""
    from jax._src import distributed

    return distributed.global_state.client


class Hosts:
    """JAX aborts a process whose coordinator has gone, so a signal to one is passed on to all."""

    def __init__(self, options: argparse.Namespace) -> None:
        place = [getattr(options, n, None) for n in ("coordinator", "processes", "process_id")]
        self.given = place != [None] * 3
        self._options, self._complete = options, None not in place
        self._joined, self._over = False, threading.Event()
        self._listener = threading.Thread(target=self._listen, daemon=True)

    def join(self) -> None:
        import jax

        options = self._options
        if not self._complete or not 0 <= options.process_id < options.processes:
            raise InputError("--coordinator, --processes and a --process-id from 0 go together")
        # That service takes SIGTERM for itself, and only notes it.
        jax.config.update("jax_enable_preemption_service", False)
        jax.distributed.initialize(
            options.coordinator,
            options.processes,
            options.process_id,
            coordinator_bind_address=options.coordinator,  # else it would be every interface
            # In `predict` nothing keeps them in step, and the first to give up would end them all.
            shutdown_timeout_seconds=LONGEST_RUN if options.command == "predict" else 300,
        )
        self._joined = True
        self._listener.start()

    def _listen(self) -> None:
        with contextlib.suppress(RuntimeError):
            while not self._over.wait(POLL):
                if _store().key_value_dir_get(STOPPED) and not self._over.is_set():
                    signal.raise_signal(signal.SIGTERM)
                    return

    def stop_listening(self) -> None:
        self._over.set()
        if self._listener.is_alive():
            self._listener.join(POLL)

    def stop_all(self) -> None:
        """Tell the others to stop, once this process has tidied up. The coordinator leaves last."""
        self._over.set()
        if not self._joined:
            return
        own, deadline = self._options.process_id, time.monotonic() + PATIENCE + 4 * POLL
        with contextlib.suppress(RuntimeError):
            _store().key_value_set(f"{STOPPED}{own}", "1")
            while own == 0 and time.monotonic() < deadline:
                everyone = len(_store().key_value_dir_get(STOPPED)) == self._options.processes
                time.sleep(POLL)
                if everyone:
                    return
