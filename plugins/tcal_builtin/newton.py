"""Damped Newton steps, on the problem itself or on ever less smoothed versions of it.

The line search follows the gradient, which needs V alone and stays accurate where differences of
the objective drown in rounding.
"""

import math
from collections.abc import Callable

import attrs
import numpy as np

from tcal import Array, Problem, Solution

_EPSILON = 2.0**-52
_PILOT_ROWS = (5_000, 80_000)
_PRECISION = 1e-10
_PATIENCE = 300


@attrs.frozen
class Newton:
    """A local method for any loss whose measure has no atoms; global where the loss is convex."""

    standard_units = True
    local = True

    def supports(self, problem: Problem, /) -> bool:
        return problem.gradient is not None and (problem.hessian or problem.smoothed) is not None

    def minimize(self, problem: Problem, /) -> Solution:
        with np.errstate(all="ignore"):
            start, hessian = _pilot(problem)
            descent = descend(problem, start, hessian=hessian)
            if descent.converged and not problem.convex:
                descent = _off_saddle(problem, descent)
        return descent.solution(problem)


@attrs.frozen(eq=False)
class Descent:
    """`slack` estimates the remaining decrease, and `running` says the parameters kept growing."""

    params: Array
    converged: bool
    slack: float = 0.0
    running: bool = False
    hessian: Array | None = None

    def solution(self, problem: Problem) -> Solution:
        if self.converged and problem.convex:
            return Solution(self.params, "optimal", message="The gradient vanishes.")
        if self.converged:
            message = "This is a local minimum. The loss is not convex, so a better one may exist."
            return Solution(self.params, "local", message=message)
        if (value := problem.objective(self.params)) <= problem.tolerance:
            return Solution(self.params, "approximate", value, "The loss is within the tolerance.")
        message = 'Newton\'s method did not reach a minimum. Try another start= or "search".'
        return Solution(self.params, "diverging" if self.running else "approximate", None, message)


def descend(
    problem: Problem, start: Array, finest: float = _PRECISION, hessian: Array | None = None
) -> Descent:
    """A local minimum. Kinks are smoothed ever less, down to the share `finest` of the spread."""
    first = Descent(start, converged=False)
    if problem.hessian is not None:
        first = _iterate(problem, start, _PRECISION, 60 if problem.convex else _PATIENCE, hessian)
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


def _pilot(problem: Problem) -> tuple[Array, Array | None]:
    """A start and a first Hessian from a sample of the rows, which saves passes over all."""
    best = Descent(problem.start, converged=False)
    for rows in _PILOT_ROWS if problem.convex else ():
        pilot = problem.sampled(rows) if problem.sampled and problem.hessian else None
        if pilot is None:
            break
        descent = _iterate(
            attrs.evolve(pilot, negligible=np.inf), best.params, 1e-3, 12, best.hessian
        )
        if not descent.converged:
            break
        best = descent
    assert problem.gradient is not None
    usable = best.converged and np.isfinite(problem.gradient(best.params)).all()
    return (best.params, best.hessian) if usable else (problem.start, None)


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
            guess, beyond = np.clip(
                params + np.outer([0.1, 0.105], params - path[-2]), *problem.bounds
            )
            clear = np.isfinite(stage.gradient(beyond)).all()
            if clear and problem.objective(guess) <= problem.objective(params):
                params = guess
        descent = _iterate(stage, params, rounding * 1e-3, 60 + 10 * len(start))
        path.append(descent.params)
        if _suffices(problem, descent.params):
            return Descent(descent.params, converged=False)
        if rounding < 2 * finest or descent.running:
            # The error of smoothing falls tenfold a stage, so the last gain exceeds what is left.
            gain = abs(problem.objective(path[-2]) - problem.objective(path[-1]))
            return attrs.evolve(descent, slack=descent.slack + max(gain, stage.negligible))
        rounding /= 10


def _iterate(
    problem: Problem, params: Array, precision: float, limit: int, hessian: Array | None = None
) -> Descent:
    """Newton steps, until one moves the predictions by less than `precision` of their spread."""
    assert problem.gradient is not None and problem.hessian is not None
    gradient, trail, previous = problem.gradient(params), [params], np.inf
    # Far from a minimum of a non-convex loss, the metric is a safer guide than the Hessian.
    far, stale, was_exact = not problem.convex, hessian is None, False
    for iteration in range(limit):
        if stale and not far:
            hessian = problem.hessian(params)
            if problem.convex and math.isnan(hessian.trace()):
                return Descent(params, converged=False)
        if not np.isfinite(gradient).all() or _suffices(problem, params):
            return Descent(params, converged=False)
        step, exact = _step(problem, params, gradient, hessian)
        fall = abs(float(gradient @ step))
        # The largest parameter sets the rounding of the predictions, and so of every step.
        scale = scale_of(problem, params)
        rounding = 2 * _EPSILON * float(np.abs(params) @ (1 / scale))
        size = max(float((np.abs(step) / scale).max()) - rounding, 0.0)
        # The last step is taken too, and shrinks the error about as the one before it did.
        shrinkage = max(size / previous, 1e-3) if exact and was_exact else 1.0
        left = fall * shrinkage**2 if precision == _PRECISION else fall
        small = size * shrinkage <= precision and left <= 0.1 * problem.negligible
        if size == 0 or (small and not _is_cramped(problem, gradient * scale, step, fall)):
            final = (params + step).clip(*problem.bounds) if size > 1e-15 else params
            last = precision == _PRECISION and math.isfinite(problem.objective(final))
            piloting = problem.negligible == np.inf
            return Descent(final if last or piloting else params, True, fall, hessian=hessian)
        stalls = iteration >= 6 and size > 0.3 * previous
        if stalls and not _is_cramped(problem, gradient * scale, step, fall):
            value = problem.objective(params)
            exhausted = iteration >= 25 and precision == _PRECISION and value <= problem.negligible
            # One wild outlier inflates the objective, but must not excuse an early stop.
            if exhausted or fall <= min(1e-13 * value, 1e3 * problem.negligible or np.inf):
                return Descent(params, True, value if exhausted else fall)
        if (moved := _line_search(problem, params, step, fall)) is None:
            level = fall <= 1e-11 * problem.objective(params) + 1e-3 * problem.negligible
            cramped = _is_cramped(problem, gradient * scale, step, fall)
            return Descent(params, level and not cramped, fall)
        params, gradient = moved
        solved = abs(gradient @ step) < 1e-12 * fall
        far = far and iteration < 20 and fall > 0.1 * problem.objective(params)
        close = solved or size < min(1e7 * precision, 1e-3, 0.05 * previous)
        stale = not (problem.convex and exact and close)
        previous, was_exact = size, exact
        trail.append(params)
    return Descent(params, False, running=limit == _PATIENCE and _keeps_growing(trail))


def _is_cramped(problem: Problem, pulls: Array, step: Array, fall: float) -> bool:
    """Whether the step is short only because the loss bends sharply here, as near a kink."""
    usual = 1e15 * problem.negligible
    pull = float(np.abs(pulls[step != 0]).max(initial=0))
    return problem.convex and 0 < 1e-7 * usual < pull and pull / usual > 1e3 * fall / pull


def _keeps_growing(trail: list[Array]) -> bool:
    sizes = np.abs(np.array(trail[len(trail) // 2 :]))
    return bool(np.any((np.diff(sizes, axis=0) > 0).all(axis=0) & (sizes[-1] > 1.1 * sizes[0])))


def _step(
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
            plain = np.diag(scale_of(problem, params) ** -2)
            metric = (plain if problem.metric is None else problem.metric(params))[block]
            if hessian is not None:
                solved = _solve(hessian[block] + 1e-4 * metric, pull, singular=False)
            if solved is None:
                solved = _solve(metric, pull, singular=True)
        step = np.zeros(len(params))
        step[free] = -pull / plain.diagonal()[free] if solved is None else -solved
        blocked = (at_lower & (step < 0)) | (at_upper & (step > 0))
        if not blocked.any():
            return step, exact
        free[np.argmax(blocked)] = False
    return np.zeros(len(params)), True


def _solve_quickly(matrix: Array, vector: Array) -> Array | None:
    """matrix⁻¹·vector if the matrix is clearly positive definite."""
    try:
        pivots = np.linalg.cholesky(matrix).diagonal()
    except np.linalg.LinAlgError:
        return None
    if (pivots * pivots / matrix.diagonal()).min() > 1e-6:
        return np.asarray(np.linalg.solve(matrix, vector))
    return None


def _solve(matrix: Array, vector: Array, *, singular: bool) -> Array | None:
    """matrix⁻¹·vector if the matrix is positive definite, or else within its range if allowed."""
    diagonal = matrix.diagonal()
    if not np.isfinite(matrix).all() or not (singular or (diagonal > 0).all()):
        return None
    sizes = np.sqrt(np.where(diagonal > 0, diagonal, 1))
    values, vectors = np.linalg.eigh(matrix / sizes / sizes[:, None])
    lost = int(np.searchsorted(values, 4e-15 * values[-1], side="right"))
    if lost == len(values) or (lost and not singular):
        return None
    values, vectors = values[lost:], vectors[:, lost:]
    return np.asarray(vectors @ (vector / sizes @ vectors / values) / sizes)


def _line_search(
    problem: Problem, params: Array, step: Array, fall: float
) -> tuple[Array, Array] | None:
    """A point along the step where the descent has mostly levelled off, with its gradient."""
    assert problem.gradient is not None
    gradient_at = problem.gradient
    lower, upper = problem.bounds
    stops = np.where(step > 0, upper, lower)
    rooms = np.abs((stops - params) / step)
    room, gradients = float(np.fmin.reduce(rooms, initial=np.inf)), {}

    def point(length: float) -> Array:
        moved = params + length * step
        return moved if length < room else np.where(length >= rooms, stops, moved)

    def slope(length: float) -> float:
        gradients[length] = gradient_at(point(length))
        value = float(gradients[length] @ step) / fall
        return value if math.isfinite(value) else np.inf

    ceiling = np.inf if problem.convex else problem.objective(params)
    length = level_off(slope, min(room, 1e3 if problem.convex else 16.0)) if fall > 0 else 0.0
    if not problem.convex:
        length = length or min(1.0, room)
        for _ in range(40):
            if problem.objective(point(length)) <= ceiling * (1 + 1e-14) + problem.negligible:
                break
            length /= 3
        else:
            return None
    if not np.count_nonzero((moved := point(length)) != params):
        return None
    return moved, gradients[length] if length in gradients else gradient_at(moved)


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
        elif high - low <= (1e-13 if high_slope < np.inf else 0.5) * high:
            # Where the domain ends, keep well clear of its edge.
            return low if high_slope < np.inf else 0.9 * low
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
        if problem.linear is None:
            # Far out, a model may be level to rounding although the way back leads downhill.
            back = np.clip(np.outer([1e-2, 1e-4, 1e-6], params), *problem.bounds)
            nearby = np.vstack([nearby, back])
        values = np.array([problem.objective(point) for point in nearby])
        if problem.plateaus and value > 0 and problem.metric and not problem.metric(params).any():
            return Descent(params, converged=False)
        if values.min() >= value * (1 - 1e-9) - problem.negligible or problem.plateaus:
            break
        descent = descend(problem, nearby[values.argmin()])
    return descent
