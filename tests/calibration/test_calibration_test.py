import gc
import weakref

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import stats

import tcal
from inference_studies import Setting, calibration_size, fitted_rate


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def test_a_median_of_discrete_outcomes_is_calibrated():
    assert tcal.calibration_test([0] * 80 + [1] * 20, [0] * 100, "median").pvalue > 0.9


def test_a_wrong_median_of_discrete_outcomes_is_not():
    result = tcal.calibration_test([0] * 20 + [1] * 80, [0] * 100, "median")
    assert result.pvalue < 1e-6
    assert (result.direction, result.range) == ("too low", (0, 0))


@pytest.mark.parametrize(
    "functional",
    ["mean", "quantile:0.9", "expectile:0.8", "huber:1", "lp:1.5", "logcosh:1", lambda z, y: z - y],
)
@pytest.mark.parametrize("dependence", [None, tcal.Serial()])
def test_a_perfect_forecast_has_pvalue_one(functional, dependence, rng):
    y = rng.normal(size=300)
    result = tcal.calibration_test(y, y, functional, dependence=dependence)
    assert (result.pvalue, result.direction, result.witness) == (1, None, None)


def test_constant_predictions_reduce_to_a_test_of_the_mean():
    y = np.array([-2.0, -1, 1, 2] * 100) + 0.15
    expected = 2 * stats.norm.sf(y.sum() / np.sqrt(y @ y))
    assert tcal.calibration_test(y, np.zeros(400), "mean").pvalue == pytest.approx(
        expected, rel=0.1
    )


@pytest.mark.parametrize("expected", [0.01, 0.5, 2, 3])
@pytest.mark.parametrize("functional", ["mean", "exceedance:0.5", lambda z, y: z - y])
def test_no_events_is_no_evidence_where_few_are_expected(expected, functional):
    z = np.linspace(0.5, 1.5, 500) * expected / 500
    assert tcal.calibration_test(np.zeros(500), z, functional).pvalue > np.exp(-expected) / 2


@pytest.mark.parametrize(("breaches", "rejected"), [(0, False), (4, False), (9, True)])
def test_a_year_of_value_at_risk_agrees_with_the_binomial_test(breaches, rejected):
    y = np.where(np.arange(250) < breaches, 3.0, 0.0) + np.linspace(0, 1, 250)
    assert (stats.binomtest(breaches, 250, 0.01).pvalue < 0.05) == rejected
    assert (tcal.calibration_test(y, [2] * 250, "quantile:0.99").pvalue < 0.05) == rejected


@pytest.mark.parametrize(("sign", "direction"), [(1, "too low"), (-1, "too high")])
@pytest.mark.parametrize("functional", ["mean", "median", lambda z, y: np.tanh(z - y)])
def test_the_failure_is_located_and_witnessed(sign, direction, functional, rng):
    z, w = rng.uniform(0, 10, 4000), rng.uniform(1, 2, 4000)
    y = z + sign * ((z > 6) & (z < 8)) + rng.normal(size=4000)
    result = tcal.calibration_test(y, z, functional, weights=w)
    assert result.direction == direction
    assert result.range == pytest.approx((6, 8), abs=0.3)
    witness = result.witness
    before, after = (
        tcal.murphy(y, z + shift, functional, weights=w)(witness.threshold)
        for shift in (0, witness.shift)
    )
    assert np.sign(witness.shift) == sign
    assert result.range[0] <= witness.threshold <= result.range[1] + 1e-9
    assert witness.drop == pytest.approx(before - after)
    assert witness.drop > 0.005


@pytest.mark.parametrize(
    "setting",
    [
        Setting("heteroscedastic", "quantile:0.9", 200),
        Setting("gamma(0.5)", "expectile:0.8", 200, "weights"),
        Setting("Poisson", "quantile:0.9", 200),
        Setting("rare binary", "mean", 200),
        Setting("normal", "mean", 1000, "AR(1)"),
        Setting("gamma(0.5)", "mean", 1000, "clusters"),
    ],
    ids=str,
)
def test_size(setting, rng):
    assert calibration_size(setting, 250, rng) <= 0.08


def test_a_fit_is_tested_with_its_estimation_allowed_for(rng):
    setting = Setting("normal", "mean", 500)
    assert 0.015 <= fitted_rate(setting, 300, rng) <= 0.08
    assert fitted_rate(setting, 40, rng, bend=3) >= 0.85


class TestDask:
    @pytest.fixture(autouse=True)
    def _synchronous(self):
        with dask.config.set(scheduler="synchronous"):
            yield

    @pytest.mark.parametrize("law", ["gamma(0.5)", "Poisson", "binary"])
    @pytest.mark.parametrize("name", ["mean", "quantile:0.9"])
    def test_few_distinct_predictions_give_the_answer_in_memory(self, law, name, rng):
        _, y, z, _ = next(Setting(law, name, 900, "5 values").samples(1, rng))
        y, z, w = y[np.argsort(z)], 1.05 * np.sort(z), rng.lognormal(size=900)
        w[:300] *= 5
        expected = tcal.calibration_test(y, z, name, weights=w)
        y, z, w = (da.from_array(each, 200) for each in (y, z, w))
        found = tcal.calibration_test(y, z, name, weights=w)
        assert (found.statistic, found.pvalue) == pytest.approx(
            (expected.statistic, expected.pvalue)
        )
        assert (found.range, found.resolution, found.witness) == (expected.range, 512, None)
        np.testing.assert_allclose(found.cumulative, expected.cumulative, atol=1e-12)

    def test_size(self, rng):
        z = rng.random((100, 1000))
        y = z * rng.gamma(0.5, 2, z.shape)
        results = [
            tcal.calibration_test(*(da.from_array(each, 500) for each in pair), "mean")
            for pair in zip(y, z, strict=True)
        ]
        assert np.mean([result.pvalue <= 0.05 for result in results]) <= 0.08

    def test_dependence_is_refused(self):
        with pytest.raises(tcal.InputError, match="in memory"):
            tcal.calibration_test(da.ones(9), da.ones(9), "mean", dependence=tcal.Serial())


@pytest.mark.parametrize("functional", ["mean", "median", lambda z, y: np.tanh(z - y)])
def test_the_sorted_rows_are_freed_with_the_result(functional):
    y, z = np.random.default_rng(0).normal(size=(2, 500))
    gc.disable()
    try:
        buffer = weakref.ref(tcal.calibration_test(y, z, functional)._source.y.base)
        assert buffer() is None
    finally:
        gc.enable()
