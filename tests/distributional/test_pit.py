import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tcal
from tcal.distributional import Ensemble, Quantiles, kernel_test, pit, quantile_calibration

RATE = np.random.default_rng(1).uniform(0.2, 3, 20_000)


@pytest.mark.parametrize(
    "forecast",
    [
        stats.norm([0, 1], [1, 2]),
        stats.norm(scale=[[1], [2]], loc=pd.Series([0, 1])),
        stats.Normal(mu=[0, 1], sigma=[1, 2]),
        stats.Normal() * np.array([1, 2]) + np.array([0, 1]),
        stats.t(1e12, [[0], [1]], [1, 2]),
    ],
)
def test_a_continuous_forecast_gives_its_cdf(forecast):
    np.testing.assert_allclose(pit([1, -1], forecast), [0.841344746069, 0.158655253931])


def test_one_distribution_serves_all_rows():
    np.testing.assert_allclose(pit([0, 1, 2], stats.expon()), 1 - np.exp([0, -1, -2]))


@pytest.mark.parametrize("rng", [None, 0])
def test_atoms_and_tied_ensembles_give_uniform_values(rng):
    draws = np.random.default_rng(0).poisson(RATE[:, None], (len(RATE), 4))
    for forecast in (stats.poisson(RATE), draws[:, 1:], Ensemble(draws[:, 1:])):
        assert stats.kstest(pit(draws[:, 0], forecast, rng=rng), "uniform").pvalue > 0.001


def test_the_users_seed_does_not_leak_into_the_randomisation():
    y = np.random.default_rng(3).random(5000) < 0.5
    assert stats.kstest(pit(y, stats.bernoulli(0.5), rng=3), "uniform").pvalue > 0.001


def test_the_rank_is_among_all_values():
    values = pit(np.ones(2000), np.tile([0, 1, 1, 5], (2000, 1)))
    np.testing.assert_allclose([values.min(), values.max()], [1 / 5, 4 / 5], atol=0.005)


def test_an_outcome_between_atoms_is_not_interpolated():
    forecasts = [stats.binom(3, 0.3), stats.rv_discrete(values=([1.25, 1.75], [0.784, 0.216]))]
    forecasts += [stats.Binomial(n=3, p=0.3)] if hasattr(stats, "Binomial") else []
    for forecast in forecasts:
        np.testing.assert_allclose(pit([1.5, -1, 7], forecast), [0.784, 0, 1])


@pytest.mark.parametrize("function", [pit, kernel_test, quantile_calibration])
@pytest.mark.parametrize(
    ("forecast", "message"),
    [
        (Quantiles([[0, 1], [0, 1]], [0.1, 0.9]), "set of quantiles"),
        ({0.1: [0, 0], 0.9: [1, 1]}, "set of quantiles"),
        (pd.DataFrame({"q0.1": [0, 0], "q0.9": [1, 1]}), "set of quantiles"),
        (pd.DataFrame({"q10": [0, 0], "q90": [1, 1]}), "set of quantiles"),
        (pd.DataFrame({"P10": [0, 0], "P90": [1, 1]}), "set of quantiles"),
        (pd.DataFrame({"2.5%": [0, 0], "97.5%": [1, 1]}), "set of quantiles"),
        (stats.t(3, np.ma.masked_equal([0, 1], 1)), "masked entry in row 1"),
        ([0.5, 0.5], "point forecasts"),
        ([[0, 1], [0, np.nan]], "missing value in row 1"),
        ([stats.norm(), stats.norm()], "array parameters"),
        (stats.norm([0, 0], [1, 0]), "row 1"),
        (stats.gamma([1, np.nan]), "row 1"),
        (stats.Normal(mu=[0, 0], sigma=[1, -1]), "row 1"),
        (stats.norm([0, 0, 0]), "2 rows but distribution has 3"),
        (stats.norm(np.zeros((2, 2))), "shape"),
        (stats.gamma, "Call it"),
    ],
)
def test_bad_forecasts_are_refused(function, forecast, message):
    with pytest.raises(tcal.InputError, match=message):
        function([0, 1], forecast)


def test_a_shift_that_rounds_keeps_the_atoms():
    counts = np.arange(12)
    shifted, plain = pit(counts + 0.1, stats.poisson(4, 0.1)), pit(counts, stats.poisson(4))
    np.testing.assert_allclose(shifted, plain)


def test_parameters_must_share_the_index_of_the_outcomes():
    with pytest.raises(tcal.InputError, match="indexes"):
        pit(pd.Series([0, 1]), stats.norm(pd.Series([0, 1], index=[1, 0])))


@pytest.mark.parametrize("n", [10, 50, 2000])
def test_the_band_is_kolmogorovs(n):
    y = np.random.default_rng(n).normal(size=n)
    curve, peer = quantile_calibration(y, stats.norm()), stats.kstest(y, "norm")
    assert curve.statistic == pytest.approx(peer.statistic)
    assert curve.pvalue == pytest.approx(peer.pvalue, abs=0.025)
    assert stats.kstwo.sf(curve.half_width, n) == pytest.approx(0.05, abs=0.002)
    assert curve(0.3) == np.mean(y <= stats.norm.ppf(0.3))


def test_weights_count_as_repeated_rows():
    y, shape, weights = np.array([0.5, 1, 9, 2]), np.array([1.0, 2, 3, 4]), np.array([2, 0, 1, 3])
    weighted = quantile_calibration(y, stats.gamma(shape), weights=weights * 1e300)
    repeated = quantile_calibration(y.repeat(weights), stats.gamma(shape.repeat(weights)))
    assert weighted.statistic == pytest.approx(repeated.statistic)
    np.testing.assert_allclose(weighted.histogram(), repeated.histogram())


def test_copies_in_a_cluster_count_once():
    y = np.random.default_rng(0).normal(size=400)
    clusters = tcal.Clustered(np.arange(400).repeat(9))
    copied = quantile_calibration(y.repeat(9), stats.norm(), dependence=clusters)
    assert copied.half_width == pytest.approx(stats.kstwo.isf(0.05, 400), rel=0.06)


def test_the_result_prints_pickles_and_plots():
    from matplotlib.figure import Figure

    curve = pickle.loads(pickle.dumps(quantile_calibration(RATE, stats.expon())))
    assert "20,000 rows" in repr(curve)
    levels, coverage = curve.plot(Figure().subplots()).lines[-1].get_data()
    np.testing.assert_allclose(coverage, curve(levels))
    bars = curve.plot_histogram(Figure().subplots(), bins=5).patches
    expected = np.histogram(1 - np.exp(-RATE), 5, (0, 1), density=True)[0]
    np.testing.assert_allclose([bar.get_height() for bar in bars], expected)
