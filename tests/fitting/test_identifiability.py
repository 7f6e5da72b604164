"""Risk is not the parameter. A finite law is a sample with its probabilities as weights."""

import numpy as np
import pandas as pd
import pytest

import tcal
from tcal.builtin import Linear, Parametric

RNG = np.random.default_rng(0)
X = RNG.normal(size=120)
GROUP = X > 0
ZERO_ONE = tcal.Loss("mean", 2 * tcal.PointMass(0.5))


def test_collinear_design():
    y = GROUP + RNG.normal(size=120)
    other = RNG.normal(size=120)
    fit = tcal.fit("linear", np.column_stack([GROUP, ~GROUP, other]), y, "mean")
    reduced = tcal.fit("linear", np.column_stack([GROUP, other]), y, "mean")
    np.testing.assert_allclose(fit.fitted, reduced.fitted)
    assert fit.unique is False
    (flat,) = fit.flat_directions
    np.testing.assert_allclose(flat / flat[0], [1, -1, -1, 0], atol=1e-12)
    np.testing.assert_allclose(fit.standard_errors, [np.nan] * 3 + [reduced.standard_errors[2]])
    assert "not unique" in repr(fit)


def test_collinearity_is_judged_at_the_precision_of_the_data():
    assert tcal.fit("linear", np.column_stack([X + 1e9, 3 * X]), X**2, "mean").unique is False
    years = np.arange(1990.0, 2030)
    cubic = tcal.fit("linear", years[:, None] ** [1, 2, 3], (years - 2010) ** 3, "mean")
    assert cubic.unique
    assert cubic.params[3] == pytest.approx(1)


def test_different_parameters_with_identical_predictions():
    fit = tcal.fit(Parametric(lambda b, x: (b[0] + b[1]) * x, [5, 0]), X, X, "mean")
    assert fit.params.sum() == pytest.approx(1)
    assert fit.objective == pytest.approx(0)
    np.testing.assert_allclose(fit.flat_directions / fit.flat_directions[0, 0], [[1, -1]])


def test_a_curved_set_of_minimisers():
    fit = tcal.fit(Parametric(lambda b, x: b[0] * b[1] * x, [1, 1]), X, 2 * X + GROUP, "mean")
    assert fit.unique is False
    assert np.isnan(fit.standard_errors).all()


@pytest.mark.parametrize("start", [0.5, 2, 50])
def test_risk_approaches_its_minimum_along_a_diverging_sequence(start):
    model = Parametric(lambda b, x: b[0] / (1 + b[0] ** 2), [start])
    fit = tcal.fit(model, [0], [0], "mean")
    assert (fit.status, fit.params[0]) == ("optimal", pytest.approx(0, abs=1e-9))
    away = tcal.fit(model, [0], [0], "mean", bounds=(1.5, None))
    assert away.status == "diverging"
    assert away.objective < 1e-10


@pytest.mark.parametrize("start", [0, 0.3, -7])
def test_separate_minima(start):
    fit = tcal.fit(Parametric(lambda b, x: b[0] ** 2, [start]), [0], [1], "mean")
    assert (fit.status, fit.unique) == ("optimal", False)
    np.testing.assert_allclose(sorted([*fit.params, *fit.alternatives[:, 0]]), [-1, 1])


@pytest.mark.parametrize(
    ("model", "x", "y", "loss"),
    [
        (Linear(link="logit"), X, GROUP, "log"),
        (Linear(link="logit"), X * 1e9 + 1e12, GROUP, "mean"),
        (Linear(link="logit"), [0, 1, 1, 2], [0, 0, 1, 1], "log"),
        (Linear(link="log"), GROUP, GROUP * RNG.poisson(3, 120), "poisson"),
        (Linear(link="log"), GROUP, GROUP * RNG.poisson(3e6, 120), "tweedie:1.5"),
        (Linear(link="log"), X, 0 * X, "poisson"),
        (Linear(link="log"), [0, 0, 0, 1, 1, 1], [0, 0, 5, 1, 2, 3], "median"),
        (Parametric(lambda b, x: 1 / b[0], [1]), [0], [0], "mean"),
        (Parametric(lambda b, x: np.exp(b[0]), [1]), [0], [-1], "mean"),
        (Parametric(lambda b, x: 1 / (1 + np.exp(-b[0] * x)), [0]), X, GROUP, "mean"),
    ],
)
def test_an_infimum_that_is_not_attained(model, x, y, loss):
    fit = tcal.fit(model, x, y, loss)
    assert fit.status == "diverging"
    assert np.isnan(fit.standard_errors).all()
    assert "not attained" in repr(fit)


def test_extreme_predictions_alone_are_no_divergence():
    x = np.append(X, [-200, 200])
    y = np.append(RNG.random(120) < 1 / (1 + np.exp(-X)), [0, 1])
    assert tcal.fit(Linear(link="logit"), x, y, "log").status == "optimal"
    assert tcal.fit(Linear(link="logit"), X, GROUP, "log", bounds=(-5, 5)).status == "optimal"
    hinge = Parametric(lambda b, x: np.maximum(b[0], 0), [1])
    assert tcal.fit(hinge, [0], [-1], "mean").status != "diverging"


def test_a_tolerance_stops_short_of_the_infimum():
    fit = tcal.fit(Linear(link="logit"), X, GROUP, "log", tolerance=0.05)
    assert fit.status == "approximate"
    assert 1e-3 < fit.objective <= fit.gap <= 0.05


def test_zero_one_loss():
    x, y, law = [0, 0, 1, 1], [0, 1, 0, 1], np.array([1, 3, 3, 1]) / 8
    four = {(a, b): [a, a, b, b] for a in (0, 1) for b in (0, 1)}
    selection = tcal.select(y, four, ZERO_ONE, weights=law)
    assert selection.selected == ((1, 0),)
    np.testing.assert_allclose(selection.risks, [1 / 2, 3 / 4, 1 / 4, 1 / 2])
    np.testing.assert_allclose(selection.excess_risks, [1 / 4, 1 / 2, 0, 1 / 4])
    fit = tcal.fit("linear", x, y, ZERO_ONE, weights=law)
    assert (fit.objective, fit.status, fit.unique) == (pytest.approx(1 / 4), "optimal", False)


def test_the_conditional_mean_and_the_excess_over_it():
    x, y, law = np.array([0, 0, 0, 1, 1]), [0, 2, 4, 2, 6], np.array([1, 2, 1, 2, 2]) / 8
    fit = tcal.fit("linear", x, y, "mean", weights=law)
    np.testing.assert_allclose(fit.predict([0, 1]), [2, 4])
    assert (fit.objective, fit.unique) == (pytest.approx(3), True)
    rival = 1.0 + 5 * x
    excess = tcal.select(y, [fit.fitted, rival], "mean", weights=law).excess_risks
    np.testing.assert_allclose(excess, [0, law @ (rival - fit.fitted) ** 2])


@pytest.mark.parametrize("functional", ["median", lambda z, y: (y < z) - 0.5])
def test_an_interval_of_medians(functional):
    absolute = tcal.Loss(functional, 2 * tcal.Lebesgue())
    fit = tcal.fit("constant", [0, 0], [0, 4], absolute, weights=[0.5, 0.5])
    assert (fit.objective, fit.status, fit.unique) == (pytest.approx(2), "optimal", False)
    np.testing.assert_allclose([fit.params[0], fit.alternatives[0, 0]], [0, 4], atol=1e-9)
    constants = {m: [m, m] for m in (-0.1, 0, 0.1, 0.7, 4, 4.1)}
    assert tcal.select([0, 4], constants, absolute).selected == (0, 0.1, 0.7, 4)


def test_uniqueness_of_a_constant_agrees_with_the_functional():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        y, weights = rng.integers(0, 9, 5), rng.integers(1, 3, 5)
        functional = ["median", "quantile:0.25", "huber:0.4"][seed % 3]
        value = tcal.evaluate(y, functional, weights=weights)
        fit = tcal.fit("constant", y, y, functional, weights=weights)
        assert fit.unique == (value.upper - value.lower < 1e-9), seed


def test_approximate_minimisation_over_reciprocals():
    reciprocals = {n: [1 / n] for n in range(1, 101)}
    assert tcal.select([0], reciprocals, "mean").selected == (100,)
    assert tcal.select([0], reciprocals, "mean", tolerance=1 / 4).selected == tuple(
        range(100, 1, -1)
    )


def test_select_takes_tables_and_infinite_risks():
    table = pd.DataFrame({"sure": [0.0, 1.0], "unsure": [0.5, 0.5]})
    selection = tcal.select([1, 0], table, "log")
    assert selection.best == "unsure"
    assert list(selection.excess_risks) == [np.inf, 0]
    assert tcal.select([1, 0], table.to_numpy(), "log").best == 1
    assert [label.get_text() for label in selection.plot().get_yticklabels()] == [
        "unsure",
        "sure (infinite)",
    ]
    with pytest.raises(tcal.InputError, match="at least one predictor"):
        tcal.select([1, 0], {}, "log")
