import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import QuantileRegressor

import tcal
from tcal.builtin import Linear, Newton, Parametric, Search, Simplex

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


def returning(params, status="optimal"):
    return Stub(lambda _: tcal.Solution(np.array(params, dtype=float), status, 0.0))


COUNTS = np.random.default_rng(1).poisson(np.exp(X / 2)) * 1.0
CONVEX = {
    "mean": ("linear", X, Y, "mean", {}),
    "huber": ("linear", X, Y, "huber:0.5", {}),
    "quantile": ("linear", X, Y, "quantile:0.9", {"weights": np.exp(X)}),
    "ties": ("linear", np.round(X), COUNTS, "median", {}),
    "level stretch": ("linear", [0, 0, 1, 1], [0, 1, 2, 5], "median", {}),
    "bare step": ("linear", X, Y, lambda z, y: (y < z) - 0.3, {}),
    "bounded": ("linear", X, Y, "mean", {"bounds": (None, [9, 1.5])}),
    "two bounds": (
        "linear",
        np.column_stack([X, np.sin(X), X**2]),
        Y,
        "expectile:0.9",
        {"bounds": ([-9, -9, 1, 0.2], 9)},
    ),
    "bounded kinks": ("linear", X, Y, "median", {"bounds": (None, [9, 1.5])}),
    "far origin": ("linear", 1e3 + X, 1e6 + Y, "median", {}),
    "poisson": (Linear(link="log"), X, COUNTS, "poisson", {}),
    "logistic": (Linear(link="logit"), X, Y > 1, "log", {}),
    "gamma": (Linear(link="log"), X, COUNTS + 1, "gamma", {}),
    "domain's edge": ("linear", X, COUNTS * (X > 0), "poisson", {}),
}


@pytest.mark.parametrize("case", CONVEX)
def test_the_certificate_tells_right_from_wrong_without_solving(case, monkeypatch):
    *arguments, options = CONVEX[case]
    best = tcal.fit(*arguments, **options)
    for own in (Newton, Search, Simplex):
        monkeypatch.delattr(own, "minimize")
    assert tcal.fit(*arguments, returning(best.params), **options).status == "optimal"
    for error in (1e-9, 1e-6, 1e-4, 1e-2, 1):
        moved = best.params + error * np.eye(len(best.params))[0]
        fit = tcal.fit(*arguments, returning(moved), **options)
        excess = fit.objective - best.objective
        assert fit.gap is None or fit.gap >= excess - 1e-15
        if excess > 2e-7 * best.objective:
            assert fit.status == "approximate"
        elif excess < 5e-9 * best.objective:
            assert fit.status == "optimal"


def test_the_right_answer_of_another_library_is_confirmed():
    exact = QuantileRegressor(quantile=0.8, alpha=0).fit(X[:, None], Y)
    fit = tcal.fit("linear", X, Y, "quantile:0.8", returning([exact.intercept_, *exact.coef_]))
    assert fit.status == "optimal"
    assert fit.gap < 1e-9


def test_a_kink_that_stops_every_axis_is_no_minimum():
    x, y = np.array([-1.0, 1, 1, 1, 2]), np.array([0.0, 0, 0, 0, 9])
    weights = [1, 9, 9, 9, 3]
    assert tcal.fit("linear", x, y, "median", returning([0, 0]), weights=weights).status == (
        "approximate"
    )


def test_a_saddle_is_no_minimum():
    product = Parametric(lambda b, x: b[0] * b[1] * x, [0, 0])
    assert "can fall by" in tcal.fit(product, X, Y, "mean", returning([0, 0], "local")).message


@pytest.mark.parametrize("loss", ["mean", "median"])
def test_a_local_minimum_is_confirmed_as_local(loss):
    wave = Parametric(lambda b, x: np.sin(b[0] * x), [-3])
    arguments = wave, X, np.sin(5 * X), loss
    found = tcal.fit(*arguments, "newton").params
    assert tcal.fit(*arguments, returning(found)).status == "local"
    assert tcal.fit(*arguments, returning(found + 0.01)).status == "approximate"


def test_a_plateau_is_no_minimum():
    loss = tcal.Loss("mean", tcal.Uniform(4, 5))
    assert "level" in tcal.fit("linear", X, Y, loss, returning([-99, 0], "local")).message


def test_separation_is_found_whatever_the_optimizer_says():
    fit = tcal.fit(Linear(link="logit"), X, X > 0, "log", returning([0, 1e4]))
    assert fit.status == "diverging"


@pytest.mark.parametrize(
    ("loss", "lacking"),
    [
        ("mean", {"relaxed"}),
        ("median", {"hessian", "relaxed"}),
        (tcal.Loss("mean", tcal.PointMass(1)), {"gradient", "hessian", "metric", "smoothed"}),
    ],
)
def test_a_capability_that_a_fit_lacks_is_none(loss, lacking):
    capabilities = {
        "gradient": tcal.HasGradient,
        "hessian": tcal.HasHessian,
        "metric": tcal.HasMetric,
        "linear": tcal.HasLinearStructure,
        "smoothed": tcal.HasSmoothing,
        "sampled": tcal.HasSampling,
        "relaxed": tcal.HasRelaxation,
        "scale": tcal.HasScale,
        "plateaus": tcal.HasShape,
    }
    problems = []
    record = Stub(lambda p: problems.append(p) or tcal.Solution(p.start, "failed"))
    tcal.fit("linear", X, Y, loss, record)
    assert {name for name in capabilities if getattr(problems[0], name) is None} == lacking
    assert {name for name, c in capabilities.items() if not problems[0].offers(c)} == lacking


def test_the_search_takes_a_problem_without_capabilities():
    problem = tcal.Problem(objective=lambda p: 1 + np.abs(p - [1, 2]).sum(), start=np.zeros(2))
    assert not Newton().supports(problem)
    np.testing.assert_allclose(Search().minimize(problem).params, [1, 2], atol=1e-5)
