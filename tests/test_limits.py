"""A count that would exhaust time or memory is refused at once, and the message names the limit."""

import numpy as np
import pytest
from scipy import stats

import tcal
from tcal import distributional, semiparametric

RNG = np.random.default_rng(0)
X = RNG.uniform(size=50)
Y = X + RNG.normal(size=50)
LAW = stats.norm(X)
CALLS = {
    "points": lambda k: tcal.pareto_region("linear", X, Y, "mean", points=k),
    "mixtures": lambda k: tcal.loss_path("linear", X, Y, "mean", mixtures=k),
    "resamples of a band": lambda k: tcal.reliability(Y, X, "mean", resamples=k),
    "resamples of parts": lambda k: tcal.decomposition_intervals(Y, X, "mean", resamples=k),
    "bins of a feature": lambda k: tcal.calibration_by(Y, X, "mean", X, bins=k),
    "bins of the PIT": lambda k: distributional.quantile_calibration(Y, LAW).histogram(k),
    "draws": lambda k: distributional.kernel_test(Y, LAW, draws=k),
    "folds": lambda k: semiparametric.mean_relu(X, Y, folds=k),
    "folds online": lambda k: semiparametric.mean_relu(X, Y, method="online", folds=k),
    "starts": lambda k: tcal.fit("linear", X, Y, "mean", f"search:{k}"),
}


@pytest.mark.parametrize("count", [10**9, 10**30])
@pytest.mark.parametrize("case", CALLS)
def test_a_huge_count_is_refused(case, count):
    with pytest.raises(tcal.InputError, match=rf"{case.split()[0]} is [\d,]+, above the limit of"):
        CALLS[case](count)


@pytest.mark.parametrize("count", [10**9, 10**30])
def test_a_count_that_the_rows_cap_gets_an_answer(count):
    def pvalues(k):
        serial = tcal.calibration_test(Y, X, "mean", dependence=tcal.Serial(k))
        return serial.pvalue, distributional.kernel_test(Y, LAW, block_size=k).pvalue

    assert pvalues(count) == pytest.approx(pvalues(10**4))


def test_a_fold_for_each_of_many_rows_is_refused():
    rows = np.arange(10**5)
    with pytest.raises(tcal.InputError, match="limit of 1,000"):
        semiparametric.mean_relu(rows, rows % 2, method="one-step", folds=rows)


def test_a_fit_has_a_limit_on_its_parameters():
    with pytest.raises(tcal.InputError, match="parameters is 20,001, above the limit of 10,000"):
        tcal.fit("linear", np.zeros((50, 20_000)), Y, "mean")


@pytest.mark.parametrize("loss", ["mean", "median"])
def test_more_columns_than_rows_interpolate(loss):
    wide = np.random.default_rng(1).normal(size=(50, 600))
    fit = tcal.fit("linear", wide, Y, loss)
    np.testing.assert_allclose(fit.predict(wide), Y, atol=1e-9)
    assert len(fit.flat_directions) == 601 - 50


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("loss", ["mean", "median"])
def test_a_fit_names_units_whose_squares_no_float_holds(loss, unit):
    x, y = np.random.default_rng(0).normal(size=(2, 50))
    with pytest.raises(tcal.InputError, match="Change its units"):
        tcal.fit("linear", x, y * unit, loss)
    assert "Change the units of X" in tcal.fit("linear", x * unit, y, loss).why_no_errors


def test_losses_that_underflow_are_not_taken_for_equal():
    y = np.random.default_rng(0).normal(size=50) * 1e-200
    with pytest.raises(tcal.InputError, match="too small for a float"):
        tcal.score_test(y, 0 * y, y + 9e-200, "mean")
    assert tcal.score_test(y, 0 * y, y + 9e-200, "median").pvalue < 1e-6
