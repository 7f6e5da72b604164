import numpy as np
import pytest
from scipy.optimize import minimize

import tcal
from tcal.builtin import Linear, Parametric

RNG = np.random.default_rng(0)
X = RNG.normal(size=150)
Y = 1 + 2 * X + RNG.normal(size=150)


class Stub:
    """An optimizer from a function of the problem."""

    def __init__(self, minimize):
        self.minimize = minimize

    def supports(self, problem):
        return True


def nelder_mead(problem):
    bounds, options = np.transpose(problem.bounds), {"xatol": 1e-9, "fatol": 1e-14}
    found = minimize(
        problem.objective, problem.start, method="Nelder-Mead", bounds=bounds, options=options
    )
    return tcal.Solution(found.x, "optimal")


def test_an_optimizer_needs_only_the_objective():
    fit = tcal.fit("linear", X, Y, "mean", Stub(nelder_mead), start=[1, 1])
    assert fit.status == "optimal"
    np.testing.assert_allclose(fit.params, np.polyfit(X, Y, 1)[::-1], atol=1e-6)
    assert np.isfinite(fit.standard_errors).all()


@pytest.mark.parametrize("claim", ["optimal", "local"])
@pytest.mark.parametrize("loss", ["mean", "median", tcal.Loss("mean", tcal.PointMass(1))])
def test_a_false_claim_is_withdrawn(loss, claim):
    fit = tcal.fit("linear", X, Y, loss, Stub(lambda p: tcal.Solution(p.start, claim, 0.0)))
    assert fit.status == "approximate"
    assert fit.params[1] == 0
    assert fit.gap is None or fit.gap > 0.1
    assert "can fall by" in fit.message


def test_a_claim_of_global_optimality_needs_a_certificate():
    fit = tcal.fit(Linear(link="log"), X, np.exp(Y / 4), "mean", Stub(nelder_mead), start=[1, 1])
    assert fit.status == "local"


@pytest.mark.parametrize("params", [[np.nan, 0], [0, 7], [-1, 0]])
def test_unusable_parameters_fail(params):
    optimizer = Stub(lambda _: tcal.Solution(np.array(params), "optimal"))
    assert (
        tcal.fit("linear", X, np.exp(Y), "gamma", optimizer, bounds=(None, [99, 5])).status
        == "failed"
    )


def test_a_wrong_answer_names_the_optimizer():
    with pytest.raises(tcal.InputError, match="Stub must return a Solution"):
        tcal.fit("linear", X, Y, "mean", Stub(lambda p: p.start))


@pytest.mark.parametrize("loss", ["huber:1", "gamma", "tweedie:3"])
@pytest.mark.parametrize(
    "model", [Linear(link="log"), Parametric(Linear(link="log").predict, [0, 0])]
)
def test_the_problems_derivatives_agree_with_its_objective(model, loss):
    def check(problem):
        at, steps = np.array([0.1, 0.4]), 1e-6 * np.eye(2)
        for outer, inner in (
            (problem.gradient, problem.objective),
            (problem.hessian, problem.gradient),
        ):
            differences = [(inner(at + step) - inner(at - step)) / 2e-6 for step in steps]
            np.testing.assert_allclose(outer(at), differences, rtol=1e-3, atol=1e-6)
        return tcal.Solution(at, "failed")

    assert tcal.fit(model, X, np.exp(Y / 4), loss, Stub(check)).status == "failed"


@pytest.mark.parametrize("functional", ["mean", "quantile:0.7"])
@pytest.mark.parametrize("eta", [-2, 1, 3.5])
def test_an_elementary_loss_reaches_the_best_split(functional, eta):
    loss = tcal.Loss(functional, tcal.PointMass(eta))
    splits = [eta + side * (X - cut + 1e-9) for cut in [*X, 99] for side in (-1, 1)]
    best = min(tcal.score(Y, z, loss) for z in splits)
    assert tcal.fit("linear", X, Y, loss).objective == pytest.approx(best)


@pytest.mark.parametrize(
    "measure",
    [tcal.Uniform(3, 3.5), tcal.Uniform(-np.inf, -1), tcal.Uniform(0, 1) + tcal.PointMass(3)],
)
def test_a_narrow_loss_does_as_well_as_a_grid(measure):
    loss = tcal.Loss("mean", measure)
    grid = [(a, b) for a in np.linspace(-3, 5, 33) for b in np.linspace(0, 6, 25)]
    best = min(tcal.score(Y, a + b * X, loss) for a, b in grid)
    assert tcal.fit("linear", X, Y, loss).objective <= best * (1 + 1e-9)


def test_newton_does_not_call_a_plateau_a_minimum():
    fit = tcal.fit("linear", X, Y, tcal.Loss("mean", tcal.Uniform(4, 5)), "newton")
    assert fit.status == "approximate"


def test_the_search_leaves_a_local_minimum():
    wave = Parametric(lambda b, x: np.sin(b[0] * x), [-3])
    y = np.sin(5 * X)
    assert tcal.fit(wave, X, y, "mean", "newton").objective > 0.1
    assert tcal.fit(wave, X, y, "mean", bounds=(-8, 8)).params[0] == pytest.approx(5)
