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


@pytest.mark.parametrize("loss", ["squared", "log"])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_lack_of_rare_events_favours_no_forecast(loss, spread):
    # With a chance of 0.004, three samples of 300 in ten have no event.
    chance = 0.004 * (1 + spread * np.linspace(-0.9, 0.9, 300))
    found = tcal.score_test(np.zeros(300), chance / 2, 1.5 * chance, loss)
    assert found.pvalue > 0.05
    assert found.interval[1] > 0
    assert tcal.score_test(np.zeros(300), 10 * chance, 30 * chance, loss).pvalue < 1e-3


def test_a_lack_of_exceedances_favours_no_quantile():
    y = np.linspace(-2, 2, 100)
    assert tcal.score_test(y, y * 0 + 2.2, y * 0 + 2.5, "quantile:0.99").pvalue > 0.05


def test_the_weighted_error_is_unbiased_for_case_weights(data):
    y, first, second, w = (column[:30] for column in data)
    gaps, w = (y - first) ** 2 - (y - second) ** 2, w**4
    residual_maker = np.eye(30) - w / w.sum()
    kept = np.diag(residual_maker @ residual_maker.T)
    expected = np.sqrt(np.sum((w / w.sum() * (residual_maker @ gaps)) ** 2 / kept))
    found = tcal.score_test(y, first, second, "squared", weights=w)
    assert found.standard_error == pytest.approx(expected)


@pytest.mark.parametrize("heaviest", [1e5, 1e9, 1e200])
def test_one_row_with_all_the_weight_proves_nothing(heaviest, data):
    y, first, second, w = data
    w[0] = heaviest
    assert tcal.score_test(y, first, second, "squared", weights=w).pvalue > 0.05
    group = tcal.calibration_by(y, first, "mean", np.zeros(600), weights=w)
    assert group.lower[0] < 0 < group.upper[0]


def test_one_effective_row_leaves_the_parts_unbounded():
    parts = tcal.decomposition_intervals([0, 1, 3], [2, 1, 0], "squared", weights=[1e200, 1, 1])
    assert parts.miscalibration.interval == parts.score.interval == (0, np.inf)
