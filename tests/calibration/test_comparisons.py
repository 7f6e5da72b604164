import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.metrics import r2_score

import tcal
from inference_studies import Setting, comparison_sizes, difference_coverage


@pytest.fixture
def data():
    rng = np.random.default_rng(3)
    z = rng.normal(size=600)
    return z + rng.normal(size=600), z, z + 0.7 * rng.normal(size=600), rng.uniform(1, 3, 600)


def test_score_test_is_the_paired_t_test_without_skew():
    differences = np.array([-3.0, -1, 1, 3] * 10) + 0.6
    arguments = (np.zeros(40), 20 + 2 * differences, np.full(40, 20), "median")
    for alternative in ("two-sided", "less", "greater"):
        found = tcal.score_test(*arguments, alternative=alternative)
        expected = stats.ttest_1samp(differences, 0, alternative=alternative)
        assert (found.statistic, found.pvalue) == pytest.approx(tuple(expected))
    assert found.interval == pytest.approx(stats.ttest_1samp(differences, 0).confidence_interval())


def test_score_test_has_newey_and_wests_error(data):
    y, first, second, _ = data
    model = sm.OLS((y - first) ** 2 - (y - second) ** 2, np.ones(len(y)))
    expected = model.fit(cov_type="HAC", cov_kwds={"maxlags": 5, "use_correction": True})
    found = tcal.score_test(y, first, second, "squared", dependence=tcal.Serial(5))
    assert found.standard_error == pytest.approx(expected.bse[0])


def test_the_interval_ends_where_the_test_turns(data):
    y, first, second, w = data
    pvalue = tcal.score_test(y[:40], first[:40], second[:40], "squared", weights=w[:40]).pvalue
    found = tcal.score_test(
        y[:40], first[:40], second[:40], "squared", weights=w[:40], confidence=1 - pvalue
    )
    assert min(map(abs, found.interval)) < 1e-8


def test_equal_forecasts(data):
    y, z, *_ = data
    assert tcal.score_test(y, z, z, "squared").pvalue == 1
    assert tcal.dominance_test(y, z, z, "mean").pvalue == 1
    assert not np.any(tcal.murphy_difference(y, z, z, "mean").difference)


def test_an_infinite_loss_is_named():
    with pytest.raises(tcal.InputError, match="second has an infinite loss in row 1"):
        tcal.score_test([1, 1], [0.5, 0.5], [0.5, 0], "log")


def test_determination(data):
    y, z, _, w = data
    found = tcal.determination(y, z, "squared", weights=w)
    assert float(found) == pytest.approx(r2_score(y, z, sample_weight=w))
    parts = tcal.decompose(y, z, "quantile:0.8")
    expected = (parts.discrimination - parts.miscalibration) / parts.uncertainty
    assert tcal.determination(y, z, "quantile:0.8").value == pytest.approx(expected)
    with pytest.raises(tcal.InputError, match="no loss"):
        tcal.determination([1, 1], [1, 2], "squared")


@pytest.mark.parametrize("functional", ["quantile:0.3", "huber:1", lambda z, y: np.tanh(z - y)])
@pytest.mark.parametrize("dependence", [None, tcal.Serial(0)])
def test_murphy_difference_against_its_definition(functional, dependence, data):
    y, first, second, w = data
    found = tcal.murphy_difference(y, first, second, functional, weights=w, dependence=dependence)
    v = tcal.registry().functional(functional) if isinstance(functional, str) else functional
    terms = np.array(
        [v(np.full(600, t), y) * (1.0 * (t <= first) - (t <= second)) for t in found.thresholds]
    )
    means = terms @ w / w.sum()
    errors = np.linalg.norm((terms - means[:, None]) * w, axis=1) / w.sum()
    np.testing.assert_allclose(found.difference, means, atol=1e-14)
    np.testing.assert_allclose(found.standard_errors, errors, atol=1e-10)


def test_dominance_test_finds_the_noisy_forecast(data):
    y, ideal, noisy, _ = data
    assert tcal.dominance_test(y, ideal, noisy, "mean").pvalue > 0.5
    assert tcal.dominance_test(y, noisy, ideal, "mean").pvalue < 1e-3


def test_a_lack_of_rare_events_refutes_no_dominance():
    z = np.full(300, 0.004)
    assert tcal.dominance_test(np.zeros(300), z, z / 4, "mean").pvalue > 0.05


def test_sizes():
    setting = Setting("gamma(0.5)", "expectile:0.8", 200)
    assert max(comparison_sizes(setting, 200, np.random.default_rng(5))) <= 0.08


def test_coverage():
    rates = difference_coverage(Setting("heteroscedastic"), 600, np.random.default_rng(5))
    assert 0.87 <= min(rates) <= max(rates) <= 0.95
