"""Outcomes with several columns: ratios, shortfalls, censoring, and one column written as two."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression

import tcal
from tcal import distributional, semiparametric, testing

N = 150
RNG = np.random.default_rng(0)
X, JUNK = RNG.uniform(size=N), RNG.normal(size=N)
Z, OTHER, W = 0.2 + 0.5 * X, RNG.uniform(0.3, 0.6, N), RNG.uniform(1, 2, N)
SMOOTH, EVENTS = Z + RNG.gamma(2, 0.2, N) - 0.35, 1.0 * (RNG.random(N) < Z)
D = RNG.poisson(1.5, N) * 1.0
RATIO = np.column_stack([RNG.poisson(Z * (D + 0.1)), D])

CALLS = {
    "evaluate": lambda y, V: tcal.evaluate(y, V, weights=W).lower,
    "score": lambda y, V: tcal.score(y, Z, V, weights=W),
    "murphy": lambda y, V: tcal.murphy(y, Z, V)([0.3, 0.5]),
    "dominance": lambda y, V: tcal.dominance(y, Z, OTHER, V).verdict == "neither",
    "decompose": lambda y, V: tcal.decompose(y, Z, V).conditional,
    "intervals": lambda y, V: tcal.decomposition_intervals(y, Z, V, resamples=4, rng=0).to_frame()[
        "upper"
    ],
    "murphy_decomposition": lambda y, V: tcal.murphy_decomposition(y, Z, V).miscalibration([0.4]),
    "recalibrate": lambda y, V: tcal.recalibrate(y, Z, V).fitted.clip(0, 9),
    "reliability": lambda y, V: tcal.reliability(y, Z, V, band="consistency", rng=0).upper,
    "test": lambda y, V: tcal.calibration_test(y, Z, V, weights=W).pvalue,
    "serial": lambda y, V: tcal.calibration_test(y, Z, V, dependence=tcal.Serial()).pvalue,
    "by": lambda y, V: tcal.calibration_by(y, Z, V, OTHER).upper,
    "score_test": lambda y, V: tcal.score_test(y, Z, OTHER, V).interval,
    "skill": lambda y, V: tcal.skill_score(y, Z, OTHER, V).interval,
    "difference": lambda y, V: tcal.dominance_test(y, Z, OTHER, V).pvalue,
    "compare": lambda y, V: tcal.compare(y, {"a": Z, "b": OTHER}, V, X > 0.5).pvalue,
    "audit": lambda y, V: tcal.audit(y, Z, X, V).pvalue,
    "repair": lambda y, V: tcal.repair(y, 1.3 * Z, V)(OTHER[:3]),
    "sensitivity": lambda y, V: tcal.sensitivity("constant", X, y, V, knots=2).upper,
    "select": lambda y, V: tcal.select(y, {"a": Z, "b": OTHER}, V).risks,
    "fit": lambda y, V: tcal.fit("linear", X, y, V).confidence_intervals(),
    "fit's test": lambda y, V: tcal.fit("linear", X, y, V).calibration_test().pvalue,
    "pareto": lambda y, V: tcal.pareto_test("linear", X, y, V, [0.2, 0.5]).pvalue,
    "oracle": lambda y, V: (
        semiparametric.oracle_curve(X, y, V, [0.4], method="one-step", learner=LinearRegression())
        .gap(Z)
        .values
    ),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@each_call
@pytest.mark.parametrize(
    ("y", "V"),
    [(EVENTS, lambda z, y: z - y), (SMOOTH, lambda z, y: (y < z) - 0.4)],
    ids=["events", "quantile"],
)
def test_one_column_written_for_two(call, y, V):
    both = call(np.column_stack([y, JUNK]), lambda z, y: V(z, y[:, 0]))
    assert_allclose(both, call(y, V), rtol=1e-6, atol=1e-9)


@each_call
def test_a_ratio_to_one_is_the_mean(call):
    assert_allclose(call((EVENTS, np.ones(N)), "ratio"), call(EVENTS, "mean"), rtol=1e-6, atol=1e-9)


@each_call
def test_denominators_of_zero_with_and_without_pieces(call):
    def bare(z, y):
        return z * y[:, 1] - y[:, 0]

    bare.default_measure = 2 * tcal.Lebesgue()
    assert ((D == 0) & (RATIO[:, 0] > 0)).any()
    declared = call(RATIO, "ratio")
    assert np.isfinite(np.asarray(declared, dtype=float)).all()
    assert_allclose(call(RATIO, bare), declared, rtol=1e-4, atol=1e-7)


def test_a_monitor_needs_the_bounds_of_several_columns_declared():
    """It settles them before any row, and without rows it can probe one column only."""

    def quantile(z, y):
        return (y[:, 0] < z) - 0.4

    def pvalue(V, y):
        return tcal.Monitor(V).update(y, Z + 0.1).pvalue

    assert pvalue("ratio", (EVENTS, np.ones(N))) == pytest.approx(pvalue("mean", EVENTS))
    quantile.value_range = lambda z: (-0.4, 0.6)
    assert tcal.Monitor(quantile).exact
    # A range does not say that V takes only its two ends, which costs a little evidence.
    evidence = np.log([pvalue(quantile, (SMOOTH, JUNK)), pvalue("quantile:0.4", SMOOTH)])
    assert 0.9 < evidence[0] / evidence[1] <= 1


def test_the_ratio_s_value_loss_and_fit():
    numerator = RATIO[:, 0]
    assert tcal.evaluate(RATIO, "ratio").lower == pytest.approx(numerator.sum() / D.sum())
    for measure, loss in (
        (2 * tcal.Lebesgue(), lambda z: D * z**2 - 2 * numerator * z),
        (tcal.Power(1), lambda z: D * z - numerator * np.log(z)),
    ):
        own = [tcal.Loss("ratio", measure).per_row(RATIO, z) for z in (Z, 4 * OTHER)]
        assert_allclose(own[0] - own[1], loss(Z) - loss(4 * OTHER), atol=1e-12)
    design = np.column_stack([np.ones(N), X])
    expected = np.linalg.solve(design.T * D @ design, design.T @ numerator)
    assert_allclose(tcal.fit("linear", X, RATIO, "ratio").params, expected)


@pytest.mark.parametrize("level", [0.025, 0.975])
def test_the_shortfall_of_a_normal(level):
    y, q = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000), stats.norm.ppf(level)
    outcomes = y, np.full(len(y), q)
    expected = np.sign(q) * stats.norm.pdf(q) / 0.025
    assert tcal.evaluate(outcomes, f"shortfall:{level}").lower == pytest.approx(expected, rel=1e-3)


def test_results_say_what_a_shortfall_rests_on():
    y, V = (JUNK, np.ones(N)), "shortfall:0.8"
    for result in (
        tcal.calibration_test(y, Z, V),
        tcal.calibration_by(y, Z, V, X),
        tcal.score_test(y, Z, OTHER, V),
        tcal.decompose(y, Z, V),
        tcal.compare(y, Z, V),
        tcal.compare(y, Z, V, tests=False),
        tcal.fit("linear", X, y, V),
    ):
        assert "0.8-quantile forecasts are right" in " ".join(repr(result).split())


def test_shortfalls_of_different_quantiles_are_not_ranked():
    table = {"day": [1, 1, 2, 2], "model": [*"abab"], "y": [0, 0, 3, 3], "z": [2, 3, 2, 3]}
    options = {"model": "model", "target": "day", "tests": False}
    same = tcal.compare(["y", "q"], "z", "shortfall:0.5", data=table | {"q": [1] * 4}, **options)
    assert same.score.tolist() == [5, 4]
    with pytest.raises(tcal.InputError, match=r"day = 2.*same quantile forecast"):
        tcal.compare(["y", "q"], "z", "shortfall:0.5", data=table | {"q": [1, 1, 1, 2]}, **options)


@pytest.mark.parametrize(
    "make",
    [
        np.ndarray.tolist,
        lambda y: tuple(y.T),
        lambda y: dict(zip("nd", y.T, strict=True)),
        pd.DataFrame,
        pl.DataFrame,
        lambda y: pa.table(dict(zip("nd", y.T, strict=True))),
        lambda y: xr.DataArray(y.T, dims=["outcome", "row"]),
        lambda y: xr.Dataset({"n": ("row", y[:, 0]), "d": ("row", y[:, 1])}),
        lambda y: da.from_array(y, chunks=(40, 1)),
    ],
)
def test_every_container(make):
    assert tcal.score(make(RATIO), Z, "ratio") == pytest.approx(tcal.score(RATIO, Z, "ratio"))


def test_a_gap_in_any_column_drops_the_row():
    y = RATIO.copy()
    y[0, 1] = np.nan
    result = tcal.compare(y, Z, "ratio", drop_missing=True, tests=False)
    assert (result.left_out, *result.score) == (1, pytest.approx(tcal.score(y[1:], Z[1:], "ratio")))
    with pytest.raises(tcal.InputError, match="y's column 1 has a missing value in row 0"):
        tcal.score(y, Z, "ratio")


def test_a_row_without_a_best_prediction_leaves_the_parts_finite():
    """The last row would gain from any higher prediction, and is scored at the highest."""
    y, z = [[1, 1], [3, 1], [1, 0]], [2, 4, 5]
    assert tcal.recalibrate(y, z, "ratio").fitted.tolist() == [1, 3, np.inf]
    assert tcal.decompose(y, z, "ratio").miscalibration == pytest.approx(2 / 3)


def test_a_fit_draws_each_row_s_own_ratio():
    points = tcal.fit("linear", X[D > 0], RATIO[D > 0], "ratio").plot().collections[0]
    assert_allclose(np.sort(points.get_offsets()[:, 1]), np.sort(RATIO[D > 0, 0] / D[D > 0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tcal.score(RATIO, Z, "mean"), r"one column of values, but has shape \(150, 2\)"),
        (lambda: tcal.score(RATIO[:2], Z[:2], lambda z, y: z - y), "one column"),
        (lambda: tcal.score(D, Z, "ratio"), "takes 2 columns"),
        (lambda: tcal.score(D, Z, lambda z, y: z - y[:, 0]), "fails on them"),
        (lambda: tcal.score(RATIO, Z, lambda z, y: z - y[:, 2]), "fails on them"),
        (lambda: tcal.score(-RATIO, Z, "ratio"), "denominator"),
        (lambda: tcal.calibration_test(RATIO, Z, "ratio", outcomes="binary"), "outcomes= desc"),
        (lambda: tcal.decompose(da.from_array(RATIO), Z, "ratio"), "bins of y"),
        (lambda: distributional.pit(RATIO, stats.norm()), "forecasts one number"),
        (lambda: distributional.crps(RATIO, RATIO), "one column"),
        (lambda: distributional.point_forecast(RATIO, "ratio"), "takes 2 columns"),
        (lambda: distributional.point_forecast(stats.norm(), "ratio"), "takes 2 columns"),
        (lambda: distributional.quantile_set(RATIO, {0.5: Z}), "forecast one number"),
        (lambda: semiparametric.mean_relu(X, RATIO), "their regression"),
        (lambda: semiparametric.average_effect(X, RATIO, EVENTS), "difference of their means"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tcal.InputError, match=message):
        call()


def test_conformance():
    testing.check_loss(lambda z, y: y[:, 1] * (y[:, 0] < z) - 0.5, [[1, 0], [2, 1.5], [3, 2]])
    with pytest.raises(AssertionError, match=r"not left-continuous at z = 1, y = \(1, 2\)"):
        testing.check_functional(lambda z, y: y[:, 1] * (y[:, 0] <= z) - 0.5, [[1, 2], [2, 1]])
    with pytest.raises(AssertionError, match="must be increasing"):
        testing.check_functional(lambda z, y: y[:, 1] * z - y[:, 0], [[1, 2], [2, -1]])
