import numpy as np
import pytest
from scipy import optimize, special, stats

import tcal


def ends(*arguments, **options):
    result = tcal.evaluate(*arguments, **options)
    return [result.lower, result.upper]


def test_a_set_valued_functional():
    assert ends([0, 4], "median") == [0, 4]


@pytest.mark.parametrize("functional", ["quantile:0.07", lambda z, y: (y < z) - 0.07])
@pytest.mark.parametrize("weights", [None, np.full(100, 0.1)])
def test_level_times_n_rounds(functional, weights):
    assert ends(np.arange(1, 101), functional, weights=weights) == [7, 8]


@pytest.mark.parametrize("n", [100, 30_000])
def test_every_percent_of_a_whole_number_of_rows_is_an_interval(n):
    y, doubled = np.arange(n), np.r_[np.arange(n), 0]
    split_first_row = np.r_[0.05, np.full(n - 1, 0.1), 0.05]
    for percent in range(1, 100):
        functional, rank = f"quantile:{percent / 100}", percent * n // 100
        assert ends(y, functional) == [rank - 1, rank]
        assert ends(doubled, functional, weights=split_first_row) == [rank - 1, rank]


def test_tiny_scale():
    y = np.array([1, 3, 2, 5]) * 1e-12
    assert ends(y, "expectile:0.8") == pytest.approx([26 / 7 * 1e-12] * 2, rel=1e-14, abs=0)


def test_against_scipy():
    y = np.random.default_rng(0).gamma(2, size=3000)
    assert tcal.evaluate(y, "expectile:0.9").lower == pytest.approx(stats.expectile(y, 0.9))
    entropic = tcal.evaluate(y, lambda z, y: 1 - np.exp(200 * (y - z))).lower
    assert entropic == pytest.approx(special.logsumexp(200 * y, b=1 / len(y)) / 200)
    log_cosh = optimize.brentq(lambda z: np.tanh((z - y) / 2).sum(), 0, 9)
    assert ends(y, "logcosh:2") == pytest.approx([log_cosh] * 2)


def test_huber_on_many_rows():
    y = np.random.default_rng(1).standard_cauchy(70_000)
    expected = optimize.brentq(lambda z: np.clip(z - y, -1, 2).sum(), -9, 9, xtol=1e-15)
    assert ends(y, "huber:1,2") == pytest.approx([expected] * 2, rel=1e-12)
    assert ends(np.repeat([0, 10], 35_000), "huber:1") == pytest.approx([1, 9], rel=1e-12)


def test_a_value_far_from_the_outcomes():
    assert ends([1, 3], lambda z, y: z - 1e9 * y) == pytest.approx([2e9, 2e9], rel=1e-14)
    assert ends([1, 3], lambda z, y: (y - 7.25 < z) - 0.5) == pytest.approx(
        [-6.25, -4.25], rel=1e-15
    )


def test_a_v_that_never_changes_sign():
    assert ends([1, 2], lambda z, y: np.exp(np.minimum(z, 0)) + y) == [-np.inf, -np.inf]


def test_a_v_that_needs_positive_predictions():
    assert ends([1, 100], lambda z, y: np.log(z / y)) == pytest.approx([10, 10])
    assert ends([40, 100], lambda z, y: z * z - y) == pytest.approx([70**0.5] * 2)
    assert ends([1, 4], lambda z, y: y - 1 / z) == pytest.approx([0.4, 0.4])


def test_a_v_that_falls_beyond_the_data_gets_an_error():
    with pytest.raises(tcal.InputError, match="domain"):
        tcal.evaluate([1, 2], lambda z, y: z * z + y)
