"""What was observed beside what was predicted, by group."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tcal


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_mean_has_students_interval_and_no_ratio_below_zero():
    y, z = np.array([-1.0, 0, 1, 3, 5, 7]), np.array([1, 2, 3, 5, 5, 5])
    found = tcal.calibration_by(y, z, "mean", list("aaabbb"))
    assert_allclose([found.predicted, found.observed], [[2, 5], [0, 5]])
    expected = stats.ttest_1samp(y[3:], 0).confidence_interval()
    assert_allclose(np.transpose(found.observed_interval)[1], expected)
    assert found.ratio is found.ratio_interval is None


def test_actual_over_expected_is_one_answer_everywhere(rng):
    exposure, z = rng.uniform(0.01, 1, (2, 2000))
    claims, group = rng.poisson(1.2 * exposure * z), np.arange(2000) % 2
    arguments = claims / exposure, z, "poisson", group
    found = tcal.calibration_by(*arguments, weights=exposure)
    counts, expected = np.bincount(group, claims), np.bincount(group, exposure * z)
    exact = stats.gamma.ppf([[0.025], [0.975]], [counts, counts + 1]) / expected
    table = tcal.compare(claims / exposure, {"z": z}, *arguments[2:], weights=exposure).to_frame()
    for columns in (found.to_frame(), table):
        assert_allclose(columns.ratio, counts / expected)
        assert_allclose([columns.ratio_lower, columns.ratio_upper], exact, rtol=0.025)


def test_a_quantile_has_the_order_statistics_limits(rng):
    y = np.sort(rng.lognormal(size=1001))
    found = tcal.calibration_by(y, np.full(1001, 9.0), "quantile:0.8", np.zeros(1001))
    assert found.observed == pytest.approx(y[800])
    ranks = np.searchsorted(y, np.ravel(found.observed_interval) - 1e-9) + 1
    assert_allclose(ranks, np.add(stats.binom.interval(0.95, 1001, 0.8), [0, 1]), atol=1)


def test_a_bare_functional_is_covered(rng):
    y, groups = rng.standard_t(3, 30_000), pd.Categorical(np.arange(30_000) % 300)
    found = tcal.calibration_by(y, np.ones(30_000), lambda z, y: np.arctan(z - y), groups)
    lower, upper = found.observed_interval
    assert 0.92 <= np.mean((lower <= 0) & (upper >= 0)) <= 0.98


def test_edges_start_ranges():
    ages, zeros = [17, 25, 39.9, 40, 70, None], np.zeros(6)
    found = tcal.calibration_by(zeros, zeros, "mean", ages, bins=[0, 25, 40, 65])
    assert found.labels == ["0 to < 25", "25 to < 40", "40 to < 65", "≥ 65", None]
    assert found.counts.tolist() == [1, 2, 1, 1, 1]
    days = pd.date_range("2024-01-30", periods=6).to_series()
    for edge in ("2024-02-01", np.datetime64("2024-02-01"), days.iloc[2], days.iloc[2].date()):
        assert tcal.calibration_by(zeros, zeros, "mean", days, bins=[edge]).counts.tolist() == [
            2,
            4,
        ]


def test_several_features_are_crossed(rng):
    X = pd.DataFrame({"age": rng.integers(18, 60, 900), "sex": rng.choice(["f", "m", None], 900)})
    y = rng.normal(size=900) + ((X.age < 30) ^ (X.sex == "f"))
    found = tcal.calibration_by(y, np.zeros(900), "mean", X, bins={"age": [30]})
    assert found.labels[:3] == [("< 30", "f"), ("< 30", "m"), ("< 30", None)]
    assert_allclose(found.observed, y.groupby([X.age >= 30, X.sex], dropna=False).mean())
    assert "by age and sex: p < 0.0001" in repr(found)


@pytest.mark.parametrize(
    ("feature", "bins", "message"),
    [
        ([1, 2], [2, 1], "edges that rise"),
        ([1, 2], [], "edges that rise"),
        ([1, 2], ["a"], "cannot be compared"),
        (["a", "b"], [1], "holds no numbers"),
        ({"age": [1, 2]}, {"Age": 2}, "the features are age"),
    ],
)
def test_bad_bins_are_named(feature, bins, message):
    with pytest.raises(tcal.InputError, match=message):
        tcal.calibration_by([1, 2], [1, 2], "mean", feature, bins=bins)
