"""Data on which a calibration test is easily wrong. Each adjustment has a case that needs it."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

import power_studies as studies
import tcal
from inference_studies import Setting, calibration_size
from tcal import calibration_test


@pytest.fixture
def rng():
    return np.random.default_rng(13)


def rejections(pvalue, runs, level=0.05):
    return np.mean([pvalue() <= level for _ in range(runs)])


class TestSizeAndPower:
    def test_the_size_is_right_from_both_sides(self, rng):
        laws = (studies.binary, studies.exponential, studies.rate, studies.weighted_t)
        sizes = np.array([studies.size(law, 500, rng) for law in laws])
        assert 0.035 <= sizes.mean() <= 0.065
        assert all(0.022 <= size <= 0.08 for size in sizes)  # three standard errors

    def test_the_power_is_near_the_best_classical_test_s(self, rng):
        laws = (studies.binary, studies.quantile, studies.exponential, studies.rate)
        errors = ("shift", "slope", "bump")
        own, best = np.transpose([studies.power(law, 80, rng, d) for law in laws for d in errors])
        assert own.mean() >= 0.9 * best.mean()

    @pytest.mark.parametrize("error", ["bend", "wave"])
    def test_errors_that_change_sign_twice_are_found(self, error, rng):
        own, best = studies.power(studies.exponential, 150, rng, error)
        assert own >= best - 0.2

    def test_a_sample_that_lacks_its_large_values_is_no_evidence(self, rng):
        assert calibration_size(Setting("lognormal", "mean", 50, "constant"), 1000, rng) <= 0.08

    def test_an_expectile_misses_values_as_large_as_its_asymmetry(self, rng):
        assert calibration_size(Setting("lognormal", "expectile:0.99", 200), 150, rng) <= 0.075

    def test_one_small_claim_does_not_fix_the_size_of_the_next(self):
        # Claims are exponential with mean 300, and three are expected. One or none has chance 0.2.
        y = np.append(np.zeros(99), 200.0)
        assert calibration_test(y, np.full(100, 9.0), "mean").pvalue > 0.25

    def test_the_level_holds_where_the_variance_is_not_smooth(self, rng):
        z = np.linspace(0, 1, 1000)
        deviation = np.where(np.abs(z - 0.6) < 0.04, 8, 1)

        def pvalue():
            return calibration_test(z + deviation * rng.normal(size=1000), z, "mean").pvalue

        assert rejections(pvalue, 200) <= 0.085

    @pytest.mark.parametrize("y", [[1, 1.1, 0.9], [3, 4, 5, 4], [9, 10, 12, 11, 10, 9]])
    def test_a_handful_of_rows_claims_no_more_than_student_s_test(self, y):
        found = calibration_test(y, np.zeros(len(y)), "mean").pvalue
        assert stats.ttest_1samp(y, 0).pvalue / 2 <= found < 0.05

    def test_near_certain_predictions_do_not_hide_a_shift(self, rng):
        def pvalue():
            logit = rng.normal(-10, 8, 1000)
            y = rng.random(1000) < special.expit(logit - 0.7)
            return calibration_test(y, special.expit(logit), "mean").pvalue

        assert rejections(pvalue, 100) >= 0.7

    def test_an_event_that_was_called_impossible_refutes(self):
        y, z = np.repeat([1, 0, 0, 1], [2, 98, 50, 50]), np.repeat([0, 0.5], 100)
        assert calibration_test(y, z, "mean").pvalue < 1e-4


class TestWeights:
    @pytest.mark.parametrize("spread", [0, 0.3])
    def test_64_claims_where_103_are_expected(self, spread, rng):
        exposure = rng.uniform(0.003, 1, 1400)
        z = rng.lognormal(0, spread, 1400)
        z *= 103 / (z @ exposure)
        claims = rng.multinomial(63, z * exposure / 103)
        claims[exposure.argmin()] += 1
        result = calibration_test(claims / exposure, z, "mean", weights=exposure)
        assert (result.pvalue < 0.01, result.direction) == (True, "too high")

    def test_rates_have_the_power_of_counts(self, rng):
        rates, counts = studies.rates_and_counts("shift", 250, rng)
        assert rates == pytest.approx(counts, abs=0.06)

    @pytest.mark.parametrize("weights", [(1, 5), (5, 1)])
    def test_classes_that_were_sampled_and_weighted_back(self, weights, rng):
        def pvalue():
            z = special.expit(rng.normal(-1.5, 1, 2000))
            y = rng.random(2000) < z
            w = np.where(y, *weights)
            kept = rng.random(2000) < 1 / w
            return calibration_test(y[kept], z[kept], "mean", weights=w[kept]).pvalue

        assert 0.01 <= rejections(pvalue, 200) <= 0.1


class TestGroups:
    @pytest.mark.parametrize("kind", ["costs", "0 or 100"])
    def test_groups_without_events_raise_no_alarm(self, kind, rng):
        assert max(studies.sizes_in_groups(kind, 25, rng)) <= 0.16

    def test_rare_events_are_not_counted_twice_far_in_the_tail(self):
        z, y = np.linspace(0.029, 0.031, 96), 1.0 * np.isin(np.arange(96), [0, 3, 6, 9, 20, 50])
        scores = stats.norm.ppf((np.arange(96) // 8 + 0.5) / 12)
        line = sm.GLM(y, sm.add_constant(scores), sm.families.Binomial(), special.logit(z)).fit()
        ratio = 2 * (line.llf - stats.bernoulli.logpmf(y, z).sum())
        assert calibration_test(y, z, "mean").statistic == pytest.approx(ratio**0.5, rel=0.05)

    def test_a_gross_bias_shows_in_small_groups_and_in_few_clusters(self, rng):
        z = rng.normal(size=300)
        y, group = z + rng.normal(size=300), rng.integers(30, size=300)
        assert tcal.compare(y, {"a": z + 50}, "mean", by=group).model_pvalues["a"] < 1e-6
        assert tcal.calibration_by(y, z + 50, "mean", group.astype(str)).pvalue < 1e-6
        clusters = tcal.Clustered(group % 5)
        assert calibration_test(y, z + 50, "mean", dependence=clusters).pvalue < 0.001
        assert calibration_test(y[:10], z[:10] + 50, "mean").pvalue < 1e-6

    def test_a_gross_bias_shows_in_five_clusters_every_time(self, rng):
        clusters = tcal.Clustered(np.arange(300) % 5)
        for z, noise in rng.normal(size=(100, 2, 300)):
            assert calibration_test(z + noise, z + 50, "mean", dependence=clusters).pvalue < 0.001

    def test_groups_keep_their_own_variance_where_it_is_clear(self, rng):
        z, group = rng.normal(size=1500), np.arange(1500) % 3
        y = z + rng.normal(size=1500) * np.array([0.01, 1, 100])[group] + 0.004 * (group == 0)
        quiet, *others = tcal.compare(y, {"a": z}, "mean", by=group).pvalue
        assert quiet < 1e-4 < min(others)
        assert tcal.calibration_by(y, z, "mean", group.astype(str)).pvalue < 1e-4


class TestDependence:
    @pytest.mark.parametrize("varies", [False, True])
    def test_50_breaches_in_a_row(self, varies, rng):
        z = 2.33 * rng.lognormal(0, 0.2 * varies, 250)
        y = z - 1 + 2 * (np.abs(np.arange(250) - 124.5) < 25)
        assert calibration_test(y, z, "quantile:0.99", dependence=tcal.Serial()).pvalue < 0.002
        notes = str(tcal.compare(y, {"a": z}, "quantile:0.99"))
        assert "errors that cluster are themselves a failure" in notes

    def test_one_step_forecasts_lose_no_power(self, rng):
        z = rng.normal(size=250)
        y = z - stats.norm.ppf(0.96) + rng.normal(size=250)
        plain = calibration_test(y, z, "quantile:0.99")
        serial = calibration_test(y, z, "quantile:0.99", dependence=tcal.Serial(horizon=1))
        assert serial.pvalue == plain.pvalue

    @pytest.mark.parametrize("level", [None, 0.9])
    def test_forecasts_30_steps_ahead(self, level, rng):
        horizon, _, undeclared = studies.sizes_30_steps_ahead(level, 150, rng)
        assert horizon <= 0.08 < 0.5 <= undeclared

    @pytest.mark.parametrize("clusters", [2, 3, 4, 30])
    def test_a_median_is_no_surer_than_the_signs_of_its_clusters(self, clusters, rng):
        y, ids = rng.normal(size=300), tcal.Clustered(np.arange(300) % clusters)
        result = calibration_test(y, np.full(300, 9), "median", dependence=ids)
        assert result.pvalue >= 2 * 0.5**clusters
        assert result.pvalue < 1e-4 if clusters == 30 else "too high" in result.blind_to

    def test_a_dependence_never_strengthens_the_evidence(self):
        y, z = np.tile([1.0, -0.9], 50), np.zeros(100)
        pairs = calibration_test(y, z, "mean", dependence=tcal.Clustered(np.arange(100) // 2))
        assert pairs.pvalue == calibration_test(y, z, "mean").pvalue


class TestOutcomes:
    y, z = np.append(np.zeros(499), 1e-9), np.full(500, 0.004)

    def test_the_result_says_what_was_inferred(self):
        assert "0 or 1 (inferred" in calibration_test(0 * self.y, self.z, "mean").assumptions
        assert "0 or 1 (inferred" in tcal.compare(0 * self.y, self.z, "mean").assumptions
        assert "outcomes are" not in calibration_test(self.y, self.z, "mean").assumptions

    def test_declared_bounds_allow_for_an_event_as_large_as_they_are(self):
        result = calibration_test(self.y, self.z, "mean", outcomes=(0, 1))
        assert result.pvalue == pytest.approx(np.exp(-2), abs=0.06)
        assert "between 0 and 1 (declared)" in result.assumptions
        assert tcal.compare(self.y, self.z, "mean", outcomes=(0, 1)).pvalue[0] == result.pvalue
        by = tcal.calibration_by(self.y, self.z, "mean", ["a"] * 500, outcomes=(0, 1))
        assert by.pvalue == pytest.approx(result.pvalue)

    def test_without_an_event_or_a_bound_there_is_no_verdict(self):
        result = calibration_test(0 * self.y, self.z, "mean", outcomes="non-negative")
        assert (result.pvalue, result.blind_to) == (1, ("too high",))
        assert "No verdict on whether they are too high" in str(result)

    def test_a_true_declaration_costs_no_power(self, rng):
        z = rng.uniform(280, 300, 200)
        y = z + rng.normal(-0.4, 1, 200)
        declared = calibration_test(y, z, "mean", outcomes="non-negative")
        assert declared.pvalue == calibration_test(y, z, "mean").pvalue

    @pytest.mark.parametrize(
        ("outcomes", "message"),
        [
            ("binary", "y is 0 or 1, but row 499 holds 1e-09"),
            ((None, 0), "y is at most 0, but row 499"),
            ("positive", "must be 'binary', 'non-negative', 'real' or a pair"),
            ((1, 0), "is empty"),
        ],
    )
    def test_a_wrong_declaration_is_refused(self, outcomes, message):
        with pytest.raises(tcal.InputError, match=message):
            calibration_test(self.y, self.z, "mean", outcomes=outcomes)

    def test_values_that_are_equal_in_single_precision_tie(self, rng):
        y, z = rng.poisson(2, 1000) / 10, np.full(1000, 0.2, np.float32)
        assert calibration_test(y, z, "median").pvalue == 1
        assert tcal.calibration_by(y, z, "median", np.arange(1000)).pvalue == 1
        assert set(tcal.compare(y, z, "median", by=np.arange(1000) % 2).pvalue) == {1}


class TestSummary:
    @pytest.mark.parametrize("functional", ["mean", "median", lambda z, y: np.tanh(z - y)])
    def test_every_failing_range_is_named_with_its_error(self, functional, rng):
        z = rng.uniform(0, 10, 8000)
        error = np.select([z < 2, (z > 4) & (z < 5), z > 8], [1.0, -2.0, 0.5])
        result = calibration_test(z - error + rng.normal(size=8000), z, functional)
        found = [(*each.range, each.error) for each in result.failures]
        np.testing.assert_allclose(found, [(0, 2, 1), (4, 5, -2), (8, 10, 0.5)], atol=0.25)
        assert [each.direction for each in result.failures] == ["too high", "too low", "too high"]
        assert str(result).count("by about") == 3
        assert "p < 0.0001" in str(result)

    def test_too_few_rows_for_a_quantile_give_no_verdict(self):
        # Not one breach in 100 rows has chance 0.37, so nothing can show the quantile too high.
        result = calibration_test(np.zeros(100), np.full(100, 50), "quantile:0.99")
        assert result.blind_to == ("too high",)
        assert "No evidence of miscalibration" not in str(result)
        assert "does not clear them" in str(
            tcal.compare(np.zeros(100), [50] * 100, "quantile:0.99")
        )

    def test_one_row_gives_no_verdict(self):
        assert len(calibration_test([3.0], [50.0], "mean").blind_to) == 2


@pytest.mark.parametrize(("clusters", "blind"), [(3, True), (8, True), (100, False)])
def test_few_clusters_cannot_show_that_breaches_are_lacking(clusters, blind):
    """With shared outcomes, 8 clusters stay above a 0.1-quantile 43% of the time."""
    y, ids = np.random.default_rng(0).normal(size=400), np.arange(400) % clusters
    test = tcal.calibration_test(y, y - 30, "quantile:0.1", dependence=tcal.Clustered(ids))
    assert ("too low" in test.blind_to) == blind
    assert (test.pvalue > 0.05) == blind


@pytest.mark.parametrize(("size", "loss"), [(10, "median"), (10, "quantile:0.9"), (1, "mean")])
def test_a_gross_error_does_not_hide_in_small_groups(size, loss):
    rng = np.random.default_rng(0)
    z = rng.normal(size=300)
    y, groups = z + rng.normal(size=300), np.arange(300) // size
    good = z + 1.2816 * (loss == "quantile:0.9")
    pvalues = tcal.compare(y, {"far": z + 50, "good": good}, loss, groups).model_pvalues
    assert pvalues["far"] < 1e-5 and pvalues["good"] > 0.05
