import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import tcal


def full_programme(X, y, weights, level, bounds=None):
    """The least mean pinball loss, from the textbook primal programme."""
    design, identity = np.column_stack([np.ones(len(y)), X]), sparse.eye_array(len(y))
    size = design.shape[1]
    solution = linprog(
        np.concatenate([np.zeros(size), weights * level, weights * (1 - level)]),
        A_eq=sparse.hstack([sparse.csr_array(design), identity, -identity]),
        b_eq=y,
        bounds=(bounds or [(None, None)] * size) + [(0, None)] * (2 * len(y)),
    )
    residuals = y - design @ solution.x[:size]
    return np.average(np.maximum(level * residuals, (level - 1) * residuals), weights=weights)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(1, 40), rng.integers(1, 5)
    X = rng.integers(0, 3, (n, p)) if seed % 2 else rng.normal(size=(n, p)).round(1)
    y = rng.integers(0, 5, n) if seed % 3 else rng.standard_cauchy(n) + X.sum(axis=1)
    weights = [np.ones(n), rng.integers(1, 4, n), rng.lognormal(0, 3, n)][rng.integers(3)]
    bounds = [(None, None) if rng.random() < 0.4 else (-0.3, 0.2) for _ in range(p + 1)]
    return X, y, weights, rng.choice([0.02, 0.1, 0.25, 0.5, 0.9]), None if seed % 5 else bounds


def test_500_small_problems_reach_the_full_programme():
    for seed in range(500):
        X, y, weights, level, bounds = problem = random_problem(seed)
        fit = tcal.fit("linear", X, y, f"quantile:{level}", weights=weights, bounds=bounds)
        assert fit.status == "optimal"
        reached = tcal.score(y, fit.predict(X), fit.loss, weights=weights)
        assert reached == pytest.approx(full_programme(*problem), rel=1e-9, abs=1e-12), seed


def test_smoothing_reaches_the_programme():
    for seed in range(30):
        X, y, weights, level, bounds = problem = random_problem(seed)
        loss = f"quantile:{level}"
        fit = tcal.fit("linear", X, y, loss, "newton", weights=weights, bounds=bounds)
        excess = fit.objective - full_programme(*problem)
        assert excess <= min(1e-9, np.inf if fit.gap is None else fit.gap + 1e-13), seed


def test_row_order_does_not_choose_among_minimisers():
    for seed in range(40):
        X, y, weights, level, _ = random_problem(seed)
        first, second = (
            tcal.fit("linear", X[::way], y[::way], f"quantile:{level}", weights=weights[::way])
            for way in (1, -1)
        )
        np.testing.assert_allclose(first.params, second.params, atol=1e-8)


@pytest.mark.parametrize("kind", ["plain", "zero-inflated", "discrete", "rare dummy", "extreme"])
def test_setting_rows_aside_stays_exact(kind):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(2500, 2)), rng.integers(1, 4, 2500)
    y = X[:, 0] + rng.standard_t(2, 2500)
    if kind == "zero-inflated":
        y = np.maximum(y - 1, 0)
    if kind == "discrete":
        X, y = X.round(), y.round()
    if kind == "rare dummy":
        X[:, 1] = np.arange(2500) < 3
    level = 0.995 if kind == "extreme" else 0.3
    fit = tcal.fit("linear", X, y, f"quantile:{level}", weights=weights)
    assert fit.optimizer == "Simplex"
    assert fit.objective == pytest.approx(full_programme(X, y, weights, level), rel=1e-9)


@pytest.mark.parametrize("functional", ["quantile:0.9", lambda z, y: (y < z) - 0.9])
@pytest.mark.parametrize(
    ("y_unit", "x_unit", "x_origin"), [(1, 1, 0), (1e-8, 1, 0), (1, 1e12, 0), (1, 1, 1e9)]
)
def test_units_in_a_fit(functional, y_unit, x_unit, x_origin):
    x, y = np.arange(1, 9) * x_unit + x_origin, np.array([1, 3, 2, 5, 4, 9, 6, 8]) * y_unit
    fit = tcal.fit("linear", x, y, functional)
    assert fit.params[1] == pytest.approx(1.5 * y_unit / x_unit, rel=1e-12, abs=0)
    assert fit.params[0] / y_unit == pytest.approx(-1.5 * x_origin, rel=1e-12, abs=1e-12)


def test_a_light_row_far_out_makes_no_tie():
    rng = np.random.default_rng(0)
    for _ in range(10):
        X, y, weights = rng.normal(size=(14, 2)), rng.normal(size=14), rng.lognormal(0, 8, 14)
        X[0], weights[0] = 1e7 * X[0], 1e-7 * weights.min()
        assert tcal.fit("linear", X, y, "median", weights=weights).unique


def test_tied_design():
    fit = tcal.fit("linear", [1, 3, 3, 3], [2, 0, 1, 2], "quantile:0.9")
    assert 4 * fit.objective == pytest.approx(0.3)


def test_a_step_function_with_two_knots_declared_or_bare():
    class Tolerant(tcal.PiecewiseLinearFunctional):
        def pieces(self, y):
            return tcal.Pieces(y, values=[-1, 0, 1], slopes=[0, 0, 0], knots=[y - 1, y + 1])

    rng = np.random.default_rng(2)
    x = rng.normal(size=60)
    y = x + 2 * rng.normal(size=60)
    # max(|r| − 1, 0) is (|r − 1| + |r + 1|)/2 − 1.
    least = 2 * full_programme(np.tile(x, 2), np.append(y - 1, y + 1), np.ones(120), 0.5) - 1
    for functional in (Tolerant(), lambda z, y: 1.0 * (y - 1 < z) + (y + 1 < z) - 1):
        assert tcal.fit("linear", x, y, functional).objective == pytest.approx(least, rel=1e-8)


@pytest.mark.parametrize("floor", [-np.inf, 0])
def test_many_rows_meet_the_condition_for_a_minimum(floor):
    rng = np.random.default_rng(4)
    x = rng.normal(size=250_000)
    y = np.maximum(x + rng.standard_t(2, len(x)), floor)
    fit = tcal.fit("linear", x, y, "quantile:0.2")
    residuals = y - fit.predict(x)
    residuals[np.abs(residuals) < 1e-11] = 0
    for angle in np.linspace(0, 2 * np.pi, 24):
        moves = np.cos(angle) + np.sin(angle) * x
        above = np.where(residuals == 0, moves > 0, residuals < 0)
        assert (above - 0.2) @ moves >= 0


@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize("ratio", [1e8, 1e12, 1e18])
def test_one_heavy_row_pins_the_line_and_the_others_turn_it(n, ratio):
    rng = np.random.default_rng(1)
    x = rng.normal(size=n)
    y = x + rng.normal(size=n)
    # Through row 0, the best slope is a weighted median of the slopes to the other rows.
    slopes, pulls = (y[1:] - y[0]) / (x[1:] - x[0]), np.abs(x[1:] - x[0])
    order = np.argsort(slopes)
    slope = slopes[order][np.searchsorted(np.cumsum(pulls[order]), pulls.sum() / 2)]
    fit = tcal.fit("linear", x, y, "median", weights=np.append(ratio, np.ones(n - 1)))
    np.testing.assert_allclose(fit.params, [y[0] - slope * x[0], slope], rtol=1e-9)
    assert (fit.status, fit.unique) == ("optimal", True)
