import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.optimize import least_squares, lsq_linear, minimize

import tcal
from tcal.builtin import Huber, Linear, LogCosh, Mean, Parametric
from tcal.fitting._certificate import certified_gap

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
DESIGN = sm.add_constant(X)
Y = X @ [1, -0.5] + RNG.standard_t(4, 200)
MEANS = np.exp(X @ [0.8, 0.3])
COUNTS, AMOUNTS = RNG.poisson(MEANS), RNG.gamma(2, MEANS / 2)
EVENTS = RNG.random(200) < MEANS / (1 + MEANS)
WEIGHTS = RNG.integers(0, 4, 200)
LOSSES = ["mean", "quantile:0.31", "expectile:0.9", "huber:0.5", "lp:1.2", "lp:4", "logcosh:0.1"]


@pytest.mark.parametrize(
    "loss",
    [
        *LOSSES,
        "huber:1e-5",
        "moment:2",
        lambda z, y: 1 - np.exp(0.5 * (y - z)),
        lambda z, y: (y < z) - 0.5 + 0.2 * np.tanh(z),
        lambda z, y: np.sign(z - y),
    ],
)
def test_no_nearby_point_is_better(loss):
    fit = tcal.fit("linear", X, Y, loss, weights=WEIGHTS)
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(tcal.score(Y, fit.predict(X), loss, weights=WEIGHTS))
    for step in np.random.default_rng(1).normal(size=(30, 3)) * 1e-5:
        nearby = tcal.score(Y, DESIGN @ (fit.params + step), loss, weights=WEIGHTS)
        assert nearby >= fit.objective * (1 - 1e-10)


@pytest.mark.parametrize("loss", LOSSES)
def test_integer_weights_repeat_rows(loss):
    repeated = tcal.fit("linear", X.repeat(WEIGHTS, axis=0), Y.repeat(WEIGHTS), loss)
    weighted = tcal.fit("linear", X, Y, loss, weights=WEIGHTS * 1e300)
    np.testing.assert_allclose(weighted.params, repeated.params, atol=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize(
    "make", [lambda _: "expectile:0.9", Huber, LogCosh, lambda s: lambda z, y: np.tanh((z - y) / s)]
)
def test_units_and_origins(make, unit):
    plain, units = tcal.fit("linear", X, Y, make(1.0)), np.array([1e12, 1e-7])
    moved = tcal.fit("linear", (X + 1e5) * units, (Y + 1e5) * unit, make(unit))
    assert moved.status == "optimal"
    for field in ("params", "standard_errors"):
        found = getattr(moved, field)[1:] * units / unit
        np.testing.assert_allclose(found, getattr(plain, field)[1:], rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "link", "y", "family"),
    [
        ("poisson", "log", COUNTS, sm.families.Poisson()),
        ("gamma", "log", AMOUNTS, sm.families.Gamma(sm.families.links.Log())),
        ("tweedie:1.5", "log", COUNTS, sm.families.Tweedie(var_power=1.5)),
        ("log", "logit", EVENTS * 1.0, sm.families.Binomial()),
    ],
)
def test_generalised_linear_models_agree_with_statsmodels(loss, link, y, family):
    theirs = sm.GLM(y, DESIGN, family).fit(method="newton", tol=1e-13, cov_type="HC0")
    fit = tcal.fit(Linear(link=link), X, y, loss, small_sample=False)
    assert (fit.status, fit.unique) == ("optimal", True)
    np.testing.assert_allclose(fit.params, theirs.params, rtol=1e-8)
    np.testing.assert_allclose(fit.standard_errors, theirs.bse, rtol=1e-7)


def test_many_rows_start_from_a_sample_and_end_exact():
    rng = np.random.default_rng(3)
    x = np.column_stack([rng.normal(size=70_000), np.arange(70_000) < 2])
    y = rng.poisson(np.exp(x @ [0.5, 3]))
    fit = tcal.fit(Linear(link="log"), x, y, "poisson")
    np.testing.assert_allclose((fit.predict(x) - y) @ sm.add_constant(x), 0, atol=1e-6)


def test_exact_data():
    fit = tcal.fit("linear", [0, 1, 2, 3], [1, 3, 5, 7], "huber:1.345")
    np.testing.assert_allclose(fit.params, [1, 2], atol=1e-12)


def test_predictions_stay_inside_the_domain():
    fit = tcal.fit("linear", X, COUNTS, "poisson")
    theirs = minimize(
        lambda b: tcal.score(COUNTS, np.maximum(DESIGN @ b, 1e-12), "poisson"),
        [2, 0, 0],
        constraints={"type": "ineq", "fun": lambda b: DESIGN @ b},
        tol=1e-13,
    )
    assert fit.status == "optimal"
    assert fit.predict(X).min() >= 0
    assert fit.objective <= theirs.fun + 1e-9
    np.testing.assert_allclose(fit.params, theirs.x, atol=1e-2)
    assert "edge" in fit.why_no_errors


def test_a_start_inside_the_domain_is_found_or_refused():
    fit = tcal.fit(Linear(intercept=False), MEANS, AMOUNTS, "gamma")
    assert fit.params[0] == pytest.approx(np.mean(AMOUNTS / MEANS))
    with pytest.raises(tcal.InputError, match="inside the loss's domain"):
        tcal.fit(Linear(intercept=False), X[:, 0], AMOUNTS, "gamma")


def test_bounds_agree_with_bounded_least_squares():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = X @ rng.normal(size=(2, 2)) + rng.normal(size=2)
        lower = np.where(rng.random(3) < 0.6, rng.normal(size=3) - 0.5, -np.inf)
        upper = np.where(rng.random(3) < 0.6, np.maximum(lower, -1) + rng.random(3), np.inf)
        theirs = lsq_linear(sm.add_constant(x), Y, (lower, upper), method="bvls").x
        fit = tcal.fit("linear", x, Y, "mean", bounds=(lower, upper))
        np.testing.assert_allclose(fit.params, theirs, atol=1e-9)


def test_three_ways_to_give_bounds():
    ways = [(None, [9, 0.5, 9]), [(None, None), (0, 0.5), (None, 1)], {"x0": (None, 0.5)}]
    assert [tcal.fit("linear", X, Y, "mean", bounds=way).params[1] for way in ways] == [0.5] * 3


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_nonlinear_model_agrees_with_least_squares(unit):
    def curve(b, x):
        return b[0] * np.exp(b[1] * x)

    theirs = least_squares(lambda b: curve(b, X[:, 0]) - AMOUNTS, [1, 0], ftol=1e-15, xtol=1e-15)
    fit = tcal.fit(Parametric(curve, [1, 0]), X[:, 0] / unit, AMOUNTS * unit, "mean")
    assert fit.status == "local"
    np.testing.assert_allclose(fit.params / unit, theirs.x, rtol=1e-6)


@pytest.mark.parametrize("loss", ["poisson", "median"])
def test_a_written_out_link_agrees_with_the_declared_one(loss):
    model = Linear(link="log")
    declared = tcal.fit(model, X, AMOUNTS, loss)
    written = tcal.fit(Parametric(model.predict, [0, 0, 0]), X, AMOUNTS, loss)
    np.testing.assert_allclose(written.params, declared.params, atol=1e-6)
    np.testing.assert_allclose(written.standard_errors, declared.standard_errors, rtol=1e-3)


def test_a_function_that_proves_linear_is_solved_exactly():
    line = Parametric(lambda b, x: b[0] + b[1] * x, [0, 0])
    fit = tcal.fit(line, np.arange(1, 9) + 1e9, [1, 3, 2, 5, 4, 9, 6, 8], "quantile:0.9")
    assert fit.status == "optimal"
    np.testing.assert_allclose(fit.params, [-1.5e9, 1.5])
    capped = Parametric(lambda b, x: np.minimum(b[0] * x, 1e4), [1])
    assert tcal.fit(capped, [1, 2], [6e3, 1e4], "mean").params[0] == pytest.approx(6e3)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_name_the_parameters_and_are_matched_by_name(frame):
    table = frame({"age": X[:, 0], "dose": X[:, 1]})
    fit = tcal.fit("linear", table, Y, "mean")
    assert fit.names == ("intercept", "age", "dose")
    assert list(fit.to_frame()["parameter"]) == list(fit.names)
    np.testing.assert_allclose(fit.predict(table[["dose", "age"]]), DESIGN @ fit.params)
    with pytest.raises(tcal.InputError, match="columns"):
        fit.predict(frame({"age": X[:, 0], "weight": X[:, 1]}))


@pytest.mark.parametrize("loss", ["mean", "median", tcal.Loss(Mean(), tcal.Uniform(-2, 2))])
def test_a_fit_pickles_and_ignores_later_changes(loss):
    x, y = X.copy(), Y.copy()
    fit = tcal.fit("linear", x, y, loss)
    x[:], y[:] = 0, 0
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(tcal.fit("linear", X, Y, loss))


def test_the_calibration_test_sees_a_missing_curve():
    x = X[:, 0]
    assert tcal.fit("linear", x, x + x**2 + X[:, 1], "mean").calibration_test().pvalue < 0.01
    assert tcal.fit("linear", x, x + X[:, 1], "mean").calibration_test().pvalue > 0.05


def test_the_plot_draws_the_fit():
    fit = tcal.fit("linear", X[:, 0], Y, "median")
    x, drawn = fit.plot().lines[0].get_data()
    np.testing.assert_allclose(drawn, fit.predict(x))


def test_an_outlier_does_not_flatten_the_plot():
    ax = tcal.fit("linear", X[:, 0], np.append(3e6, Y[1:]), "median").plot()
    assert ax.get_ylim()[1] < 30
    assert "off scale" in ax.get_legend().get_texts()[0].get_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": [0, 0]}, "start must be a vector of 3"),
        ({"bounds": (1, 0)}, "bounds of intercept"),
        ({"bounds": [(0, 1)]}, "bounds must be"),
        ({"bounds": {"age": (0, 1)}}, "bounds names 'age'"),
        ({"tolerance": -1}, "tolerance must be"),
        ({"optimizer": "simplex"}, "Simplex does not support .* linear programme"),
        ({"optimizer": "neuton"}, "newton"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(tcal.InputError, match=message):
        tcal.fit("linear", X, Y, "mean", **options)


def test_a_light_row_at_the_edge_of_the_domain_does_not_stall_the_fit():
    for seed in range(12):
        weights = np.random.default_rng(seed).lognormal(0, 5, 40)
        fit = tcal.fit("linear", X[:40], COUNTS[:40], "poisson", weights=weights)
        assert fit.status == "optimal"
        for step in np.random.default_rng(1).normal(size=(40, 3)) * 1e-3:
            if (z := DESIGN[:40] @ (fit.params + step)).min() > 0:
                assert tcal.score(COUNTS[:40], z, "poisson", weights=weights) > fit.objective - 1e-9


@pytest.mark.parametrize("side", [1, -1])
def test_log_loss_counts_a_row_beyond_the_reach_of_floats(side):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=2000), 30)
    y = np.append(rng.random(2000) < 1 / (1 + np.exp(-3 * x[:-1])), 0)
    y = y if side > 0 else 1 - y
    fit = tcal.fit(Linear(link="logit"), x, y, "log")
    t = fit.params[0] + fit.params[1] * x
    assert abs(t[-1]) > 50
    assert fit.objective == pytest.approx(np.mean(np.logaddexp(0, t) - y * t), rel=1e-12)


@pytest.mark.parametrize("loss", ["huber:1", "expectile:0.8", "mean"])
@pytest.mark.parametrize("origin", [1e7, 1e10, 1e12])
def test_outcomes_far_from_zero_reach_the_optimum(loss, origin):
    fit = tcal.fit("linear", X, Y + origin, loss)
    assert fit.status == "optimal"
    near = tcal.fit("linear", X, Y + origin - origin, loss)
    np.testing.assert_allclose(fit.params[1:], near.params[1:], atol=1e-14 * origin)


def test_an_outlier_in_x_that_a_sample_of_the_rows_misses():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20_000, 2)), rng.normal(size=20_000)
    x[1] = 1e10
    turned = np.column_stack([np.ones(len(y)), x[:, 0] / 1e8, x[:, 1] - x[:, 0]])
    expected = turned @ np.linalg.lstsq(turned, y)[0]
    np.testing.assert_allclose(tcal.fit("linear", x, y, "mean").fitted, expected, atol=1e-5)


@pytest.mark.parametrize("bounds", [((0, 0.5), (0, 2)), ((0, None), (0, None))])
def test_bounds_with_two_readings_are_refused(bounds):
    with pytest.raises(tcal.InputError, match="could be"):
        tcal.fit("linear", X[:, 0], Y, "mean", bounds=bounds)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_predict_picks_its_columns_from_a_wider_frame(library):
    frame = pytest.importorskip(library).DataFrame
    fit = tcal.fit("linear", frame({"a": X[:, 0], "b": X[:, 1]}), Y, "mean")
    wider = frame({"note": ["text"] * len(Y), "b": X[:, 1], "a": X[:, 0]})
    np.testing.assert_allclose(fit.predict(wider), fit.fitted)


@pytest.mark.parametrize("bounds", [None, (0, 0.1)])
@pytest.mark.parametrize("error", [0, 1e-6, 1e-3, 0.03])
def test_the_gap_bounds_the_true_excess(bounds, error):
    best = lsq_linear(DESIGN, Y, bounds or (-np.inf, np.inf), method="bvls").x
    fit = tcal.fit("linear", X, Y, "mean", bounds=bounds, start=best + error, tolerance=1e9)
    excess = np.mean((DESIGN @ fit.params - Y) ** 2) - np.mean((DESIGN @ best - Y) ** 2)
    gap = certified_gap(fit._risk, fit._solution.params)
    assert error < 1e-4 or bounds or excess > error**2 / 10
    assert (bounds and error and gap is None) or excess <= gap <= 1e-11 + 100 * error


def test_no_gap_is_claimed_where_convexity_is_only_probed():
    fit = tcal.fit(Linear(link="log"), X, COUNTS + 1, "gamma")
    assert (fit.status, fit.gap) == ("optimal", None)
    assert 0 < tcal.fit(Linear(link="log"), X, COUNTS, "poisson").gap < 1e-11


@pytest.mark.parametrize("delta", [1e-7, 1e-9, 1e-11, 1e-13])
def test_a_narrow_huber_loss_reaches_the_median(delta):
    for seed in range(6):
        x, noise = np.random.default_rng(seed).normal(size=(2, 61))
        huber, median = (tcal.fit("linear", x, x + noise, v) for v in (f"huber:{delta}", "median"))
        np.testing.assert_allclose(huber.params, median.params, atol=1e-5)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_convexity_is_probed_at_the_scale_of_the_outcomes(unit):
    y = unit * (COUNTS + 1)
    assert tcal.fit(Linear(link="log"), X, y, "mean").status == "local"
    assert tcal.fit(Linear(link="log"), X, y, "gamma").status == "optimal"
