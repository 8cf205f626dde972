"""Running a command: starting JAX, and turning errors into one line and an exit status."""

import argparse
import contextlib
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

import jfacecascade as jfc
from jfacecascade.cli import demo, evaluate, predict, track, train
from jfacecascade.cli.hosts import Hosts
from jfacecascade.cli.printing import SIGNALLED, SOME_FAILED, WRONG_CALL, tell
from jfacecascade.errors import InputError, first_line
from jfacecascade.io.atomic import remove_scratch_folders
from jfacecascade.runtime.interrupts import ending_on_signals

COMMANDS = {"demo": demo, "predict": predict, "track": track, "train": train, "evaluate": evaluate}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "jfacecascade",
        description="Facial landmarks, their visibility, head pose, and 3D shape and expression.",
        epilog="Exit status: 0 all done, 1 some inputs failed, 2 wrong call, 130 Ctrl-C.",
    )
    parser.add_argument("--version", action="version", version=jfc.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        own = commands.add_parser(name, help=module.SUMMARY, description=module.SUMMARY)
        own.set_defaults(command=name)
        module.add_arguments(own)
    return parser


def start_jax(options: argparse.Namespace) -> None:
    """Turn on the cache where it can be written, and name the devices."""
    import jax
    import platformdirs

    from jfacecascade.io import trace_cache

    cache = platformdirs.user_cache_path("jfacecascade")
    if trace_cache.keep_in(cache) and not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    devices = jax.local_devices()
    tell(f"running on {len(devices)} x {devices[0].device_kind}")


def _tell_interrupted(options: argparse.Namespace) -> None:
    given = vars(options)
    has_steps = given.get("steps") or given.get("from_scratch") or given.get("descriptor") == "lbp"
    resumable = (options.command == "predict" and options.out) or has_steps
    with contextlib.suppress(OSError):  # after SIGHUP there is no terminal
        print(
            "interrupted" + "; add --resume to continue" * bool(resumable),
            file=sys.stderr,
            flush=True,
        )


def _leave_at_once(options: argparse.Namespace, hosts: Hosts, number: int) -> NoReturn:
    """End without waiting for compiled code or for JAX's last barrier. Progress is on the disk already."""
    remove_scratch_folders()
    _tell_interrupted(options)
    hosts.stop_all()
    os._exit(SIGNALLED + number)


@contextlib.contextmanager
def _flushed_output() -> Iterator[None]:
    """Meet a full disk or closed pipe here, and not in a traceback when Python ends."""
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise


def _run(options: argparse.Namespace, hosts: Hosts) -> int:
    if hosts.given:
        hosts.join()
    start_jax(options)
    from jfacecascade.cli.guards import check_shared_inputs  # imports JAX

    check_shared_inputs(options)
    try:
        return COMMANDS[options.command].run(options)
    finally:
        hosts.stop_listening()


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    # Pillow warns of large photos and odd EXIF, which `read_image` judges for itself.
    warnings.filterwarnings("ignore", module="PIL")
    # A cache on a full disk only costs time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # it warns of each camera driver it tries
    hosts, live = Hosts(options), isinstance(getattr(options, "video", None), int)
    give_up = None if live else lambda number: _leave_at_once(options, hosts, number)
    try:
        with ending_on_signals(give_up, may_be_caught=live), _flushed_output():
            return _run(options, hosts)
    except InputError as error:
        tell(f"error: {error}")
        return WRONG_CALL
    except BrokenPipeError:
        return SOME_FAILED
    except OSError as error:
        tell(f"error: {error.filename or 'writing'}: {first_line(error)}")
        return SOME_FAILED
    except KeyboardInterrupt as interruption:
        number = getattr(interruption, "number", signal.SIGINT)
        if hosts.given:
            _leave_at_once(options, hosts, number)
        _tell_interrupted(options)
        return SIGNALLED + number
