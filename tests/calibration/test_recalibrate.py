import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression

import tcal
from exact import TWINS, floats, samples
from tcal.builtin import Ratio

each_twin = pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)


@each_twin
def test_both_solutions_match_the_min_max_formula(twin):
    for y, z, w in samples(40):
        expected = floats(twin.isotonic(y, z, w))
        for functional in (twin.functional, twin.bare()):
            result = tcal.recalibrate(*floats(y, z), functional, weights=floats(w))
            assert_allclose([result.fitted, result.upper], expected, atol=1e-13)


@each_twin
@pytest.mark.parametrize("noise", [0, 1])
def test_a_bare_function_agrees_on_many_rows(twin, noise):
    rng = np.random.default_rng(1)
    z = rng.normal(size=5000).round(3)
    y, w = z + noise * rng.standard_t(2, 5000), rng.lognormal(size=5000)
    fits = [tcal.recalibrate(y, z, f, weights=w).fitted for f in (twin.functional, twin.bare())]
    assert_allclose(*fits, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("level", [0.07, 0.5, 0.9])
def test_exact_ties_of_a_quantile_on_many_rows(level):
    """Each tie group holds 0, …, 999 above its own floor, so its quantile is an interval."""
    z = np.repeat(np.arange(50), 1000)
    result = tcal.recalibrate(np.arange(50_000), z, f"quantile:{level}")
    upper = 1000 * z + round(1000 * level)
    assert_array_equal([result.lower, result.upper], [upper - 1, upper])


def test_rows_beyond_the_cache_are_solved_in_parts():
    rng = np.random.default_rng(4)
    z = np.sort(rng.normal(size=150_000))
    y, w = z + rng.normal(size=len(z)), rng.random(len(z))
    fitted = tcal.recalibrate(y, z, lambda z, y: z - y, weights=w).fitted
    assert_allclose(fitted, isotonic_regression(y, weights=w).x, atol=1e-10)


def test_a_bare_step_function_lands_exactly_on_outcomes():
    rng = np.random.default_rng(2)
    z = rng.normal(size=500)
    y = z + rng.normal(size=500)
    assert np.isin(tcal.recalibrate(y, z, lambda z, y: (y < z) - 0.9).fitted, y).all()


@pytest.mark.parametrize("spread", [1, 30, 400])
def test_values_of_v_that_span_many_magnitudes(spread):
    """Entropic risk is the log of the mean of exp(y), so the isotonic mean gives it."""
    rng = np.random.default_rng(3)
    z = np.sort(rng.uniform(-spread, spread, 2000))
    y = z + rng.normal(size=2000) * spread / 10
    expected = np.log(isotonic_regression(np.exp(y)).x)
    fitted = tcal.recalibrate(y, z, lambda z, y: 1 - np.exp(y - z)).fitted
    assert_allclose(fitted, expected, atol=1e-10)


def test_rows_on_which_v_vanishes():
    tail_mean = Ratio(lambda y: y * (y > 0), lambda y: 1.0 * (y > 0))
    result = tcal.recalibrate([-1, 2, -1, 4, 6], [1, 2, 3, 5, 4], tail_mean)
    assert_allclose(result.lower, [-np.inf, 2, 2, 5, 5])
    assert_allclose(result.upper, [2, 2, 5, 5, 5])


def test_tied_predictions_get_one_value():
    assert_array_equal(tcal.recalibrate([4, 4, 4, 0], [1, 1, 1, 2], "mean").fitted, 3)


def test_quantiles_are_not_interpolated():
    assert_array_equal(tcal.recalibrate([0, 1, 10], [1, 1, 1], "quantile:0.9").fitted, 10)


def test_new_predictions_get_the_map_of_repair():
    rng = np.random.default_rng(0)
    z, w = rng.uniform(0.01, 0.3, 300), rng.uniform(size=300)
    y, new = rng.poisson(2 * z), [0, 0.001, 0.2, 5]
    result = tcal.recalibrate(y, z, "poisson", weights=w)
    assert result.values[0] == 0 < result(0)
    assert_allclose(result(new), tcal.repair(y, z, "poisson", weights=w)(new))
    assert result(np.ones((2, 3))).shape == (2, 3)


def test_a_row_of_weight_zero_gets_the_curve_s_value():
    result = tcal.recalibrate([0, 99, 4], [0, 1, 2], "median", weights=[1, 0, 1])
    assert_allclose([result.fitted, result.upper], [[0, 2, 4]] * 2)


def test_the_result_pickles_and_ignores_later_changes():
    y, z = np.array([0.0, 4.0]), np.ones(2)
    result = tcal.recalibrate(y, z, "median")
    y[:], z[:] = 9, [1, 2]
    assert_array_equal(pickle.loads(pickle.dumps(result)).upper, 4)
    assert "1 levels" in repr(result)
