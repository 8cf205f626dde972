import numpy as np
import pytest

from jfacecascade import _xla


def test_the_tests_hold_calls_to_their_annotated_shapes():
    with pytest.raises(TypeError, match="parameter 'wanted'"):
        _xla.solve_positive_definite(np.eye(3), np.ones(4))
