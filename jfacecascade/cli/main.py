"""Running a command: starting JAX, and turning errors into one line and an exit status."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

import jfacecascade as jfc
from jfacecascade.cli import demo, evaluate, predict, track, train
from jfacecascade.cli.printing import INTERRUPTED, SOME_FAILED, WRONG_CALL, tell
from jfacecascade.errors import InputError, first_line

COMMANDS = {"demo": demo, "predict": predict, "track": track, "train": train, "evaluate": evaluate}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "jfacecascade",
        description="Facial landmarks, their visibility, head pose, and 3D shape and expression.",
        epilog="Exit status: 0 all done, 1 some inputs failed, 2 wrong call.",
    )
    parser.add_argument("--version", action="version", version=jfc.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        own = commands.add_parser(name, help=module.SUMMARY, description=module.SUMMARY)
        own.set_defaults(command=name)
        module.add_arguments(own)
    return parser


def start_jax(options: argparse.Namespace) -> None:
    """Join the other processes, turn on the cache where it can be written, and name the devices."""
    import jax
    import platformdirs

    from jfacecascade.io import trace_cache

    place = [getattr(options, name, None) for name in ("coordinator", "processes", "process_id")]
    if place != [None] * 3:
        if None in place or not 0 <= options.process_id < options.processes:
            raise InputError("--coordinator, --processes and a --process-id from 0 go together")
        # Otherwise the coordinator would listen on every interface.
        jax.distributed.initialize(
            options.coordinator,
            options.processes,
            options.process_id,
            coordinator_bind_address=options.coordinator,
        )
    cache = platformdirs.user_cache_path("jfacecascade")
    if trace_cache.keep_in(cache) and not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    devices = jax.local_devices()
    tell(f"running on {len(devices)} x {devices[0].device_kind}")


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    # Pillow warns of large photos and odd EXIF, which `read_image` judges for itself.
    warnings.filterwarnings("ignore", module="PIL")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "ERROR")  # it warns of each camera driver it tries
    try:
        start_jax(options)
        return COMMANDS[options.command].run(options)
    except InputError as error:
        tell(f"error: {error}")
        return WRONG_CALL
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return SOME_FAILED
    except OSError as error:
        tell(f"error: {error.filename or 'writing'}: {first_line(error)}")
        return SOME_FAILED
    except KeyboardInterrupt:
        tell(
            "interrupted"
            + ("; add --resume to continue" if options.command == "predict" and options.out else "")
        )
        return INTERRUPTED
