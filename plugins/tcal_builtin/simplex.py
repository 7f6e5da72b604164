"""The exact optimizer for step functions: it states their programme, and judges the answer."""

import attrs
import numpy as np

from tcal import Array, Design, HasPenalty, Problem, Solution
from tcal_builtin.interior import interior_point
from tcal_builtin.programme import WIDE, Programme, merge_repeats
from tcal_builtin.screening import pilot, screen, solve
from tcal_builtin.traits import structure_of


@attrs.frozen
class Simplex:
    """Exact for a step function V with a linear model, the identity link and Lebesgue measure.

    Among several minimisers it returns the lowest.
    """

    standard_units = True

    def supports(self, problem: Problem, /) -> bool:
        if (linear := structure_of(problem)) is None:
            return False
        # With few parameters, or bounds, Newton's method serves a ridge better.
        wide = len(problem.start) >= WIDE and not np.isfinite(problem.bounds).any()
        return linear.kinks is not None or (wide and linear.kinks_beside_ridge is not None)

    def minimize(self, problem: Problem, /) -> Solution:
        linear = structure_of(problem)
        assert linear is not None
        X, kinks = linear.X, linear.kinks or linear.kinks_beside_ridge
        assert kinks is not None
        lows = kinks.tilt
        if len(kinks.knots) > 1:
            X = X.take(np.tile(np.arange(len(lows)), len(kinks.knots)))
            lows = np.pad(lows, (0, kinks.knots.size - len(lows)))
        if linear.kinks is None:
            return _under_ridge(problem, X, kinks.knots.ravel(), lows, kinks.jumps.ravel())
        leverages = X.squares(1)
        size = float(np.sqrt(leverages, out=leverages).mean())
        leverages /= size
        programme = Programme(
            X,
            kinks.knots.ravel(),
            lows,
            kinks.jumps.ravel(),
            np.maximum(leverages, 1e-6, out=leverages),
            np.zeros(X.shape[1]),
            problem.bounds,
            size,
        )
        with np.errstate(all="ignore"):
            programme = merge_repeats(programme)
            start = pilot(programme, problem.start, problem.rng)
            vertex = solve(programme, start, screen(programme, start))
        if vertex is None:
            return Solution(
                problem.start, "failed", message="The linear programme has no solution."
            )
        gap = programme.gap(vertex)
        rounding = programme.rounding(vertex.params) * float(programme.jumps @ programme.leverages)
        if gap > rounding and gap > 1e-9 * problem.objective(vertex.params):
            message = "The linear programme is too badly scaled to be solved exactly."
            return Solution(vertex.params, "approximate", gap, message)
        return Solution(vertex.params, "optimal", gap, "The linear programme is solved exactly.")


def _under_ridge(problem: Problem, X: Design, knots: Array, lows: Array, jumps: Array) -> Solution:
    penalised = problem.offers(HasPenalty)
    assert penalised is not None
    with np.errstate(all="ignore"):
        shares = np.clip(-lows / jumps, 0.01, 0.99)
        found = interior_point(
            X, knots, jumps, X.sums(lows), problem.start, shares, penalised.penalty.l2
        )
    if found is None:
        return Solution(problem.start, "failed", message="The interior-point method stalled.")
    return Solution(found[0], "optimal", message="The quadratic programme is solved.")
