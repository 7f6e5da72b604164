"""One step of Newton's method: its direction within the bounds, and its length.

The line search follows the gradient, which needs V alone and stays accurate where differences of
the objective drown in rounding.
"""

import math
from collections.abc import Callable

import numpy as np

from tcal import Array, HasMetric, Problem
from tcal_builtin.traits import gradient_of, is_convex, scale_of

_DAMPING = 1e-4
"""The share of the metric that is added to a Hessian which is not positive definite."""
_CLEAR_PIVOT = 1e-6
"""Above this share of the diagonal, Cholesky's pivots leave a plain solve ten digits."""
_ZERO_EIGENVALUE = 4e-15
"""Below this share of the largest, an eigenvalue is rounding."""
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
    lower, upper = problem.bounds
    at_lower, at_upper = params <= lower, params >= upper
    inside = not np.count_nonzero(at_lower | at_upper)
    if inside and hessian is not None and (solved := _solve_quickly(hessian, gradient)) is not None:
        return -solved, True
    free = ~((at_lower & (gradient >= 0)) | (at_upper & (gradient <= 0)))
    while free.any():
        block, pull = ... if free.all() else np.ix_(free, free), gradient[free]
        solved = None if hessian is None else _solve(hessian[block], pull, singular=False)
        if not (exact := solved is not None):
            plain, guide = np.diag(scale_of(problem, params) ** -2), problem.offers(HasMetric)
            metric = (guide.metric(params) if guide else plain)[block]
            if hessian is not None:
                solved = _solve(hessian[block] + _DAMPING * metric, pull, singular=False)
            if solved is None:
                solved = _solve(metric, pull, singular=True)
        step = np.zeros(len(params))
        step[free] = -pull / plain.diagonal()[free] if solved is None else -solved
        blocked = (at_lower & (step < 0)) | (at_upper & (step > 0))
        if not blocked.any():
            return step, exact
        free[np.argmax(blocked)] = False
    return np.zeros(len(params)), True


def line_search(
    problem: Problem, params: Array, step: Array, fall: float, negligible: float
) -> tuple[Array, Array] | None:
    """A point along the step where the descent has mostly levelled off, with its gradient.

    `fall` is minus the slope at the start. The objective rises by no more than `negligible`.
    """
    convex, (lower, upper) = is_convex(problem), problem.bounds
    stops = np.where(step > 0, upper, lower)
    rooms = np.abs((stops - params) / step)
    room, gradients = float(np.fmin.reduce(rooms, initial=np.inf)), {}

    def point(length: float) -> Array:
        moved = params + length * step
        return moved if length < room else np.where(length >= rooms, stops, moved)

    def slope(length: float) -> float:
        gradients[length] = gradient_of(problem, point(length))
        value = float(gradients[length] @ step) / fall
        return value if math.isfinite(value) else np.inf

    ceiling = np.inf if convex else problem.objective(params) * (1 + _VALUE_ROUNDING) + negligible
    longest = min(room, _LONGEST_CONVEX if convex else _LONGEST_OTHER)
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


def _solve_quickly(matrix: Array, vector: Array) -> Array | None:
    """matrix⁻¹·vector if the matrix is clearly positive definite."""
    try:
        pivots = np.linalg.cholesky(matrix).diagonal()
    except np.linalg.LinAlgError:
        return None
    if (pivots * pivots / matrix.diagonal()).min() > _CLEAR_PIVOT:
        return np.asarray(np.linalg.solve(matrix, vector))
    return None


def _solve(matrix: Array, vector: Array, *, singular: bool) -> Array | None:
    """matrix⁻¹·vector if the matrix is positive definite, or else within its range if allowed."""
    diagonal = matrix.diagonal()
    if not np.isfinite(matrix).all() or not (singular or (diagonal > 0).all()):
        return None
    sizes = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
    lost = int(np.searchsorted(values, _ZERO_EIGENVALUE * values[-1], side="right"))
    if lost == len(values) or (lost and not singular):
        return None
    values, vectors = values[lost:], vectors[:, lost:]
    return np.asarray(vectors @ (vector / sizes @ vectors / values) / sizes)
