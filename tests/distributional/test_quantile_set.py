import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import tcal
from tcal.distributional import Quantiles, quantile_set

LEVELS = [0.1, 0.25, 0.5, 0.75, 0.9]


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    law = stats.poisson(rng.uniform(0.2, 4, 400))
    return law.rvs(random_state=rng) * 1.0, law.ppf(np.array(LEVELS)[:, None]).T


def test_the_total_is_the_weighted_interval_score(counts):
    y, q = counts
    expected = np.abs(y - q[:, 2]) / 2
    for alpha, low, high in [(0.2, q[:, 0], q[:, 4]), (0.5, q[:, 1], q[:, 3])]:
        expected += alpha / 2 * (high - low) + np.maximum(low - y, 0) + np.maximum(y - high, 0)
    total = quantile_set(y, q, LEVELS).total
    assert total.score == pytest.approx(expected.mean() / 2.5)
    parts = total.miscalibration - total.discrimination + total.uncertainty
    assert parts == pytest.approx(total.score)


def test_each_level_goes_through_the_engine(counts):
    y, q = counts
    weights = np.arange(len(y)) % 3
    result = quantile_set(y, q[:, ::-1], LEVELS[::-1], weights=weights)
    for place, level in enumerate(LEVELS):
        alone = tcal.decompose(y, q[:, place], f"quantile:{level}", weights=weights)
        assert result.miscalibration[place] == alone.miscalibration
        assert result.decomposition(level).conditional == alone.conditional
        covered = np.average(y <= q[:, place], weights=weights)
        assert result.upper_coverage[place] == pytest.approx(covered)


def test_ties_are_not_miscalibration(counts):
    y, q = counts
    result = quantile_set(y, q, LEVELS)
    assert (result.lower_coverage < LEVELS).all()
    assert (result.upper_coverage > LEVELS).all()
    strict, loose = result.interval_coverage(0.8)
    assert strict < 0.8 < loose
    assert result.pvalue > 0.05
    assert quantile_set(y, q + 1, LEVELS).pvalue < 0.01


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_levels_as_floats(dtype):
    levels = np.arange(0.05, 1, 0.05).astype(dtype)
    result = quantile_set(np.arange(1, 21), np.zeros((20, 19)), levels)
    assert result.levels.tolist() == [step / 20 for step in range(1, 20)]
    assert result.decomposition(0.15).score == pytest.approx(0.15 * 10.5)


def test_crossing_quantiles_are_scored_as_given_and_reported():
    result = quantile_set([0, 5], [[9, 1], [6, 4]], [0.25, 0.75], weights=[0, 1])
    assert result.score.tolist() == [0.75, 0.75]
    assert (result.crossings.tolist(), result.crossed_rows.tolist()) == ([1, 0], [1])
    assert "cross in 1 of 1 rows" in repr(result)
    assert not len(quantile_set([5], [[4, 4]], [0.25, 0.75]).crossed_rows)


def test_every_container_gives_the_same_answer(counts):
    y, q = counts
    expected = quantile_set(y, q, LEVELS).score
    for quantiles in (
        Quantiles(q, LEVELS),
        dict(zip(LEVELS, q.T, strict=True)),
        pd.DataFrame(q, columns=LEVELS),
        pl.DataFrame(q, schema=[f"q{level}" for level in LEVELS], orient="row"),
    ):
        np.testing.assert_array_equal(quantile_set(y, quantiles).score, expected)


@pytest.mark.parametrize(
    ("quantiles", "levels", "message"),
    [
        ([[1, 2]], None, "levels is missing"),
        ([[1, 2]], [0.5], "2 columns"),
        ([[1, 2]], [10, 90], "between 0 and 1"),
        ([[1, 2]], [0.3, 0.1 + 0.2], "0.3 twice"),
        ([[1, None]], [0.1, 0.9], "missing value in row 0"),
        (pd.DataFrame({0.9: [2], 0.1: [1]}), [0.1, 0.9], "named after"),
    ],
)
def test_bad_input_is_named(quantiles, levels, message):
    with pytest.raises(tcal.InputError, match=message):
        quantile_set([1], quantiles, levels)


def test_the_result_is_detached_pickles_and_plots(counts):
    from matplotlib.figure import Figure

    y, q = counts
    expected, result = quantile_set(y, q, LEVELS).pvalues, quantile_set(y, q, LEVELS)
    y += 5
    q *= 2
    result = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(result.to_frame()["pvalue"], expected)
    bars = np.array(result.plot(Figure().subplots()).collections[0].get_segments())
    np.testing.assert_array_equal(bars[:, :, 1].T, [result.lower_coverage, result.upper_coverage])
    line = result.plot_decomposition(Figure().subplots()).lines[0]
    np.testing.assert_array_equal(line.get_ydata(), result.score)


def test_columns_may_be_named_in_per_cent():
    frame = pd.DataFrame({"97.5%": [3, 4], "2.5%": [0, 1]})
    assert quantile_set([1, 2], frame).levels.tolist() == [0.025, 0.975]
