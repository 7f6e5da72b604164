"""Reliability curves, calibration by feature and the decomposition's parts."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.isotonic import IsotonicRegression

import tcal
from inference_studies import Setting, decomposition_coverage, feature_rates, reliability_coverage


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.fixture
def data(rng):
    z = rng.uniform(0, 3, 500)
    return z**1.2 + rng.normal(size=500), z


def test_the_reliability_curve_is_the_isotonic_regression(data):
    y, z = data
    curve = tcal.reliability(y, z, "mean", band=None)
    expected = IsotonicRegression().fit(z, y)
    np.testing.assert_allclose(curve.fitted, expected.predict(curve.predictions))
    np.testing.assert_allclose(curve.values, expected.predict(curve.knots))
    assert curve.lower is None


def test_a_band_for_well_separated_groups_is_binomial():
    z, y = np.repeat([0.2, 0.7], 400), np.tile([0, 1], 400)
    curve = tcal.reliability(y, z, "mean", resamples=4000)
    expected = stats.binom(400, [0.2, 0.7]).interval(0.9)
    np.testing.assert_allclose([curve.lower, curve.upper], np.divide(expected, 400), atol=0.004)


@pytest.mark.parametrize("band", ["consistency", "confidence"])
@pytest.mark.parametrize(
    "setting",
    [
        Setting("heteroscedastic"),
        Setting("heteroscedastic", "quantile:0.9"),
        Setting("normal", design="clusters"),
        Setting("gamma(0.5)", "quantile:0.9"),
        Setting("normal", "quantile:0.99"),
    ],
    ids=str,
)
def test_reliability_coverage(setting, band, rng):
    assert 0.87 <= reliability_coverage(setting, 80, rng, band) <= 0.95


@pytest.mark.parametrize(
    ("setting", "band", "least", "most"),
    [
        pytest.param(
            Setting("gamma(0.5)", "expectile:0.8", 200, "weights"),
            "confidence",
            0.87,
            0.96,
            id="Student's allowance",
        ),
        pytest.param(
            Setting("normal", "quantile:0.99"), "consistency", 0.87, 0.95, id="few spacings"
        ),
        pytest.param(Setting("rare binary"), "confidence", 0.88, 0.995, id="half an event"),
        pytest.param(Setting("binary", n=100), "confidence", 0.895, 0.95, id="growing variance"),
    ],
)
def test_each_allowance_of_the_bands_is_needed(setting, band, least, most, rng):
    assert least <= reliability_coverage(setting, 60, rng, band) <= most


def test_the_uncertainty_keeps_an_interval_where_its_variance_vanishes():
    # Events of chance 0.47 often come out even, and then every row has the loss 1/4.
    parts = tcal.decomposition_intervals([0, 1] * 100, np.linspace(0, 1, 200), "squared")
    assert 0.24 < parts.uncertainty.interval[0] < 0.47 * 0.53


@pytest.mark.parametrize("row", [0, 250, -3, -1])
def test_an_outlier_does_not_set_the_axes(row, data):
    y, z = data
    y[np.argsort(z)[row]] = 1e6 * (1 if row else -1)
    curve = tcal.reliability(y, z, "mean", band="confidence", resamples=19)
    low, high = curve.plot(Figure().subplots()).get_ylim()
    # An outlier in the middle lifts half of the curve, which must then be seen.
    assert low < np.median(curve.fitted) < high
    assert high - low < 40 or row == 250


def test_a_recalibration_draws_its_curve(data):
    fit = tcal.recalibrate(*data, "median")
    ax = fit.plot(Figure().subplots(), label="mended")
    np.testing.assert_array_equal(ax.lines[-1].get_data(), [fit.knots, fit.values])
    assert ax.get_legend_handles_labels()[1] == ["mended"]
    shares, edges = fit.histogram
    np.testing.assert_allclose(shares, np.histogram(data[1], edges)[0] / 500)


def test_resampling_depends_on_the_seed_and_not_on_the_workers(data):
    def limits(**options):
        parts = tcal.decomposition_intervals(*data, "squared", **options)
        return [*tcal.reliability(*data, "mean", **options).upper, *parts.miscalibration.interval]

    with ThreadPoolExecutor(2) as executor:
        assert limits(rng=1) == limits(rng=1, executor=executor) != limits(rng=2)
    assert limits() == limits()


def test_groups_have_students_intervals():
    y, feature = np.array([-1.0, 0, 1, 3, 5, 7, 4]), ["a"] * 3 + ["b"] * 3 + [None]
    found = tcal.calibration_by(y[:6], [0, 0, 0, 5, 5, 5], "mean", feature[:6])
    expected = [stats.ttest_1samp(v, 0).confidence_interval() for v in (-y[:3], 5 - y[3:6])]
    np.testing.assert_allclose(np.transpose([found.lower, found.upper]), expected)
    lone = tcal.calibration_by(y, np.zeros(7), "mean", feature)
    assert (lone.labels[-1], lone.mean[-1], lone.upper[-1]) == (None, -4, np.inf)


@pytest.mark.parametrize(
    "feature",
    [
        [1, 1, 2, None],
        np.array([1, 1, 2, np.nan]),
        np.ma.masked_equal([1, 1, 2, 9], 9),
        np.array(["2020-01-01", "2020-01-01", "2021-01-01", "NaT"], "datetime64[D]"),
        pd.Series([1, 1, 2, None], dtype="Int64"),
        pd.Series(["a", "a", "b", None], dtype="category"),
        pd.Series([False, False, True, None], dtype="boolean"),
        pl.Series(["a", "a", "b", None]),
        pl.Series(["a", "a", "b", None], dtype=pl.Categorical),
        pl.Series([1, 1, 2, None]),
    ],
)
def test_missing_values_are_a_group(feature):
    found = tcal.calibration_by([0, 0, 0, 0], [1, 3, 5, 7], "mean", feature, weights=[3, 1, 1, 1])
    assert (found.counts.tolist(), found.labels[-1]) == ([2, 1, 1], None)
    np.testing.assert_allclose(found.mean, [1.5, 5, 7])


def test_durations_and_decimals_are_cut_into_ranges():
    days, zeros = np.arange(1, 41), np.zeros(40)
    found = tcal.calibration_by(zeros, zeros, "mean", days.astype("timedelta64[D]"), bins=2)
    assert found.labels == ["1 days to 20 days", "21 days to 40 days"]
    found = tcal.calibration_by(zeros, zeros, "mean", [*map(Decimal, days.tolist())], bins=2)
    assert found.labels == ["1 to 20", "21 to 40"]


@pytest.mark.parametrize("kind", ["numeric", "categorical", "missing"])
def test_a_feature_shows_what_the_predictions_hide(kind, rng):
    z, x = rng.normal(size=(2, 2000))
    y = z + 0.5 * ((x > 1) - 0.1587) + rng.normal(size=2000)
    feature = {"numeric": x, "categorical": x.round(1) > 1, "missing": np.where(x > 1, np.nan, x)}
    assert tcal.calibration_by(y, z, "mean", feature[kind]).pvalue < 1e-3


@pytest.mark.parametrize("categorical", [False, True])
def test_feature_size_and_coverage(categorical, rng):
    size, coverage = feature_rates(Setting("heteroscedastic"), 200, rng, categorical)
    assert size <= 0.07
    assert 0.87 <= coverage <= 0.95


@pytest.mark.parametrize("factor", [1, 0.4, -0.2])
def test_decomposition_intervals_cover(factor, rng):
    # Three standard errors of 150 runs below the nominal level.
    assert min(decomposition_coverage(Setting("heteroscedastic"), 150, rng, factor)) >= 0.826


def test_decomposition_intervals_exclude_zero_where_it_is_wrong(data):
    y, z = data
    found = tcal.decomposition_intervals(y, z / 2, "squared")
    parts = tcal.decompose(y, z / 2, "squared")
    for name in ("score", "miscalibration", "discrimination", "uncertainty"):
        estimate = getattr(found, name)
        assert estimate.value == pytest.approx(getattr(parts, name))
        assert (
            0.6 * estimate.value
            < estimate.interval[0]
            < estimate.interval[1]
            < 1.4 * estimate.value
        )


@pytest.mark.parametrize("functional", ["mean", "quantile:0.8"])
def test_threshold_by_threshold(functional, data):
    curves = tcal.murphy_decomposition(*data, functional)
    for eta in (0.5, 1.7, 2.9):
        parts = tcal.decompose(*data, tcal.Loss(functional, tcal.PointMass(eta)))
        for name in curves.values:
            assert getattr(curves, name)(eta) == pytest.approx(getattr(parts, name), abs=1e-12)


@pytest.mark.parametrize(("spread", "heaviest"), [(1, 1), (0.1, 1), (0.001, 1), (1, 1e5)])
def test_rows_that_are_fitted_exactly_are_no_evidence_of_miscalibration(spread, heaviest, rng):
    options, lowest = {"weights": np.append(heaviest, np.ones(199)), "resamples": 8}, []
    for z, noise in rng.normal(size=(60, 2, 200)):
        parts = tcal.decomposition_intervals(z + spread * noise, z, "squared", **options)
        lowest.append(parts.miscalibration.interval[0])
    # Three standard errors above the three misses that 95% limits allow.
    assert np.count_nonzero(lowest) <= 8
