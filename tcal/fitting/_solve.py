"""Run an optimizer, and decide what its answer is worth."""

import attrs
import numpy as np

from tcal._engine import functional_value, registry
from tcal.core import (
    Array,
    HasGradient,
    HasHessian,
    HasLinearStructure,
    HasShape,
    InputError,
    Optimizer,
    Problem,
    Solution,
)
from tcal.fitting._divergence import runs_off
from tcal.fitting._predictor import LinearPredictor
from tcal.fitting._risk import Risk

_MOST_CELLS = 64
_RUNS_OFF = (
    "The infimum is not attained: the loss keeps falling as the parameters run off, as under "
    "separation. The predictions are near their limit, but the parameters mean nothing. Bound "
    "them, or drop the columns that separate."
)


def minimize_automatically(problem: Problem) -> tuple[Optimizer, Solution]:
    """The answer of the first of tcal's optimizers that suits the problem and does not fail."""
    answers = []
    for optimizer in registry().automatic_optimizers():
        suits = _is_convex(problem) or not getattr(optimizer, "local", False)
        if suits and optimizer.supports(problem):
            answers.append((optimizer, optimizer.minimize(problem)))
            if answers[-1][1].status != "failed":
                return answers[-1]
    if not answers:
        raise InputError("No built-in optimizer is installed. Pass one as optimizer=.")
    return answers[0]


def minimize_with(optimizer: Optimizer, problem: Problem) -> Solution:
    """The optimizer's answer, with parameters that are finite and within the bounds."""
    name = type(optimizer).__name__
    start, (lower, upper) = problem.start.copy(), np.array(problem.bounds)
    if not optimizer.supports(problem):
        found = problem.offers(HasLinearStructure)
        lacks = {
            "no gradient (its measure has atoms)": not problem.offers(HasGradient),
            "no Hessian": not problem.offers(HasHessian),
            "no form as a linear programme": not (found and found.linear.kinks),
            "no known convexity": not _is_convex(problem),
            "bounds": np.isfinite(problem.bounds).any(),
        }
        traits = ", ".join(trait for trait, holds in lacks.items() if holds)
        raise InputError(
            f"The optimizer {name} does not support this problem"
            f'{traits and ", which has "}{traits}. Use optimizer="auto".'
        )
    solution = optimizer.minimize(problem)
    if not isinstance(solution, Solution) or np.shape(solution.params) != start.shape:
        raise InputError(
            f"The optimizer {name} must return a Solution with {len(start)} parameters, but "
            f"returned {solution!r:.200}."
        )
    params = np.array(solution.params, dtype=float)
    inside = np.clip(params, lower, upper)
    if not (np.isfinite(params).all() and np.allclose(params, inside, rtol=1e-12, atol=0)):
        fault = f"{name} returned {params}, which is not finite or breaks the bounds."
        return Solution(start, "failed", message=f"{fault} These are the starting parameters.")
    return attrs.evolve(solution, params=inside)


def is_own(optimizer: Optimizer) -> bool:
    return any(type(optimizer) is type(own) for own in registry().automatic_optimizers())


def judged(risk: Risk, solution: Solution, start: Array, tolerance: float) -> Solution:
    """The solution, with what holds whoever found it: divergence and lower bounds."""
    theta, value = solution.params, risk.objective(solution.params)
    if not np.isfinite(value):
        message = f"The loss is infinite at these parameters. {solution.message}".strip()
        return Solution(theta, "failed", message=message)
    if solution.status == "failed":
        return solution
    gap = solution.gap
    if solution.status != "optimal" and (floor := _floor(risk, theta)) is not None:
        gap = min(max(value - floor, 0.0), np.inf if gap is None else gap)
    if gap is None and value <= tolerance:
        gap = value
    if solution.status == "diverging" or runs_off(risk, theta, start):
        return Solution(theta, "diverging", gap, _RUNS_OFF)
    if solution.status == "optimal":
        return solution
    least = value if gap is None else gap
    if least <= max(risk.noise(theta), 1e-20 * risk.terms.loss_unit):
        message = "No predictions can do better on these rows."
        return attrs.evolve(solution, status="optimal", gap=least, message=message)
    return attrs.evolve(solution, gap=gap)


def _is_convex(problem: Problem) -> bool:
    return (shape := problem.offers(HasShape)) is not None and shape.convex


def _floor(risk: Risk, theta: Array) -> float | None:
    """The least loss of any predictor, where X takes few values: predict T of each cell."""
    predictor, loss = risk.predictor, risk.terms.loss
    linear = isinstance(predictor, LinearPredictor)
    if predictor.offset is not None or (linear and risk.design(theta).is_sparse):
        return None
    X = predictor.design.dense() if isinstance(predictor, LinearPredictor) else predictor.X
    X = X.reshape(len(risk), -1)
    if not X.size or len(np.unique(X[: 4 * _MOST_CELLS, -1])) > _MOST_CELLS:
        return None
    cells, codes = np.unique(X, axis=0, return_inverse=True)
    if len(cells) > _MOST_CELLS or len(cells) == len(risk):
        return None
    best = np.empty(len(risk))
    for cell in range(len(cells)):
        rows = np.flatnonzero(codes.ravel() == cell)
        shares = None if risk.shares is None else risk.shares[rows]
        best[rows] = functional_value(loss.bound.take(rows), shares)
    if not risk.terms.admits(best):
        return None
    return float(risk.weighted(loss.per_row(best)).sum())
