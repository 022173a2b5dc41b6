import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.stats import rankdata

from normbench.stats.ranks import average_ranks

VALUES = st.sampled_from([0.0, -0.0, 1.0, 2.5, -3.0, np.inf, -np.inf])


@given(arrays(np.float64, array_shapes(max_dims=3, max_side=7), elements=VALUES), st.integers(0, 2))
def test_any_shape_and_axis(values, axis):
    axis %= values.ndim
    assert np.array_equal(average_ranks(values, axis), rankdata(values, axis=axis))


@pytest.mark.parametrize("density", [0, 0.02, 0.2, 1])
@pytest.mark.parametrize("axis", [0, 1])
def test_sparse_and_dense_tables_of_several_blocks(density, axis):
    rng = np.random.default_rng(1)
    values = rng.integers(1, 30, (900, 200)) * (rng.random((900, 200)) < density)
    assert np.array_equal(average_ranks(values, axis), rankdata(values, axis=axis))


def test_an_empty_table():
    assert average_ranks(np.empty((0, 4)), 0).shape == (0, 4)
