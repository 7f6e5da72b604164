"""One step of Newton's method: its direction within the bounds, and its length.

The line search follows the gradient, which needs V alone and stays accurate where differences of
the objective drown in rounding.
"""

import math
from collections.abc import Callable

import numpy as np

from tcal import Array, HasMetric, Problem, factorise
from tcal_builtin.lasso import lasso_step
from tcal_builtin.traits import gradient_of, is_convex, lasso_of, scale_of

_DAMPING = 1e-4
"""The share of the metric that is added to a Hessian which is not positive definite."""
_LONGEST_CONVEX, _LONGEST_OTHER = 1e3, 16.0
"""In Newton steps. Without convexity, a long step may cross into another valley."""
_VALUE_ROUNDING = 1e-14
"""A rise of the objective by this share is none."""
_MOST_RETREATS = 40
"""Each divides the step by three, so these take it below the parameters' last digit."""

# Slopes along a step, as shares of the first one's size.
_LEVELLED = -0.4
"""A slope above this has given most of the gain that the line has."""
_NEAR_ZERO = 0.02
"""How far the full step may overshoot, and how far short of zero an interpolation aims."""
_NARROWEST = 1e-13
"""A bracket this short, as a share of its end, holds a kink."""
_MOST_TRIALS = 60


def newton_step(
    problem: Problem, params: Array, gradient: Array, hessian: Array | None
) -> tuple[Array, bool]:
    """The Newton step in the parameters that no bound holds, and whether the Hessian served."""
    if (l1 := lasso_of(problem)) is not None:
        return _step_under_lasso(problem, params, gradient, hessian, l1)
    lower, upper = problem.bounds
    at_lower, at_upper = params <= lower, params >= upper
    inside = not np.count_nonzero(at_lower | at_upper)
    if inside and hessian is not None and (solved := _solve(hessian, gradient)) is not None:
        return -solved, True
    free = ~((at_lower & (gradient >= 0)) | (at_upper & (gradient <= 0)))
    while free.any():
        block, pull = ... if free.all() else np.ix_(free, free), gradient[free]
        solved = None if hessian is None or inside else _solve(hessian[block], pull)
        if not (exact := solved is not None):
            metric = _metric(problem, params)[block]
            if hessian is not None:
                solved = _solve(hessian[block] + _DAMPING * metric, pull)
            if solved is None and np.isfinite(metric).all() and metric.any():
                solved = factorise(metric).solve(pull)
        step = np.zeros(len(params))
        step[free] = -pull * scale_of(problem, params)[free] ** 2 if solved is None else -solved
        blocked = (at_lower & (step < 0)) | (at_upper & (step > 0))
        if not blocked.any():
            return step, exact
        free[np.argmax(blocked)] = False
    return np.zeros(len(params)), True


def one_sided(problem: Problem, params: Array, gradient: Array, side: Array) -> Array:
    """The gradient just to this side of the parameters, where a lasso has a kink."""
    l1 = lasso_of(problem)
    return gradient if l1 is None else gradient + l1 * np.sign(side) * (params == 0)


def line_search(
    problem: Problem, params: Array, step: Array, fall: float, negligible: float
) -> tuple[Array, Array] | None:
    """A point along the step where the descent has mostly levelled off, with its gradient.

    `fall` is minus the slope at the start. The objective rises by no more than `negligible`.
    """
    convex, (lower, upper) = is_convex(problem), problem.bounds
    stops, lasso = np.where(step > 0, upper, lower), lasso_of(problem) is not None
    rooms = np.abs((stops - params) / step)
    room, gradients = float(np.fmin.reduce(rooms, initial=np.inf)), {}

    def point(length: float) -> Array:
        moved = params + length * step
        return moved if length < room else np.where(length >= rooms, stops, moved)

    def slope(length: float) -> float:
        gradients[length] = gradient_of(problem, point(length))
        arriving = gradients[length]
        if lasso:
            arriving = one_sided(problem, point(length), arriving, -step)
        value = float(arriving @ step) / fall
        return value if math.isfinite(value) else np.inf

    ceiling = np.inf if convex else problem.objective(params) * (1 + _VALUE_ROUNDING) + negligible
    longest = min(room, _LONGEST_CONVEX if convex else _LONGEST_OTHER)
    if lasso and np.any((params + step == 0) & (step != 0)):
        longest = min(longest, 1.0)
    length = level_off(slope, longest) if fall > 0 else 0.0
    if not convex:
        length = length or min(1.0, room)
        for _ in range(_MOST_RETREATS):
            if problem.objective(point(length)) <= ceiling:
                break
            length /= 3
        else:
            return None
    if not np.count_nonzero((moved := point(length)) != params):
        return None
    return moved, gradients[length] if length in gradients else gradient_of(problem, moved)


def level_off(slope: Callable[[float], float], longest: float) -> float:
    """A length at which a slope that starts at −1 has risen to about zero, but not beyond."""
    low, low_slope, high, high_slope = 0.0, -1.0, np.inf, np.inf
    length = min(1.0, longest)
    for trial in range(_MOST_TRIALS):
        value, most = slope(length), _NEAR_ZERO if trial == 0 else 0.0
        if _LEVELLED <= value <= most or (value < 0 and length >= longest):
            return length
        if value < 0:
            low, low_slope = length, value
        else:
            high, high_slope = length, value
        in_domain = math.isfinite(high_slope)
        if math.isinf(high):
            length = min(4 * length, longest)
        elif in_domain and high - low <= _NARROWEST * high:
            return low
        elif not in_domain and low >= high / 2:
            return 0.9 * low  # the domain ends nearby, so keep well clear of its edge
        elif in_domain and trial % 2 == 0:
            # A secant, kept off the bracket's ends. At a kink only the halving between gains.
            share = (-_NEAR_ZERO - low_slope) / (high_slope - low_slope)
            length = low + (high - low) * min(max(share, 0.01), 0.99)
        else:
            length = (low + high) / 2 if low else high / 8
    return low


def _step_under_lasso(
    problem: Problem, params: Array, gradient: Array, hessian: Array | None, l1: Array
) -> tuple[Array, bool]:
    def under(matrix: Array) -> tuple[Array, bool] | None:
        return lasso_step(matrix, gradient, params, l1, problem.bounds)

    if hessian is not None and (found := under(hessian)) and found[1]:
        return found
    metric = _metric(problem, params)
    found = None if hessian is None else under(hessian + _DAMPING * metric)
    found = found or under(metric) or under(np.diag(scale_of(problem, params) ** -2))
    return np.zeros(len(params)) if found is None else found[0], False


def _metric(problem: Problem, params: Array) -> Array:
    guide = problem.offers(HasMetric)
    return guide.metric(params) if guide else np.diag(scale_of(problem, params) ** -2)


def _solve(matrix: Array, vector: Array) -> Array | None:
    """matrix⁻¹·vector if the matrix is positive definite."""
    diagonal = matrix.diagonal()
    if not (diagonal.min() > 0 and math.isfinite(diagonal.sum())):
        return None
    factorised = factorise(matrix)
    return factorised.solve(vector) if factorised.definite else None
