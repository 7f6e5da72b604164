import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tcal._numerics._arrays import sort_with_order

rng = np.random.default_rng(0)
N = 40_000
INPUTS = {
    "normal": rng.normal(size=N),
    "tied": rng.integers(-3, 3, N) * 1.0,
    "constant": np.ones(N),
    "signed zeros": rng.choice([0.0, -0.0], N),
    "neighbouring floats": np.r_[1 + rng.integers(0, 999, N) * 2.0**-52, -1e300, 1e300],
    "infinite": np.r_[rng.standard_cauchy(N), np.inf, -np.inf],
    "strided": rng.normal(size=2 * N)[::-2],
}


@pytest.mark.parametrize("values", INPUTS.values(), ids=INPUTS)
def test_the_packed_sort_is_numpys_stable_sort(values):
    ordered, order = sort_with_order(values)
    assert_array_equal(order, np.argsort(values, kind="stable"))
    assert_array_equal(ordered, np.sort(values))
