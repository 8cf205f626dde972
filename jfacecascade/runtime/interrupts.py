"""Ctrl-C and SIGTERM: never lost, and never in the middle of putting a result in its place."""

import _thread
import contextlib
import dataclasses
import signal
import socket
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]
PATIENCE = 5.0  # seconds that compiled code, which sees no signals, may keep a run from ending


class Interrupted(KeyboardInterrupt):
    """Raised for any of `SIGNALS`, so that all end a run as Ctrl-C does."""

    def __init__(self, number: int) -> None:
        self.number = number


@dataclasses.dataclass
class _Watch:
    may_be_caught: bool
    number: int = 0  # of the signal that has yet to end the run
    raised: weakref.ref[Interrupted] | None = None  # lives while it is on its way up
    handled: int = 0  # how often the handler has run
    holds: int = 0


_watch: _Watch | None = None


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _interruption(watch: _Watch) -> Interrupted:
    error = Interrupted(watch.number)
    watch.raised = weakref.ref(error)
    if watch.may_be_caught:
        watch.number = 0
    return error


def _is_lost(watch: _Watch) -> bool:
    return bool(watch.number) and not (watch.raised and watch.raised())


def raise_if_interrupted() -> None:
    """Raise for a signal that came earlier, whatever became of its exception."""
    if _watch and _watch.number:
        raise _interruption(_watch)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Keep signals waiting until a few quick steps that belong together are done."""
    watch = _watch if _in_main_thread() else None
    if watch is None:
        yield
        return
    watch.holds += 1
    try:
        yield
    finally:
        watch.holds -= 1
    if not watch.holds and _is_lost(watch):
        raise _interruption(watch)


def _insist(watch: _Watch, bell: socket.socket, give_up: Callable[[int], Any] | None) -> None:
    """Repeat a signal whose exception was swallowed, and give up on one that Python never sees."""
    number, handled, since = 0, 0, 0.0
    with bell:
        while True:
            try:
                if not (rung := bell.recv(1)):
                    return
                if rung[0] in SIGNALS and not number:
                    number, since = rung[0], time.monotonic()
                    bell.settimeout(0.1)
            except TimeoutError:
                if watch.handled > handled:
                    number, handled = 0, watch.handled
                if watch.holds or _watch is not watch:
                    continue
                if number and give_up and time.monotonic() > since + PATIENCE:
                    give_up(number)
                if _is_lost(watch):
                    _thread.interrupt_main(signal.Signals(watch.number))


@contextlib.contextmanager
def ending_on_signals(
    give_up: Callable[[int], Any] | None = None, may_be_caught: bool = False
) -> Iterator[None]:
    """Within this, a signal raises `Interrupted`, again and again until that ends the block.

    Python drops an exception raised in a callback of the garbage collector, and JAX has one.

    Args:
        give_up: ends the process, from another thread, if the main one is stuck in compiled code.
        may_be_caught: the block takes a signal as its normal end, as a live camera does.
    """
    global _watch
    if _watch or not _in_main_thread():
        yield
        return
    watch, earlier_hook = _Watch(may_be_caught), sys.unraisablehook

    def handle(number: int, frame: Any) -> None:
        watch.number, watch.handled = number, watch.handled + 1
        if not watch.holds:
            raise _interruption(watch)

    def dropped(report: Any) -> None:
        if isinstance(report.exc_value, KeyboardInterrupt):
            watch.number, watch.raised = getattr(report.exc_value, "number", signal.SIGINT), None
        else:
            earlier_hook(report)

    # A signal that is ignored, as under nohup, or has a program's own handler, is left alone.
    usual = signal.SIG_DFL, signal.default_int_handler
    earlier = {n: signal.getsignal(n) for n in SIGNALS if signal.getsignal(n) in usual}
    bell, ringer = socket.socketpair()
    ringer.setblocking(False)
    earlier_ringer = signal.set_wakeup_fd(ringer.fileno())
    threading.Thread(target=_insist, args=(watch, bell, give_up), daemon=True).start()
    _watch, sys.unraisablehook = watch, dropped
    try:
        for number in earlier:
            signal.signal(number, handle)
        yield
        raise_if_interrupted()
    except Exception:
        raise_if_interrupted()  # a library may have turned it into an error of its own
        raise
    finally:
        watch.holds += 1
        _watch, sys.unraisablehook = None, earlier_hook
        signal.set_wakeup_fd(earlier_ringer)
        ringer.close()
        for number, handler in earlier.items():
            signal.signal(number, handler)
