"""Every built-in conforms, and each check fails on the fault that it is for."""

import attrs
import numpy as np
import pytest

import tcal
from tcal import testing
from tcal.builtin import Constant, Linear, LogOdds, Lp, Mean, Parametric, Quantile, Ratio

ARGUMENTS = {
    "quantile": ["0.07", "0.9"],
    "expectile": ["0.8"],
    "huber": ["1.345", "0.5,2"],
    "lp": ["1.001", "1.1", "1.5", "3"],
    "logcosh": ["0.01", "1"],
    "moment": ["2", "3"],
    "exceedance": ["0"],
    "shortfall": ["0.025", "0.9"],
    "tweedie": ["-1", "0.5", "1.5", "3"],
}


def own_specs(*kinds):
    entries = [e for e in tcal.registry().entries if e.provider == "tcal" and e.kind in kinds]
    return [f"{e.name}:{a}".rstrip(":") for e in entries for a in ARGUMENTS.get(e.name, [""])]


@pytest.mark.parametrize("loss", [*own_specs("functional", "loss"), Ratio(np.sin, np.square)])
def test_built_in_functionals_and_losses(loss):
    testing.check_loss(loss)


@pytest.mark.parametrize(
    "measure",
    [
        tcal.Lebesgue(),
        tcal.PointMass(1),
        tcal.Uniform(100, 101),
        tcal.Power(1.5),
        tcal.Density(np.abs),
        LogOdds(),
        2 * tcal.Uniform(-np.inf, 0) + tcal.PointMass(3),
    ],
)
def test_built_in_measures(measure):
    testing.check_measure(measure)


@pytest.mark.parametrize(
    "model",
    [
        *own_specs("model"),
        Constant(),
        Linear(link="log"),
        Linear(intercept=False, link="logit"),
        Parametric(lambda p, X: p[0] * X[:, 0] ** p[1], [1, 1]),
    ],
)
def test_built_in_models(model):
    testing.check_model(model)


@pytest.mark.parametrize("optimizer", own_specs("optimizer"))
def test_built_in_optimizers(optimizer):
    testing.check_optimizer(optimizer)


def test_a_v_for_positive_outcomes():
    testing.check_functional(lambda z, y: np.log(z / y), y=[0.5, 1, 30])


def test_a_narrow_domain():
    testing.check_loss(tcal.Loss("mean", tcal.Density(np.ones_like, tcal.Interval(0, 0.05))))


def test_a_fault_on_a_small_scale():
    doubled = altered(Mean(), closed_form_loss=lambda self, z, y, _: (z - y) ** 2)
    with pytest.raises(AssertionError, match="under Lebesgue"):
        testing.check_functional(doubled, y=[1e-6, 2e-6, 5e-6])


def altered(original, **members):
    """The object with some of its members replaced."""
    kind = type("Altered", (type(original),), members)
    return kind(*attrs.astuple(original, recurse=False))


@pytest.mark.parametrize(
    ("functional", "message"),
    [
        (lambda z, y: y - z, "must be increasing"),
        (lambda z, y: (z - y) * np.exp(-((z - y) ** 2)), "must be increasing"),
        (lambda z, y: (y <= z) - 0.5, "not left-continuous"),
        (lambda z, y: z - y + (z >= 1), "not left-continuous"),
        (altered(Lp(2), domain=tcal.Interval(100, 200), __call__=lambda _, z, y: y - z), "increas"),
        (altered(Lp(2), default_measure=altered(tcal.Lebesgue(), density=np.negative)), "negative"),
        (altered(Mean(), pieces=lambda self, y: tcal.Pieces(0.0, [-y], [1.0])), "anchor"),
        (lambda z, y: z - y.mean(), "not elementwise"),
        (lambda z, y: np.log(z / y), "NaN"),
        (altered(Quantile(0.5), right_limit=lambda self, z, y: self(z, y)), "right_limit"),
        (altered(Mean(), __call__=lambda self, z, y: 2 * (z - y)), "right_limit|pieces"),
        (altered(Lp(2), pieces=lambda self, y: tcal.Pieces(y, [0], [2])), "pieces disagree"),
        (altered(Lp(3), slope=lambda self, z, y: np.abs(z - y)), "slope disagrees"),
        (altered(Lp(2), closed_form_loss=lambda self, z, y, _: (z - y) ** 2 / 2), "under Uniform"),
        (altered(Mean(), total_loss=lambda self, z, y, w, _: np.sum((z - y) ** 2)), "not the sum"),
        (
            altered(
                Mean(), total_loss=lambda s, z, *a: Mean.total_loss(s, np.where(z == z, z, 0), *a)
            ),
            "hides a value",
        ),
    ],
)
def test_faulty_functionals(functional, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_functional(functional)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"density": lambda self, eta: eta}, "negative"),
        ({"atoms": [(0, -1)]}, "positive mass"),
        ({"support": tcal.Interval(0, 1)}, "outside the declared support"),
        ({"mass": lambda self, a, b: np.abs(b - a)}, "mass is not"),
        ({"moment": lambda self, a, b: (b**2 - a**2) / 2}, "moment is not"),
    ],
)
def test_faulty_measures(members, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_loss(tcal.Loss("mean", altered(tcal.Lebesgue(), **members)))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"jacobian": lambda self, p, X: 2 * self.design(X)}, "jacobian disagrees"),
        ({"predict": lambda self, p, X: self.design(X) @ p + X.mean()}, "other rows"),
        ({"parameter_names": lambda self, columns: columns}, "one name a parameter"),
        ({"bounds": lambda self, X: (np.ones(3), np.ones(3))}, "outside the bounds"),
    ],
)
def test_faulty_models(members, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_model(altered(Linear(), **members))


@attrs.frozen
class Pretender:
    answer: object

    def supports(self, problem):
        return problem.hessian is not None

    def minimize(self, problem):
        return self.answer(problem)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda problem: tcal.Solution(problem.start, "optimal"), "claims the status"),
        (lambda problem: tcal.Solution(problem.start, "approximate", gap=0.1), "claims a gap"),
        (lambda problem: tcal.Solution(problem.start, "failed"), "solves none"),
        (lambda problem: tcal.Solution(np.array([1.0, -2.0]), "optimal"), "leaves the bounds"),
    ],
)
def test_faulty_optimizers(answer, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_optimizer(Pretender(answer))


def test_a_value_range_that_v_leaves_is_found():
    class Capped:
        def __call__(self, z, y):
            return np.clip(z - y, -1, 2)

        def value_range(self, z):
            return -1.0, 1.0

    with pytest.raises(AssertionError, match="leaves its value_range"):
        testing.check_functional(Capped())
