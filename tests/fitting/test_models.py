import numpy as np
import pytest

import tcal
from tcal._engine._models import closed_under_shifts, jacobian
from tcal.builtin import Constant, Linear, Parametric

X = np.random.default_rng(0).normal(size=(20, 2))


@pytest.mark.parametrize("link", ["identity", "log", "logit"])
def test_declared_jacobian_agrees_with_differences(link):
    model, params = Linear(link=link), np.array([0.3, -0.5, 0.0])
    bare = Parametric(model.predict, params)
    np.testing.assert_allclose(jacobian(bare, params, X), model.jacobian(params, X), atol=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
@pytest.mark.parametrize("rate", [0.0, 0.7])
def test_differences_do_not_depend_on_units(unit, rate):
    x, params = np.linspace(1, 2, 9) * unit, np.array([2.0, rate / unit])
    model = Parametric(lambda b, x: b[0] * np.exp(b[1] * x), params)
    expected = np.exp(params[1] * x)[:, None] * np.column_stack([np.ones(9), 2 * x])
    np.testing.assert_allclose(jacobian(model, params, x), expected, rtol=1e-7)


def test_differences_stay_within_bounds():
    def function(b, x):
        assert b[0] >= 1
        return b[0] ** 2 * x

    found = jacobian(Parametric(function, [1]), np.ones(1), X[:, 0], (np.ones(1), np.full(1, 9)))
    np.testing.assert_allclose(found, 2 * X[:, :1], rtol=1e-8)


def test_which_models_are_closed_under_shifts():
    dummies = np.column_stack([X[:, 0] > 0, X[:, 0] <= 0]) * 1.0
    assert closed_under_shifts(Linear(), X)
    assert closed_under_shifts(Constant(), X)
    assert closed_under_shifts(Linear(intercept=False), dummies)
    assert not closed_under_shifts(Linear(intercept=False), X)
    assert not closed_under_shifts(Linear(link="log"), X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Linear(link="probit"), "link must be one of"),
        (lambda: Linear().predict(np.ones(2), X), "needs 3 parameters"),
        (lambda: Parametric(np.dot, [np.nan]), "start must hold"),
        (lambda: tcal.fit(Parametric(lambda b, x: x, [1]), X, X[:, 0], "mean"), "one prediction"),
        (
            lambda: tcal.fit(Parametric(lambda b, x: np.log(b[0]), [0]), X, X[:, 0], "mean"),
            "Pass a start=",
        ),
    ],
)
def test_bad_models_are_named(call, message):
    with pytest.raises(tcal.InputError, match=message):
        call()
