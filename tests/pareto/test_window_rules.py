"""Each rule for choosing windows has a case here that fails without it."""

import numpy as np
import pytest

import tcal
from pareto_laws import CUBIC, EXPONENTIAL, LINE, LOGISTIC, WAVE

QUANTILE = EXPONENTIAL.but(functional="quantile:0.9")


def retained(law, n, lines, samples=1):
    rng = np.random.default_rng(0)
    data = (("linear", *law.sample(n, rng), law.functional) for _ in range(samples))
    return np.mean([tcal.pareto_region(*each, lines).retained for each in data], axis=0)


@pytest.mark.parametrize(
    ("law", "n", "place", "samples"),
    [
        pytest.param(WAVE.but(functional="median"), 4000, 0, 40, id="the residual's say"),
        pytest.param(WAVE, 1000, -0.9, 40, id="the wide rule"),
        pytest.param(LOGISTIC, 1000, 0, 100, id="the wiggle rule"),
    ],
)
def test_a_tangent_is_kept(law, n, place, samples):
    assert retained(law, n, law.tangents([place]), samples) >= 0.93


def test_the_drift_rule_keeps_lines_that_cross_near_an_end():
    lines = CUBIC.grid(17)[CUBIC.optimal(CUBIC.grid(17))]
    assert retained(CUBIC.but(noise=0.1), 10_000, lines).mean() > 0.98


@pytest.mark.parametrize(
    "law",
    [
        pytest.param(QUANTILE, id="the crossing rule and the growing floor"),
        pytest.param(LOGISTIC, id="the trace at a steep end"),
    ],
)
def test_dominated_lines_are_excluded(law):
    assert retained(law, 10_000, law.grid(17)[~law.optimal(law.grid(17))]).mean() < 0.02


@pytest.mark.parametrize("weighted", [False, True])
def test_windows_hold_more_rows_where_sums_are_far_from_normal(weighted):
    """A skew γ needs about 8γ² rows more, and uneven weights more in proportion."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 900)
    y = rng.normal(size=900) if weighted else 1.0 * (np.arange(900) % 12 == 0)
    weights = np.where(np.arange(900) % 5, 1e-3, 1) if weighted else None
    test = tcal.pareto_test("linear", x, y + 0.3 * x, "mean", [-5, 30], weights=weights)
    counts = np.diff(np.searchsorted(30 * x - 5, test.windows))
    assert counts.min() >= (95 if weighted else 60)


def test_a_long_window_in_strides_gives_the_covariance_of_every_step():
    rng = np.random.default_rng(0)
    y = np.convolve(rng.normal(0.02, 1, 20_049), np.ones(50), "valid")
    lags = 199
    test = tcal.pareto_test("constant", y, y, "mean", [0], dependence=tcal.Serial(lags))
    variance = np.square(np.convolve(y, np.ones(lags + 1))).sum() / (lags + 1)
    assert test.statistic == pytest.approx(abs(y.sum()) / np.sqrt(variance), rel=0.01)


def test_an_end_that_only_the_search_has_set_is_unbounded():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    data = "linear", X, X.sum(axis=1) + rng.normal(size=300), "mean"
    assert tcal.pareto_test(*data, [0, 100, 1, 1, 1]).pvalue > 0.01
    region = tcal.pareto_region(*data, confidence=0.99, points=100)
    assert region.ranges[1].tolist() == [-np.inf, np.inf]
    assert np.isfinite(region.retained_ranges).all()
    closed = tcal.pareto_region("linear", *LINE.sample(3000, rng), "mean", points=100)
    assert np.isfinite(closed.ranges).all()
