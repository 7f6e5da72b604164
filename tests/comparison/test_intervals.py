"""The interval for a mean, as fits, groups, score tests and skill scores share it."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import interval_studies as studies
import tcal

ROW = np.arange(60)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "dependence",
    [
        None,
        tcal.Serial(),
        tcal.Serial(horizon=3),
        tcal.Clustered(ROW % 7),
        tcal.Clustered(ROW % 7, ROW // 11),
    ],
)
def test_one_mean_gets_one_interval(weighted, dependence, rng):
    y, zero = rng.gamma(0.7, 3, 60), np.zeros(60)
    options = {"weights": rng.lognormal(size=60) if weighted else None, "dependence": dependence}
    expected = tcal.fit("constant", y, y, "mean", **options).confidence_intervals()[0]
    group = tcal.calibration_by(y, zero, "mean", zero, **options)
    np.testing.assert_allclose([-group.upper[0], -group.lower[0]], expected)
    np.testing.assert_allclose(
        tcal.score_test(zero, y**0.5, zero, "squared", **options).interval, expected
    )


@pytest.mark.parametrize("z", [0.01, 0.2, 0.9])
def test_a_frequency_gets_one_interval_whatever_was_predicted(z, rng):
    y, weights = rng.random(60) < 0.2, rng.lognormal(size=60)
    expected = tcal.fit("constant", y, y, "mean", weights=weights).confidence_intervals()[0]
    group = tcal.calibration_by(y, np.full(60, z), "mean", np.zeros(60), weights=weights)
    np.testing.assert_allclose([z - group.upper[0], z - group.lower[0]], expected)


def test_a_group_without_events_gets_the_known_skew():
    group = tcal.calibration_by(np.zeros(500), np.full(500, 0.004), "mean", np.zeros(500))
    assert 0.004 - group.lower[0] == pytest.approx(1.96**2 / 500, rel=0.01)


def test_one_step_ahead_is_independence(rng):
    arguments = (*rng.normal(size=(3, 60)), "squared")
    ahead = tcal.score_test(*arguments, dependence=tcal.Serial(horizon=1))
    assert ahead.interval == tcal.score_test(*arguments).interval


@pytest.mark.parametrize("events", [3, 30, 300])
def test_the_long_side_of_a_count_is_wilsons_and_the_short_side_near_exact(events):
    y = np.arange(100_000) < events
    lower, upper = tcal.fit("constant", y, y, "mean").confidence_intervals()[0]
    test = stats.binomtest(events, len(y))
    assert upper == pytest.approx(test.proportion_ci(method="wilson").high, rel=2e-3)
    if events > 3:
        assert lower == pytest.approx(test.proportion_ci().low, abs=0.4 / len(y))


@pytest.mark.parametrize("expected", [2, 20])
def test_limits_for_rates_are_about_as_narrow_as_exact_ones(expected):
    (held, width, _), (exact_held, exact, _) = (
        studies.coverage(studies.claims_by_group(expected, each), 40, np.random.default_rng(7))
        for each in (False, True)
    )
    assert 0.94 <= held <= exact_held + 0.015
    assert width == pytest.approx(exact, rel=0.12)


def test_a_case_weight_scales_the_event_that_a_group_lacks():
    # No event has met the heavy rows, whose group would move by 1/200 with each.
    y, weights = 1.0 * (np.arange(400) < 20), np.repeat([1, 50], 200)
    weights[:200:2], y[0] = 3, 1.001  # outcomes that are not binary, so no skew is known
    found = tcal.calibration_by(y, np.zeros(400), "mean", weights == 50, weights=weights)
    assert -found.lower[1] == pytest.approx(1.96**2 * (1 - 2 * 0.1) / 200, rel=1e-3)


def test_the_deviance_of_rates_is_about_as_narrow_as_the_bootstraps(rng):
    w, z = studies.exposures(rng, 5000), 0.1 * rng.lognormal(0, 0.4, 5000)
    y, flat = rng.poisson(z * w) / w, np.full(5000, 0.1)
    gaps = 2 * (y * np.log(flat / z) + z - flat)
    draws = [np.average(gaps[i], weights=w[i]) for i in rng.integers(5000, size=(1000, 5000))]
    found = tcal.score_test(y, z, flat, "poisson", weights=w)
    assert np.ptp(found.interval) == pytest.approx(
        np.ptp(np.quantile(draws, [0.025, 0.975])), rel=0.2
    )


@pytest.mark.parametrize("dependence", [tcal.Serial(horizon=30), tcal.Serial()])
def test_forecasts_thirty_steps_ahead(dependence, rng):
    assert 0.92 <= studies.coverage(studies.steps_ahead(30, 300, dependence), 600, rng)[0] <= 0.99


@pytest.mark.parametrize("seed", range(5))
def test_a_crash_does_not_blow_up_the_interval(seed):
    rng = np.random.default_rng(seed)
    shocks, losses, variance = rng.standard_t(5, 2500) * 0.6**0.5, [], [1.0]
    shocks[1500] = 20
    for shock in shocks:
        losses.append(shock * variance[-1] ** 0.5)
        variance.append(0.03 + 0.07 * losses[-1] ** 2 + 0.9 * variance[-1])
    y, moving, fixed = np.array(losses), 2.6 * np.sqrt(variance[:-1]), np.full(2500, 2.8)
    gaps = ((y < moving) - 0.99) * (moving - y) - ((y < fixed) - 0.99) * (fixed - y)
    plain = sm.OLS(gaps, np.ones(2500)).fit(cov_type="HAC", cov_kwds={"maxlags": 27})
    found = tcal.score_test(y, moving, fixed, "quantile:0.99", dependence=tcal.Serial(27))
    assert 1 <= np.ptp(found.interval) / np.ptp(plain.conf_int()) <= 2


def test_a_huge_outcome_does_not_cancel_the_differences(rng):
    y, first, second = rng.normal(size=(3, 200))
    found = []
    for y[0] in (1e3, 1e20):
        found.append(tcal.score_test(y, first, second + 1, "median").interval)
    assert found[1] == pytest.approx(found[0])


@pytest.mark.parametrize("loss", ["squared", "log"])
def test_skill_for_rare_events(loss, rng):
    held, width, _ = studies.coverage(studies.rare_skill(loss), 100, rng)
    assert held >= 0.9
    assert width < 2


def test_the_skill_interval_is_fiellers(rng):
    # Losses in mirrored pairs have no skew at any skill, which leaves the classical quadratic.
    noise = rng.uniform(-1, 1, (2, 8))
    own, base = np.hstack([noise, -noise]) + np.array([[1.2], [2]])
    spread = stats.t(15).ppf(0.975) ** 2 * np.cov(own, base) / 16
    ratios = np.roots([4 - spread[1, 1], -2 * (2.4 - spread[0, 1]), 1.44 - spread[0, 0]])
    found = tcal.skill_score(np.full(16, 5), 5 + own, 5 + base, "median")
    assert found.interval == pytest.approx(np.sort(1 - ratios), abs=1e-4)


def test_a_result_says_why_it_has_no_limits():
    arguments, weights = ([0, 1, 3], [2, 1, 0], [1, 2, 2], "squared"), [1e200, 1, 1]
    for call in (tcal.score_test, tcal.skill_score):
        assert "all the weight" in repr(call(*arguments, weights=weights))
    assert "all the weight" in repr(tcal.calibration_by(*arguments[:2], "mean", ["a", "a", "b"]))
