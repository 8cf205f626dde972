import gc
import os
import signal
import socket
import time

import pytest
from PIL import Image

from jfacecascade.cli import demo
from jfacecascade.io.atomic import replacing
from jfacecascade.io.results.writer import ResultFile
from jfacecascade.runtime.interrupts import ending_on_signals

from conftest import start_python

pytestmark = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    """A shell's background job starts with Ctrl-C ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def in_the_collector(number):
    """Python drops what a callback of the garbage collector raises, and JAX has such a callback."""

    def callback(phase, info):
        gc.callbacks.remove(callback)
        signal.raise_signal(number)

    gc.callbacks.append(callback)
    gc.collect(0)


def swallowed(number):
    try:  # noqa: SIM105
        signal.raise_signal(number)
    except BaseException:
        pass


def turned_into_an_error(number):
    try:
        signal.raise_signal(number)
    except BaseException as error:
        raise ImportError("initialization failed") from error


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", [in_the_collector, swallowed, turned_into_an_error])
@pytest.mark.parametrize("name", ["folder", "a.csv", "nothing"])
def test_a_signal_ends_the_run_and_replaces_nothing(
    command, tmp_path, monkeypatch, number, send, name
):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/old").touch()
    (tmp_path / "a.csv").write_text("earlier")

    def run(options):
        if name == "folder":
            with replacing(tmp_path / name) as draft:
                draft.mkdir()
                send(number)
        elif name == "a.csv":
            with ResultFile(tmp_path / name) as results:
                results.write_rows(0, [{"a": 1}])
                send(number)
        else:
            send(number)
            for _ in range(300):
                time.sleep(0.01)
            print("ran on")
        return 0

    monkeypatch.setattr(demo, "run", run)
    assert command("demo") == (128 + number, "", "interrupted\n")
    assert os.listdir(tmp_path / "folder") == ["old"]
    assert (tmp_path / "a.csv").read_text() == "earlier"
    assert not list(tmp_path.glob(".*")) + list(tmp_path.glob("*.lock"))
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_live_camera_may_end_on_a_signal_and_keep_its_result(tmp_path):
    with ending_on_signals(may_be_caught=True), replacing(tmp_path / "a") as draft:
        draft.touch()
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            in_the_collector(signal.SIGINT)
            for _ in range(300):
                time.sleep(0.01)
    assert os.listdir(tmp_path) == ["a"]


STUCK = """
import sys, hashlib
from jfacecascade.cli import main
from jfacecascade.io.atomic import replacing
from jfacecascade.runtime import interrupts

def run(options, hosts):
    with replacing(options.out):
        print("stuck", flush=True)
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)

main._run, interrupts.PATIENCE = run, 0.2
main.main(["demo", "--out", sys.argv[1]])
"""


def test_sigterm_ends_a_run_that_is_stuck_in_compiled_code(tmp_path):
    process = start_python("-c", STUCK, tmp_path / "a.png")
    try:
        assert process.stdout.readline() == "stuck\n"
        time.sleep(0.3)
        process.terminate()
        assert process.communicate(timeout=20)[1] == "interrupted\n"
    finally:
        process.kill()
    assert (process.returncode, os.listdir(tmp_path)) == (143, [])


@pytest.mark.slow
@pytest.mark.parametrize("signalled", [0, 1])
def test_sigterm_to_one_host_ends_all(tmp_path, portrait, monkeypatch, signalled):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    Image.fromarray(portrait).save("a.png")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        hosts = "--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", 2
    call = "-m", "jfacecascade", "predict", *["a.png"] * 20000, "--out", "a.csv", *hosts
    processes = [start_python(*call, "--process-id", number) for number in (0, 1)]
    try:
        while processes[0].poll() is None and len(list(tmp_path.glob("*.progress"))) < 2:
            time.sleep(0.1)
        processes[signalled].terminate()
        for process in processes:
            last = process.communicate(timeout=60)[1].splitlines()[-1]
            assert (process.returncode, last) == (143, "interrupted; add --resume to continue")
    finally:
        for process in processes:
            process.kill()
    assert not list(tmp_path.glob("*-of-2.csv"))
