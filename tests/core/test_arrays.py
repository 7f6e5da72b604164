import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import isotonic_regression

from tcal._numerics import isotonic_mean, sort_with_order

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


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("trend", [-1, 0, 1e-4, 10])
def test_pooling_in_chunks_is_pooling_at_once(trend, weighted):
    values = trend * np.arange(3 * N) + np.random.default_rng(1).normal(size=3 * N)
    weights = np.random.default_rng(2).lognormal(size=3 * N) if weighted else None
    expected = isotonic_regression(values, weights=weights).x
    np.testing.assert_allclose(isotonic_mean(values, weights), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc retunes itself")
def test_importing_frees_no_block_large_enough_to_retune_the_allocator():
    code = """
import numpy, tracemalloc
tracemalloc.start()
import tcal._numerics
now, peak = tracemalloc.get_traced_memory()
print(peak - now)
"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 4 << 20
