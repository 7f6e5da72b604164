"""Factors, formulas, sparse matrices and offsets, beside statsmodels and dense dummies."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import tcal
from rating_tables import dummies, table
from tcal.builtin import Linear, Parametric
from tcal.sklearn import Regressor

LOG = Linear(link="log")
FRAME, SIGNAL = table(3000, levels=(45, 4))
DESIGN = dummies(FRAME)
RNG = np.random.default_rng(1)
EXPOSURE, WEIGHTS = RNG.uniform(0.2, 2, 3000), RNG.uniform(0.5, 2, 3000)
COUNTS = RNG.poisson(EXPOSURE * np.exp(SIGNAL)) * 1.0
COSTS, Y = RNG.gamma(2, EXPOSURE * np.exp(SIGNAL)), SIGNAL + RNG.standard_t(4, 3000)
SMALL = pd.DataFrame({"shift": ["night", "day", "late"] * 4, "hours": np.arange(12.0) ** 2})
SMALL_Y = np.arange(12.0) % 5


def pinball(y, z, level):
    return np.mean(((y < z) - level) * (z - y))


@pytest.mark.parametrize(
    ("loss", "family", "y"),
    [
        ("poisson", sm.families.Poisson(), COUNTS),
        ("gamma", sm.families.Gamma(sm.families.links.Log()), COSTS),
        ("tweedie:1.5", sm.families.Tweedie(var_power=1.5), COSTS * (COUNTS > 0)),
    ],
)
@pytest.mark.parametrize("formula", [None, "f0 + f1 * x0 + np.abs(x1)"])
def test_rating_models_agree_with_statsmodels(loss, family, y, formula):
    offset, coded = np.log(EXPOSURE), pd.get_dummies(FRAME, drop_first=True).astype(float)
    if formula:
        slopes = coded.filter(like="f1").mul(FRAME["x0"], axis=0)
        coded = pd.concat([coded.filter(like="f"), FRAME["x0"], FRAME["x1"].abs(), slopes], axis=1)
    peer = sm.GLM(y, sm.add_constant(coded.to_numpy()), family, offset=offset, var_weights=WEIGHTS)
    peer = peer.fit(tol=1e-13, tol_criterion="params")
    model = Linear(link="log", formula=formula)
    fit = tcal.fit(model, FRAME, y, loss, offset=offset, weights=WEIGHTS)
    assert fit.status == "optimal"
    assert_allclose(fit.params, peer.params, atol=1e-8)
    assert_allclose(fit.predict(FRAME, offset=offset), peer.mu, rtol=1e-7)
    assert_allclose(fit.predict(FRAME) * EXPOSURE, fit.fitted)


def test_plain_errors_agree_with_statsmodels():
    groups = np.arange(3000) % 150
    peer = sm.GLM(COUNTS, DESIGN, sm.families.Poisson(), offset=np.log(EXPOSURE))
    clustered = {"groups": groups, "use_correction": False}
    for dependence, found, factor in (
        (None, peer.fit(cov_type="HC0", tol=1e-12), 1),
        (tcal.Clustered(groups), peer.fit(cov_type="cluster", cov_kwds=clustered), 150 / 149),
    ):
        options = {"offset": np.log(EXPOSURE), "dependence": dependence, "small_sample": False}
        fit = tcal.fit(LOG, FRAME, COUNTS, "poisson", **options)
        assert_allclose(fit.standard_errors, found.bse * factor**0.5, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "y", "loss", "options"),
    [
        (LOG, COUNTS, "poisson", {"weights": WEIGHTS, "offset": np.log(EXPOSURE)}),
        (LOG, COSTS, "gamma", {"dependence": tcal.Serial()}),
        ("linear", Y, "mean", {"dependence": tcal.Clustered(np.arange(3000) // 25)}),
        ("linear", Y, "quantile:0.7", {"weights": WEIGHTS}),
        ("linear", Y, "huber:1", {}),
        ("linear", Y, lambda z, y: np.arctan(z - y), {}),
    ],
)
def test_sparse_dummies_give_what_dense_ones_give(model, y, loss, options, monkeypatch):
    monkeypatch.setattr("tcal._numerics._designs._CELLS_AT_ONCE", 60_000)
    ours, dense = (tcal.fit(model, X, y, loss, **options) for X in (FRAME, DESIGN[:, 1:]))
    assert ours._risk.predictor.design.is_sparse
    assert (ours.status, ours.unique) == (dense.status, dense.unique) == ("optimal", True)
    assert_allclose(ours.params, dense.params, atol=1e-8)
    assert_allclose(ours.covariance, dense.covariance, atol=1e-8)
    assert_allclose(ours.confidence_intervals(), dense.confidence_intervals(), atol=1e-6)
    assert ours.calibration_test().statistic == pytest.approx(dense.calibration_test().statistic)


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("rounded", [False, True])
def test_a_wide_quantile_fit_solves_the_programme(uneven, rounded):
    frame, signal = table(4000, levels=(60, 4), numbers=int(not rounded), uneven=uneven)
    y = signal + np.random.default_rng(0).standard_t(3, 4000)
    y, X = np.round(y) if rounded else y, sparse.csr_array(dummies(frame))
    peer = optimize.linprog(-y, A_eq=X.T, b_eq=0.1 * X.sum(axis=0), bounds=(0, 1))
    fit = tcal.fit("linear", frame, y, "quantile:0.9")
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(pinball(y, X @ -peer.eqlin.marginals, 0.9), 1e-11)
    shuffled = tcal.fit("linear", frame[::-1], y[::-1], "quantile:0.9")
    assert_allclose(shuffled.params, fit.params, atol=1e-8)


@pytest.mark.parametrize("loss", ["median", "mean"])
def test_bounds_hold_a_factors_levels(loss):
    names = tcal.fit("linear", FRAME, Y, "mean").names
    box = [(0.05, 0.3) if name.startswith("f0") else (None, None) for name in names]
    ours, dense = (tcal.fit("linear", X, Y, loss, bounds=box) for X in (FRAME, DESIGN[:, 1:]))
    assert ours.objective == pytest.approx(dense.objective, 1e-11)
    assert (ours.params[3:47].min(), ours.params[3:47].max()) == (0.05, 0.3)
    if loss == "mean":
        ends = np.array([(low or -np.inf, high or np.inf) for low, high in box]).T
        assert_allclose(ours.params, optimize.lsq_linear(DESIGN, Y, ends, "bvls").x, atol=1e-8)


def test_a_nested_factor_loses_its_repeats_and_their_errors():
    frame = FRAME.assign(zone=FRAME["f0"].str[-1])
    nested, plain = (tcal.fit("linear", X, Y, "mean") for X in (frame, FRAME))
    assert_allclose(nested.params, np.append(plain.params, np.zeros(9)), atol=1e-9)
    assert len(nested.flat_directions) == 9
    assert_allclose(dummies(frame) @ nested.flat_directions.T, 0, atol=1e-9)
    assert_allclose(nested.standard_errors[:3], plain.standard_errors[:3])
    assert np.isnan(nested.standard_errors[-9:]).all()


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, sparse.csc_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_sparse_matrices(kind, intercept):
    X = DESIGN[:, :0:-1]
    weights = np.where(np.arange(3000) % 50, WEIGHTS, 0)
    fit = tcal.fit(Linear(intercept), kind(X), Y, "mean", weights=weights)
    peer = sm.WLS(Y, sm.add_constant(X) if intercept else X, weights).fit()
    assert_allclose(fit.params, peer.params, atol=1e-9)
    for new in (kind(X), X):
        assert_allclose(fit.predict(new), peer.fittedvalues, atol=1e-9)


def test_a_third_partys_optimizer_gets_the_models_own_parameters():
    class LeastSquares:
        def supports(self, problem):
            return True

        def minimize(self, problem):
            return tcal.Solution(np.linalg.lstsq(problem.linear.design, Y)[0], "optimal")

    fit = tcal.fit("linear", FRAME[FRAME.columns[::-1]], Y, "mean", LeastSquares())
    assert fit.status == "optimal"
    assert_allclose(fit.fitted, DESIGN @ np.linalg.lstsq(DESIGN, Y)[0], atol=1e-9)


def test_dummies_are_never_dense():
    frame, signal = table(30_000, levels=(1000, 5))
    y = signal + np.random.default_rng(0).normal(size=30_000)
    tracemalloc.start()
    fit = tcal.fit("linear", frame, y, "mean")
    fit.predict(frame), fit.calibration_test()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 30_000 * 1000 / 3


LIBRARIES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype({"shift": object}),
    "categories": lambda frame: frame.astype({"shift": "category"}),
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast({"shift": pl.Categorical}),
    "arrow": pa.Table.from_pandas,
    "dict": lambda frame: frame.to_dict("list"),
}


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("formula", [None, "shift + hours"])
def test_any_frame_and_any_order_of_columns_and_levels(library, formula):
    fit = tcal.fit(Linear(formula=formula), LIBRARIES[library](SMALL), SMALL_Y, "mean")
    peer = sm.OLS(SMALL_Y, dummies(SMALL)).fit()
    assert fit.names == ("intercept", "shift[T.late]", "shift[T.night]", "hours")
    assert_allclose(fit.params, peer.params[[0, 2, 3, 1]])
    new = SMALL.assign(unused=np.nan)[["hours", "unused", "shift"]][2:4]
    reordered = new.astype({"shift": pd.CategoricalDtype(["unused", "night", "late"])})
    for X in (reordered, *(convert(new) for convert in LIBRARIES.values())):
        assert_allclose(fit.predict(X), peer.fittedvalues[2:4])


def test_integer_categories_are_levels_in_their_declared_order():
    ages = pd.Series(pd.Categorical([3, 1, 2] * 4, [9, 2, 3, 1]), name="age")
    fit = tcal.fit("linear", ages, [30, 10, 5] * 4, "mean")
    assert fit.names == ("intercept", "age[T.3]", "age[T.1]")
    assert_allclose(fit.predict([1, 2.0]), [10, 5])


@pytest.mark.parametrize("model", [Linear(False), Linear(formula="shift - 1")])
def test_without_an_intercept_the_first_factor_keeps_every_level(model):
    fit = tcal.fit(model, SMALL[["shift"]], SMALL_Y, "mean")
    assert fit.names == ("shift[day]", "shift[late]", "shift[night]")
    assert_allclose(fit.params, pd.Series(SMALL_Y).groupby(SMALL["shift"]).mean())


def test_a_formula_keeps_what_it_learnt():
    model = Linear(formula="bs(x0, df=4) + center(x1) + C(f1, contr.treatment('l0002'))")
    fit = tcal.fit(model, FRAME, Y, "mean")
    assert_allclose(pickle.loads(pickle.dumps(fit.predictor))(FRAME[:3]), fit.fitted[:3])


@pytest.mark.parametrize("formula", [None, "C(shift) + hours", "shift:hours"])
def test_an_unseen_level_is_refused_by_name(formula):
    weights = (SMALL["shift"] != "late") * 1.0
    fit = tcal.fit(Linear(formula=formula), SMALL, SMALL_Y, "mean", weights=weights)
    with pytest.raises(tcal.InputError, match=r"shift.* level 'late' in row 2"):
        fit.predict(SMALL)
    with pytest.raises(tcal.InputError, match="missing value in row 1"):
        fit.predict({"shift": ["day", None], "hours": [1, 2]})


@pytest.mark.parametrize(
    ("X", "formula", "message"),
    [
        (SMALL.replace("late", None), None, r"X\['shift'\] has a missing value in row 2"),
        (SMALL.replace(4.0, np.nan), "C(hours)", r"X\['hours'\] has a missing value in row 2"),
        (SMALL.replace(4.0, "n/a"), None, "mixes them: row 2 holds 'n/a'"),
        (SMALL, "np.log(hours)", r"np.log\(hours\) is -inf in row 0"),
        (SMALL, "shift + wage", "wage"),
        (SMALL, "y ~ shift", "right-hand side"),
        (SMALL, "shift + (", "cannot be read"),
        (SMALL["hours"].to_numpy(), "hours", "named columns"),
    ],
)
def test_bad_tables_and_formulas(X, formula, message):
    with pytest.raises(tcal.InputError, match=message):
        tcal.fit(Linear(formula=formula), X, SMALL_Y, "mean")


def test_numbers_as_text_and_too_many_levels_are_refused():
    rows = np.arange(12_000)
    X = pd.DataFrame({"id": rows.astype(str), "a": rows % 150, "b": rows // 80})
    for frame, formula, message in (
        (FRAME.astype({"x0": str}), None, "numbers as text"),
        (X, None, r"X\['id'\] has 12,000 levels, above the limit of 10,000"),
        (X, "C(a):C(b)", r"C\(a\):C\(b\) needs at least 22,201 parameters"),
    ):
        with pytest.raises(tcal.InputError, match=message):
            tcal.fit(Linear(formula=formula), frame, rows[: len(frame)], "mean")


@pytest.mark.parametrize("columns", [["f0", "f1", "x0"], ["f1"]])
@pytest.mark.parametrize("level", ["l0000", "l0002"])
def test_a_level_without_events_is_named(columns, level):
    empty = FRAME[columns[0]] == level
    with pytest.warns(tcal.DivergenceWarning, match=f"for {columns[0]} = '{level}':"):
        fit = tcal.fit(LOG, FRAME[columns], COUNTS * ~empty, "poisson")
    rest = tcal.fit(LOG, FRAME[columns][~empty], COUNTS[~empty], "poisson")
    assert fit.status == "diverging"
    assert_allclose(fit.fitted[~empty], rest.fitted, rtol=1e-6)


def test_an_empty_cell_of_an_interaction_is_named():
    frame = FRAME.assign(high=FRAME["x0"] > 0)
    y = (COUNTS > 0) | (frame["high"] & (frame["f1"] == "l0001"))
    with pytest.warns(tcal.DivergenceWarning, match=r"for f1 = 'l0001' with C\(high\) = True:"):
        tcal.fit(Linear(link="logit", formula="f1 * C(high)"), frame, y, "log")


@pytest.mark.parametrize(
    ("model", "loss"),
    [
        ("linear", "median"),
        ("linear", "expectile:0.8"),
        ("constant", "huber:1"),
        (Parametric(lambda b, x: b[0] * np.exp(b[1] * x), [1, 0.1]), "mean"),
    ],
)
def test_an_offset_moves_the_outcomes_of_a_location_functional(model, loss):
    x, y, offset = FRAME["x0"][:301], Y[:301], 100 * EXPOSURE[:301]
    moved = tcal.fit(model, x, y + offset, loss, offset=offset)
    plain = tcal.fit(model, x, y, loss)
    assert_allclose(moved.params, plain.params, atol=1e-6)
    assert_allclose(moved.standard_errors, plain.standard_errors, rtol=1e-4)
    assert_allclose(moved.predict(x, offset=offset), plain.fitted + offset, atol=1e-6)


def test_an_offset_under_a_point_mass():
    loss, offset = tcal.Loss("mean", tcal.PointMass(0.5)), EXPOSURE[:200]
    fit = tcal.fit("constant", offset, Y[:200], loss, offset=offset)
    best = min(tcal.score(Y[:200], offset + shift, loss) for shift in 0.5 + 1e-9 - offset)
    assert fit.objective <= best + 1e-15


def test_the_summary_names_the_loss_and_link_and_gives_factors():
    fit = tcal.fit(LOG, FRAME[["f1"]], COUNTS, "poisson", offset=np.log(EXPOSURE))
    totals = pd.DataFrame({"y": COUNTS, "w": EXPOSURE}).groupby(FRAME["f1"]).sum()
    rates = (totals["y"] / totals["w"]).to_numpy()
    assert "'poisson' with the log link and an offset" in repr(fit)
    assert_allclose(fit.to_frame()["factor"], [rates[0], *rates[1:] / rates[0]])
    assert "factor" not in tcal.fit("linear", FRAME[["f1"]], Y, "mean").to_frame()


@pytest.mark.parametrize("formula", [None, "f0 + f1 + bs(x0, df=4) + poly(x1, 2)"])
def test_what_is_deployed_holds_no_rows(formula):
    model = Linear(link="log", formula=formula)
    fit = tcal.fit(model, FRAME, COSTS, "gamma", offset=EXPOSURE)
    shuffled = pd.Series(EXPOSURE, index=RNG.permutation(3000))
    estimator = Regressor("gamma", model).fit(FRAME, COSTS, offset=shuffled)
    assert_allclose(estimator.fit_.params, fit.params)
    for deployed in (fit.predictor, estimator):
        stored = pickle.dumps(deployed)
        assert len(stored) < 10_000
        assert not any(value.tobytes() in stored for value in (*COSTS[:50], *EXPOSURE[:50]))
        found = pickle.loads(stored).predict(FRAME[FRAME.columns[::-1]], offset=EXPOSURE)
        assert_allclose(found, fit.fitted)


@pytest.mark.parametrize("formula", [None, "f1 + x0"])
def test_the_pareto_functions_take_the_same_designs(formula):
    frame, y, model = FRAME[["f1", "x0"]][:300], Y[:300], Linear(formula=formula)
    coded, turned = dummies(frame)[:, [2, 3, 4, 1]], frame[["x0", "f1"]][:5]
    ours, dense = (
        tcal.sensitivity(model, frame, y, "mean"),
        tcal.sensitivity("linear", coded, y, "mean"),
    )
    assert_allclose([ours.lower, ours.upper], [dense.lower, dense.upper])
    assert_allclose(ours.envelope(turned), dense.envelope(coded[:5]))
    tests = (
        tcal.pareto_test(*each, y, "mean", ours.params + 0.2)
        for each in ((model, frame), ("linear", coded))
    )
    assert next(tests).pvalue == pytest.approx(next(tests).pvalue)


def test_the_envelope_of_a_sparse_design_holds_the_fit():
    found = tcal.sensitivity("linear", FRAME, Y, "mean", tradeoff=1)
    fitted = DESIGN @ np.linalg.lstsq(DESIGN, Y)[0]
    assert_allclose(found.envelope(FRAME, limits=False), [fitted, fitted], atol=1e-6)


def test_a_dict_serves_the_estimator_and_no_rows_give_no_predictions():
    estimator = Regressor("mean").fit(SMALL.to_dict("list"), SMALL_Y)
    assert_allclose(estimator.predict(SMALL), sm.OLS(SMALL_Y, dummies(SMALL)).fit().fittedvalues)
    assert estimator.predict(SMALL[:0]).shape == (0,)
