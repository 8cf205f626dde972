import sys

from jfacecascade.runtime.progress import Progress

from conftest import run_python


def test_a_bar_leaves_the_start_method_to_the_program():
    code = """
import multiprocessing
from jfacecascade.runtime.progress import Progress
print(sum(Progress(range(4), "adding")), multiprocessing.get_start_method(allow_none=True))
"""
    assert run_python(code) == "6 None\n"


def test_a_terminal_gets_no_bar_for_no_work(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    list(Progress([], "idle", 0)), list(Progress([1], "busy", 1))
    shown = capsys.readouterr().err
    assert "busy" in shown and "idle" not in shown
