"""Ridge, lasso and elastic net, beside scikit-learn and the conditions for a minimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import ElasticNet, PoissonRegressor, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV

import tcal
from rating_tables import dummies, table
from tcal import Penalty
from tcal.builtin import Linear, Parametric
from tcal.sklearn import Regressor

FRAME, SIGNAL = table(3000, levels=(45, 4))
CODED = dummies(FRAME)[:, 1:]


def sample(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    signal = X[:, :3] @ [1, -0.7, 0.5]
    return X * rng.uniform(0.5, 3, columns) + 5, signal + rng.normal(size=rows), rng.random(rows)


def whole(peer):
    return np.append(peer.intercept_, peer.coef_)


@pytest.mark.parametrize("shape", [(200, 8), (40, 150)])
@pytest.mark.parametrize(("l1", "l2"), [(0.3, 0), (0.02, 0), (0.2, 0.1), (0, 0.1)])
def test_least_squares(shape, l1, l2):
    X, y, w = sample(*shape)
    peer = Ridge(l2 * w.sum())
    if l1:
        peer = ElasticNet(l1 / 2 + l2, l1_ratio=l1 / (l1 + 2 * l2), tol=1e-13, max_iter=10**6)
    expected = whole(peer.fit(X, y, sample_weight=w))
    fit = tcal.fit("linear", X, y, "mean", weights=w, penalty=Penalty(l1, l2))
    assert fit.status == "optimal"
    assert_allclose(fit.params, expected, atol=1e-7)
    assert np.array_equal(fit.params == 0, expected == 0)


@pytest.mark.parametrize("shape", [(200, 8), (40, 150), None])
def test_a_quantile_under_a_lasso(shape):
    X, y, w = sample(*shape or (3000, 3))
    frame, X, y, l1 = (X, X, y, 0.08) if shape else (FRAME, CODED, y + 3 * SIGNAL, 2e-3)
    peer = QuantileRegressor(quantile=0.8, alpha=l1).fit(X, y, sample_weight=w)
    least = tcal.score(y, peer.predict(X), "quantile:0.8", weights=w) + l1 * abs(peer.coef_).sum()
    fit = tcal.fit("linear", frame, y, "quantile:0.8", weights=w, penalty=Penalty(l1))
    assert (fit.status, fit.objective) == ("optimal", pytest.approx(least, 1e-10))
    assert np.array_equal(fit.params == 0, abs(whole(peer)) < 1e-12)
    assert 0 < np.count_nonzero(fit.params == 0) < X.shape[1]


@pytest.mark.parametrize("shape", [(60, 8), (30, 70)])
def test_a_quantile_under_an_elastic_net_reaches_its_dual_bound(shape):
    (X, y, _), l1, l2 = sample(*shape), 0.1, 0.05
    X = X - X.mean(axis=0)

    def dual(a):
        kept = np.sign(pull := X.T @ a / len(y)) * np.maximum(abs(pull) - l1, 0)
        return kept @ kept / (4 * l2) - a @ y / len(y), (X @ kept / (2 * l2) - y) / len(y)

    balanced = optimize.LinearConstraint(np.ones(len(y)), 0, 0)
    options = {"bounds": [(-0.3, 0.7)] * len(y), "constraints": balanced, "tol": 1e-14}
    bound = optimize.minimize(dual, 0 * y, jac=True, options={"maxiter": 999}, **options)
    fit = tcal.fit("linear", X, y, "quantile:0.7", penalty=Penalty(l1, l2))
    assert (fit.status, fit.objective) == ("optimal", pytest.approx(-bound.fun, 1e-7))
    assert np.array_equal(fit.params[1:] == 0, abs(X.T @ bound.x / len(y)) < l1)


def test_poisson_with_factors_and_a_level_without_events():
    exposure = np.random.default_rng(0).uniform(0.2, 2, 3000)
    y = np.random.default_rng(1).poisson(exposure * np.exp(SIGNAL)) * (FRAME["f0"] != "l0003")
    peer = PoissonRegressor(alpha=1e-3, solver="newton-cholesky", tol=1e-12)
    peer.fit(CODED, y / exposure, sample_weight=exposure)
    options = {"offset": np.log(exposure), "penalty": Penalty(l2=1e-3 * exposure.mean())}
    fit = tcal.fit(Linear(link="log"), FRAME, y, "poisson", **options)
    assert_allclose(fit.params, whole(peer), atol=1e-8)
    assert (fit.status, fit.unique) == ("optimal", True)
    assert fit.gap < 1e-9


@pytest.mark.parametrize("shape", [(200, 8), (40, 100)])
@pytest.mark.parametrize(
    ("link", "loss", "outcomes"),
    [
        ("log", "gamma", np.exp),
        ("log", "tweedie:1.5", lambda y: y.clip(min=0)),
        ("logit", "log", lambda y: (y > 0) * 1.0),
        ("identity", "huber:0.5", np.array),
        ("identity", "expectile:0.9", np.array),
        ("identity", lambda z, y: np.arctan(z - y), np.array),
        ("logit", "brier", lambda y: (y > 0) * 1.0),
    ],
)
def test_every_loss_meets_the_conditions_for_a_minimum(shape, link, loss, outcomes):
    X, y, _ = sample(*shape)
    model, y, l1 = Linear(link=link), outcomes(y), 0.06
    fit = tcal.fit(model, X, y, loss, "newton", penalty=Penalty(l1))
    design = np.column_stack([np.ones(len(y)), X])
    t, predict = design @ fit.params, model.inverse_link or np.array
    up, down = (fit.loss.per_row(y, predict(t + step)) for step in (1e-6, -1e-6))
    slopes = (up - down) / 2e-6 @ design / len(y)
    zero, signs = fit.params == 0, np.append(0, np.sign(fit.params[1:]))
    assert fit.status == ("local" if loss == "brier" else "optimal")
    assert_allclose(slopes[~zero], -l1 * signs[~zero], atol=1e-6)
    assert np.all(abs(slopes[zero]) <= l1 + 1e-6)
    assert shape[1] < shape[0] or zero.sum() >= shape[1] - shape[0]


def test_bounds_a_nonlinear_model_and_a_point_mass():
    X, y, _ = sample(200, 4)
    positive = [(None, None), *[(0, None)] * 4]
    peer = ElasticNet(0.1, l1_ratio=1, positive=True, tol=1e-13).fit(X, y)
    fit = tcal.fit("linear", X, y, "mean", penalty=Penalty(0.2), bounds=positive)
    assert_allclose(fit.params, whole(peer), atol=1e-8)

    curve = Parametric(lambda b, x: b[0] + np.sinh(b[1]) * x, {"intercept": 0, "slope": 1})
    flat = tcal.fit(curve, X[:, 3], y, "mean", penalty=Penalty(5))
    assert flat.params.tolist() == [pytest.approx(y.mean()), 0]
    stepped = tcal.Loss("mean", tcal.PointMass(0))
    assert tcal.fit("linear", X[:, 3], y, stepped, penalty=Penalty(50)).params[1] == 0


def test_a_third_partys_answer_is_judged_with_the_penalty():
    X, y, _ = sample(200, 8)

    class Lasso:
        def __init__(self, alpha):
            self.peer = ElasticNet(alpha, l1_ratio=1, tol=1e-13)

        def supports(self, problem):
            return True

        def minimize(self, problem):
            return tcal.Solution(whole(self.peer.fit(X, y)), "optimal")

    fits = [tcal.fit("linear", X, y, "mean", Lasso(a), penalty=Penalty(0.3)) for a in (0.15, 0.01)]
    assert [fit.status for fit in fits] == ["optimal", "approximate"]
    assert fits[1].gap >= fits[1].objective - fits[0].objective


def test_it_says_that_it_has_no_errors():
    X, y, _ = sample(200, 4)
    fit = tcal.fit("linear", X, y, "mean", penalty=Penalty(l2=1))
    assert np.isnan(fit.standard_errors).all()
    assert "No standard errors. A penalised estimate" in repr(fit)
    with pytest.raises(tcal.InputError, match="other rows"):
        fit.calibration_test()
    assert tcal.fit("linear", X, y, "mean", penalty=Penalty()).why_no_errors is None


def test_a_search_over_penalties():
    X, y, _ = sample(60, 40)
    grid = {"penalty": [Penalty(l1) for l1 in (1e-3, 0.3, 100)]}
    search = GridSearchCV(Regressor("mean"), grid, cv=3).fit(X, y)
    assert search.best_params_["penalty"] == Penalty(0.3)


def test_bad_penalties():
    with pytest.raises(tcal.InputError, match="l1 must be"):
        Penalty(-1)
    with pytest.raises(tcal.InputError, match="penalty must be Penalty"):
        tcal.fit("linear", [0, 1], [0, 1], "mean", penalty=0.1)
