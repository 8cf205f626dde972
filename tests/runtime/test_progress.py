from conftest import run_python


def test_a_bar_leaves_the_start_method_to_the_program():
    code = """
import multiprocessing
from jfacecascade.runtime.progress import Progress
print(sum(Progress(range(4), "adding")), multiprocessing.get_start_method(allow_none=True))
"""
    assert run_python(code) == "6 None\n"
