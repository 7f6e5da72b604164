"""Damped Newton steps, on the problem itself or on ever less smoothed versions of it.

The line search follows the gradient, which needs V alone and stays accurate where differences of
the objective drown in rounding.
"""

from collections.abc import Callable

import attrs
import numpy as np

from tcal import Array, Problem, Solution

_EPSILON = 2.0**-52
_PILOT_ROWS = 20_000
_PRECISION = 1e-10


@attrs.frozen
class Newton:
    """A local method for any loss whose measure has no atoms; global where the loss is convex."""

    standard_units = True

    def supports(self, problem: Problem, /) -> bool:
        return problem.gradient is not None and (problem.hessian or problem.smoothed) is not None

    def minimize(self, problem: Problem, /) -> Solution:
        with np.errstate(all="ignore"):
            descent = descend(problem, _pilot(problem))
            if descent.converged and not problem.convex:
                descent = _off_saddle(problem, descent)
        return descent.solution(problem)


@attrs.frozen(eq=False)
class Descent:
    """`slack` is the decrease that may remain, and `running` says the parameters kept growing."""

    params: Array
    converged: bool
    slack: float = 0.0
    running: bool = False

    def solution(self, problem: Problem) -> Solution:
        if self.converged and problem.convex:
            return Solution(self.params, "optimal", self.slack, "The gradient vanishes.")
        if self.converged:
            message = "This is a local minimum. The loss is not convex, so a better one may exist."
            return Solution(self.params, "local", message=message)
        if (value := problem.objective(self.params)) <= problem.tolerance:
            return Solution(self.params, "approximate", value, "The loss is within the tolerance.")
        message = 'Newton\'s method did not reach a minimum. Try another start= or "search".'
        return Solution(self.params, "diverging" if self.running else "approximate", None, message)


def descend(problem: Problem, start: Array, finest: float = _PRECISION) -> Descent:
    """A local minimum. Kinks are smoothed ever less, down to the share `finest` of the spread."""
    first = Descent(start, converged=False)
    if problem.hessian is not None:
        first = _iterate(problem, start, _PRECISION, 60 if problem.convex else 300)
        if first.converged or first.running or _suffices(problem, first.params):
            return first
    if problem.smoothed is None:
        return first
    last = _follow_smoothing(problem, start, max(finest, 1e-8) if problem.plateaus else finest)
    excess = problem.objective(last.params) - problem.objective(first.params)
    if excess <= last.slack:
        return last
    if problem.convex:
        return first
    # Smoothing led into a worse valley, so smooth less.
    last = _follow_smoothing(problem, first.params, max(finest, 1e-8), coarsest=1e-4)
    return (
        last
        if problem.objective(last.params) <= problem.objective(first.params) + last.slack
        else first
    )


def scale_of(problem: Problem, params: Array) -> Array:
    return np.maximum(np.abs(params), 1) if problem.scale is None else problem.scale(params)


def _pilot(problem: Problem) -> Array:
    """A start from a sample of the rows, which saves most passes over all of them."""
    pilot = problem.sampled(_PILOT_ROWS) if problem.sampled and problem.convex else None
    if pilot is None or pilot.hessian is None:
        return problem.start
    descent = _iterate(pilot, problem.start, 1e-4, 12)
    assert problem.gradient is not None
    usable = descent.converged and np.isfinite(problem.gradient(descent.params)).all()
    return descent.params if usable else problem.start


def _suffices(problem: Problem, params: Array) -> bool:
    return problem.tolerance > 0 and problem.objective(params) <= problem.tolerance


def _follow_smoothing(
    problem: Problem, start: Array, finest: float, coarsest: float = 0.1
) -> Descent:
    assert problem.smoothed is not None
    path, rounding = [start], coarsest
    while True:
        stage = problem.smoothed(rounding)
        assert stage.gradient is not None
        params = path[-1]
        if len(path) > 2:
            # Once the rows at the kinks are settled, the minimiser is linear in the rounding.
            guess = np.clip(params + (params - path[-2]) / 10, *problem.bounds)
            params = guess if problem.objective(guess) <= problem.objective(params) else params
        descent = _iterate(stage, params, rounding * 1e-3, 60 + 10 * len(start))
        path.append(descent.params)
        if _suffices(problem, descent.params):
            return Descent(descent.params, converged=False)
        if rounding < 2 * finest or descent.running:
            return attrs.evolve(descent, slack=descent.slack + stage.negligible)
        rounding /= 10


def _iterate(problem: Problem, params: Array, precision: float, limit: int) -> Descent:
    assert problem.gradient is not None and problem.hessian is not None
    gradient, sizes, trail = problem.gradient(params), [np.inf], [params]
    hessian, wary, fall = None, not problem.convex, np.inf
    for iteration in range(limit):
        if not np.isfinite(gradient).all() or _suffices(problem, params):
            return Descent(params, converged=False)
        reused = problem.convex and 1e-3 * sizes[-2] > 0.02 * sizes[-1] ** 2 if iteration else False
        reused = reused and sizes[-1] < min(1e3 * precision**0.7, 0.05 * sizes[-2])
        if not reused:
            hessian = None if wary else problem.hessian(params)
        step, exact = _step(problem, params, gradient, hessian)
        fall = -float(gradient @ step)
        scale = scale_of(problem, params)
        sizes.append(
            float((np.maximum(np.abs(step) - 8 * _EPSILON * np.abs(params), 0) / scale).max())
        )
        size = sizes[-1]
        quadratic = (
            exact
            and iteration > 0
            and size < 1e3 * precision
            and size**2 < 1e-2 * precision * sizes[-2]
        )
        if size <= precision or quadratic:
            final = np.clip(params + step, *problem.bounds)
            inside = np.isfinite(problem.objective(final)) if precision <= _PRECISION else False
            return Descent(final if inside else params, True, max(fall, 0.0))
        slow = iteration >= 6 and size > 0.3 * sizes[-2]
        if slow and fall <= 1e-13 * (value := problem.objective(params)):
            return Descent(params, True, max(fall, 0.0))
        if slow and iteration >= 25 and precision == _PRECISION and value <= problem.negligible:
            return Descent(params, True, value)
        moved = _line_search(problem, params, step, fall)
        if moved is None:
            stuck = fall <= 1e-11 * problem.objective(params) + 1e-3 * problem.negligible
            return Descent(params, stuck, max(fall, 0.0))
        # Far from a minimum of a non-convex loss, the metric is a safer guide than the Hessian.
        wary = wary and iteration < 20 and fall > 0.1 * problem.objective(moved[0])
        params, gradient = moved
        trail.append(params)
    growth = np.abs(np.array(trail[limit // 2 :]))
    running = (np.diff(growth, axis=0) > 0).all(axis=0) & (growth[-1] > 1.1 * growth[0])
    return Descent(params, False, running=bool(running.any()) and limit >= 300)


def _step(
    problem: Problem, params: Array, gradient: Array, hessian: Array | None
) -> tuple[Array, bool]:
    """The Newton step in the parameters that no bound holds, and whether the Hessian served."""
    lower, upper = problem.bounds
    at_lower, at_upper = params <= lower, params >= upper
    free = ~((at_lower & (gradient >= 0)) | (at_upper & (gradient <= 0)))
    metric, exact = None, True
    step = np.zeros(len(params))
    while free.any():
        block = np.ix_(free, free)
        solved = None if hessian is None else _solve(hessian[block], gradient[free], singular=False)
        if exact := solved is not None:
            pass
        else:
            if metric is None:
                metric = (
                    np.diag(scale_of(problem, params) ** -2)
                    if problem.metric is None
                    else problem.metric(params)
                )
            if hessian is not None:
                solved = _solve((hessian + 1e-4 * metric)[block], gradient[free], singular=False)
            if solved is None:
                solved = _solve(metric[block], gradient[free], singular=True)
        step[:] = 0
        step[free] = (
            -gradient[free] * scale_of(problem, params)[free] ** 2 if solved is None else -solved
        )
        blocked = (at_lower & (step < 0)) | (at_upper & (step > 0))
        if not blocked.any():
            return step, exact
        free[np.argmax(blocked)] = False
    return np.zeros(len(params)), True


def _solve(matrix: Array, vector: Array, *, singular: bool) -> Array | None:
    """matrix⁻¹·vector if the matrix is positive definite, or else within its range if allowed."""
    diagonal = matrix.diagonal()
    if not np.isfinite(matrix).all() or not (singular or (diagonal > 0).all()):
        return None
    sizes = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
    kept = values > 4e-15 * values[-1]
    if not kept.any() or not (singular or kept.all()):
        return None
    return np.asarray(vectors[:, kept] @ (vector / sizes @ vectors[:, kept] / values[kept]) / sizes)


def _line_search(
    problem: Problem, params: Array, step: Array, fall: float
) -> tuple[Array, Array] | None:
    """A point along the step where the descent has mostly levelled off, with its gradient."""
    assert problem.gradient is not None
    gradient_at = problem.gradient
    lower, upper = problem.bounds
    stops = np.where(step > 0, upper, lower)
    rooms = np.where(step == 0, np.inf, (stops - params) / step)
    gradients = {}

    def point(length: float) -> Array:
        return np.where(length >= rooms, stops, params + length * step)

    def slope(length: float) -> float:
        gradients[length] = gradient_at(point(length))
        value = float(gradients[length] @ step) / fall
        return value if np.isfinite(value) else np.inf

    ceiling = np.inf if problem.convex else problem.objective(params)
    length = (
        level_off(slope, min(float(rooms.min()), 1e3 if problem.convex else 16.0))
        if fall > 0
        else 0.0
    )
    if not problem.convex:
        length = length or min(1.0, float(rooms.min()))
        for _ in range(40):
            if problem.objective(point(length)) <= ceiling * (1 + 1e-14) + problem.negligible:
                break
            length /= 3
        else:
            return None
    if np.array_equal(point(length), params):
        return None
    return point(length), gradients[length] if length in gradients else gradient_at(point(length))


def level_off(slope: Callable[[float], float], longest: float) -> float:
    """A length at which a slope that starts at −1 has risen to about zero, but not beyond."""
    low, low_slope, high, high_slope = 0.0, -1.0, np.inf, np.inf
    length = min(1.0, longest)
    for trial in range(60):
        value = slope(length)
        if -0.4 <= value <= (0.02 if trial == 0 else 0.0) or (value < 0 and length == longest):
            return length
        if value < 0:
            low, low_slope = length, value
        else:
            high, high_slope = length, value
        if high == np.inf:
            length = min(4 * length, longest)
        elif high - low <= 1e-13 * high:
            break
        elif trial % 2 == 0 and high_slope < np.inf:
            share = (-0.02 - low_slope) / (high_slope - low_slope)
            length = low + (high - low) * min(max(share, 0.01), 0.99)
        else:
            length = high / 8 if low == 0 else (low + high) / 2
    return low


def _off_saddle(problem: Problem, descent: Descent) -> Descent:
    """A gradient also vanishes at a maximum, at a saddle and on a plateau."""
    for _ in range(5):
        params, value = descent.params, problem.objective(descent.params)
        scale = scale_of(problem, params)
        directions = np.diag(scale)
        if problem.hessian is not None:
            hessian = np.nan_to_num(problem.hessian(params) * scale * scale[:, None])
            directions = np.linalg.eigh(hessian)[1].T[:1] * scale
        nearby = np.clip(params + 1e-2 * np.vstack([directions, -directions]), *problem.bounds)
        values = np.array([problem.objective(point) for point in nearby])
        if problem.plateaus and value > 0 and problem.metric and not problem.metric(params).any():
            return Descent(params, converged=False)
        if values.min() >= value * (1 - 1e-9) - problem.negligible or problem.plateaus:
            break
        descent = descend(problem, nearby[values.argmin()])
    return descent
