import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import oracle_laws as laws
import tcal
from oracle_laws import StratumMeans, covers, draw_strata, relu_mean
from tcal import InputError
from tcal.semiparametric import mean_relu, posterior_mean_relu

METHODS = ["online", "one-step", "smooth", "plugin"]


@pytest.fixture
def data():
    return draw_strata(np.random.default_rng(0), laws.REGULAR)


def cross_fitted_means(x, y, folds):
    means = {(s, f): y[(x == s) & (folds != f)].mean() for s in set(x) for f in set(folds)}
    return np.array([means[pair] for pair in zip(x, folds, strict=True)])


def test_the_plugin_is_the_mean_relu_of_the_stratum_means(data):
    x, y = data
    result = mean_relu(x, y, "plugin")
    assert result.estimate == pytest.approx(relu_mean([y[x == s].mean() for s in x]))
    assert not result.is_confidence_interval
    assert "no confidence interval" in repr(result)


def test_the_one_step_is_the_mean_of_its_scores(data):
    x, y = data
    folds = np.arange(len(y)) % 3
    scores = (cross_fitted_means(x, y, folds) > 0) * y
    result = mean_relu(x, y, "one-step", folds=folds, confidence=0.9)
    assert result.standard_error == pytest.approx(scores.std() / len(y) ** 0.5)
    of_the_mean = tcal.fit("constant", scores, scores, "mean").confidence_intervals(0.9)[0]
    assert result.interval == pytest.approx(of_the_mean)
    assert result.influence == pytest.approx(scores - scores.mean())


def test_the_smooth_method_corrects_the_gelu_by_its_derivative(data):
    x, y = data
    folds = np.arange(len(y)) % 3
    fit = cross_fitted_means(x, y, folds)

    def gelu(t):
        return t * ndtr(t / 0.5)

    slope = (gelu(fit + 1e-6) - gelu(fit - 1e-6)) / 2e-6
    result = mean_relu(x, y, "smooth", folds=folds, bandwidth=0.5)
    assert result.estimate == pytest.approx(np.mean(gelu(fit) + slope * (y - fit)))
    grid = np.linspace(-3, 3, 60001)
    assert 0 <= result.bias_bound - np.max(np.maximum(grid, 0) - gelu(grid)) < 1e-5
    scores = gelu(fit) + slope * (y - fit)
    lower, upper = tcal.fit("constant", scores, scores, "mean").confidence_intervals()[0]
    assert result.interval == pytest.approx((lower, upper + result.bias_bound))


@pytest.mark.parametrize("order", ["random", "X", "y"])
@pytest.mark.parametrize("means", laws.STRATUM_LAWS.values(), ids=laws.STRATUM_LAWS)
def test_the_online_interval_covers_even_with_one_seed_for_all_files(means, order):
    rng = np.random.default_rng(1)
    samples = (draw_strata(rng, means, order=order) for _ in range(400))
    results = [mean_relu(x, y, learner=StratumMeans(), rng=0) for x, y in samples]
    assert np.mean([covers(result, relu_mean(means)) for result in results]) >= 0.93
    assert np.mean([r.exceptional == (means == 0).any() for r in results]) >= 0.9


def test_the_online_interval_is_little_wider_than_the_one_step():
    rng = np.random.default_rng(2)
    samples = [draw_strata(rng, laws.REGULAR) for _ in range(20)]
    widths = [[np.ptp(mean_relu(x, y, m).interval) for m in METHODS[:2]] for x, y in samples]
    assert np.divide(*np.mean(widths, axis=0)) <= 1.25


def test_a_rule_that_never_fires_leaves_an_interval():
    x, y = draw_strata(np.random.default_rng(3), laws.ALL_ZERO)

    class BarelyNegative(laws.IgnoresX):
        def predict(self, X):
            return np.full(len(X), -1e-3)

    result = mean_relu(x, y, learner=BarelyNegative())
    assert result.estimate == 0
    assert result.interval[1] > 0.02


def test_online_rules_learn_only_from_earlier_batches(data):
    seen = []

    class Remembers:
        def fit(self, X, y):
            seen.append(set(X))

        def predict(self, X):
            return np.where(np.isin(X, list(seen[-1])), -1.0, len(seen))

    result = mean_relu(np.arange(2000), data[1], learner=Remembers())
    assert set(np.flatnonzero(np.isnan(result.regression))) == seen[0]
    for batch in range(1, len(seen)):
        assert seen[batch] == seen[batch - 1] | set(np.flatnonzero(result.regression == batch))


def test_influence_values_give_the_standard_error(data):
    result = mean_relu(*data)
    assert result.influence.mean() == pytest.approx(0, abs=1e-12)
    assert result.influence.std() / 2000**0.5 == pytest.approx(result.standard_error)


def test_the_one_step_interval_is_disowned_under_an_exceptional_law():
    x, y = draw_strata(np.random.default_rng(4), laws.SIX_ZERO)
    assert not mean_relu(x, y, "one-step").is_confidence_interval
    assert mean_relu(x, y).is_confidence_interval
    assert "exceptional" in repr(mean_relu(x, y))


def test_a_regression_that_crosses_zero_is_not_exceptional():
    result = mean_relu(*laws.draw_gaussian(np.random.default_rng(5), 2000))
    assert not result.exceptional
    assert result.estimate == pytest.approx(laws.density(0), abs=0.08)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_units_do_not_matter(data, method, unit):
    x, y = data
    scaled = mean_relu(x * unit + 5 * unit, y * unit, method)
    assert np.divide(scaled.interval, unit) == pytest.approx(mean_relu(x, y, method).interval)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [-2.0, 0.0, 0.3])
def test_a_constant_outcome_is_estimated_exactly(method, value):
    result = mean_relu(np.arange(10), np.full(10, value), method)
    assert result.interval == pytest.approx((max(value, 0),) * 2)


def test_results_repeat_pickle_and_ignore_the_workers(data):
    result = mean_relu(*data)
    with ThreadPoolExecutor(2) as pool:
        assert mean_relu(*data, executor=pool).interval == result.interval
    assert pickle.loads(pickle.dumps(result)).interval == result.interval
    assert mean_relu(*data, rng=1).estimate != mean_relu(*data, rng=2).estimate
    assert result.plot().patches[0].get_data().values.sum() == 1700


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "onestep"}, "method must be one of"),
        ({"confidence": 95}, "confidence must be"),
        ({"bandwidth": 1.0}, "belongs to the method 'smooth'"),
        ({"method": "smooth", "bandwidth": 0}, "bandwidth must be"),
        ({"folds": 1}, "at least 2"),
        ({"folds": np.arange(20) % 2}, "cross-fitted method"),
        ({"method": "one-step", "folds": [0] * 20}, "two labels"),
        ({"method": "one-step", "folds": [0, 1]}, "folds has 2"),
        ({"method": "plugin", "folds": 2}, "fits once"),
        ({"y": np.arange(20) * 1e-200}, "Rescale"),
        ({"X": [[1], [1, 2]] * 10}, "X must hold numbers"),
        ({"X": np.arange(19)}, "X has 19"),
        ({"X": np.arange(9), "y": np.arange(9)}, "at least 10 rows"),
        ({"y": [*range(19), np.nan]}, "row 19"),
        ({"X": pd.Series(range(20))[::-1], "y": pd.Series(range(20))}, "indexes"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        mean_relu(**{"X": np.arange(20), "y": np.arange(20), **change})


def test_the_posterior_is_that_of_each_draws_mean_relu(data):
    draws = laws.stratum_posterior(np.random.default_rng(6), *data)
    expected = np.maximum(draws, 0).mean(axis=1)
    result = posterior_mean_relu(draws)
    assert result.estimate == pytest.approx(expected.mean())
    assert result.sample_interval == pytest.approx(np.quantile(expected, [0.025, 0.975]))
    assert result.is_confidence_interval
    assert result.plot().get_xlabel() == "mean ReLU"


def test_the_posterior_interval_allows_for_the_sampling_of_x():
    known = np.tile([-1.0, 2.0], 200)
    result = posterior_mean_relu(np.tile(known, (2000, 1)))
    assert result.sample_interval == (1, 1)
    assert result.interval == pytest.approx((1 - 1.96 / 20, 1 + 1.96 / 20), abs=0.012)


def test_the_posterior_says_when_its_interval_is_no_confidence_interval():
    rng = np.random.default_rng(7)
    result = posterior_mean_relu(laws.stratum_posterior(rng, *draw_strata(rng, laws.SIX_ZERO)))
    assert not result.is_confidence_interval
    assert "no confidence interval" in repr(result)


@pytest.mark.parametrize("draws", [[1, 2, 3], [[1, 2, 3]], [[1, np.nan], [1, 2]]])
def test_bad_draws_are_refused(draws):
    with pytest.raises(InputError, match="draws"):
        posterior_mean_relu(draws)
