import jax
import numpy as np
import pytest
from jax import lax

from jfacecascade._xla import convolve, map_rows

from conftest import run_python


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (2, 2), (3, 1), (3, 2)])
def test_a_convolution_is_xla_s_own(side, stride):
    rng = np.random.default_rng(0)
    maps, weights = (np.float32(rng.normal(size=s)) for s in ((2, 6, 9, 3), (side, side, 3, 4)))
    wanted = lax.conv_general_dilated(
        maps,
        weights,
        (stride,) * 2,
        "SAME",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision="highest",
    )
    np.testing.assert_allclose(convolve(maps, weights, stride), wanted, atol=1e-5)


def scaled(scale, index, row):
    return {"index": index, "row": scale * row}


@pytest.mark.parametrize("count", [3, 16, 17, 32, 53])
def test_rows_in_chunks_keep_their_order_and_gradients(count):
    rows = np.arange(2.0 * count).reshape(count, 2)
    mapped = jax.jit(lambda rows: map_rows(scaled, 3.0, rows))
    np.testing.assert_array_equal(mapped(rows)["index"], range(count))
    np.testing.assert_array_equal(mapped(rows)["row"], 3 * rows)
    gradient = jax.grad(lambda own: (mapped(own)["row"] * rows).sum())(rows)
    np.testing.assert_array_equal(gradient, 3 * rows)


def test_chunks_stay_on_their_devices():
    run_python(
        """
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_platforms", "cpu")
from jfacecascade._xla import map_rows
rows = np.arange(140.0).reshape(70, 2)
mapped = jax.jit(lambda rows: map_rows(lambda _, index, row: index + row, (), rows))
for kind in jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit:
    sharding = jax.NamedSharding(jax.make_mesh((2,), ("x",), (kind,)), jax.P("x"))
    placed = jax.device_put(rows, sharding)
    assert (np.asarray(mapped(placed)) == np.arange(70)[:, None] + rows).all()
    assert mapped(placed).sharding.is_equivalent_to(sharding, 2)
    program = mapped.lower(placed).compile().as_text()
    assert not any(word in program for word in ("all-gather", "all-reduce", "all-to-all", "permute"))
"""
    )
