"""Damped Newton steps, on the problem itself or on ever less smoothed versions of it.

A step's size is the share of the outcomes' spread by which it moves the predictions. Its fall is
−gradient·step, twice the decrease that it promises.
"""

import math

import attrs
import numpy as np

from tcal import Array, HasGradient, HasHessian, HasMetric, HasSmoothing, Problem, Solution
from tcal_builtin.steps import line_search, newton_step, one_sided
from tcal_builtin.traits import (
    gradient_of,
    has_plateaus,
    is_convex,
    negligible_of,
    sample_of,
    scale_of,
    structure_of,
)

_EPSILON = 2.0**-52
_PRECISION = 1e-10
"""The size of the error left in a final answer."""
_PILOT_ROWS = (5_000, 80_000)

# Smoothing, as the share of the spread over which kinks are rounded.
_COARSE, _GENTLE = 0.1, 1e-4
"""Where it starts, and where it starts again if that led into a worse valley."""
_FINEST_NOT_CONVEX = 1e-8
_STAGE_RATIO = 10
_STAGE_PRECISION = 1e-3
"""A stage is solved to this share of its rounding, so that it can predict the next."""

# Stopping.
_BEST_SHRINKAGE = 1e-3
"""The next step is never assumed to be shorter than this share of the latest."""
_LEFT_SHARE = 0.1
"""The share of a negligible change that may be left to gain."""
_STALL_FROM, _STALL_SHRINKAGE = 6, 0.3
"""Steps that still shrink less than this after so many have lost their quadratic convergence."""
_STALL_FALL, _STALL_MOST = 1e-13, 1e3
"""A stall is a minimum if its fall is this share of the objective, which is rounding, and at most
so many negligible changes: one wild outlier inflates the objective, but excuses no early stop."""
_EXACT_FIT_FROM = 25
"""After so many steps a negligible objective will do. At a flat root they converge slowly."""
_BLOCKED_FALL, _BLOCKED_NEGLIGIBLE = 1e-11, 1e-3
"""Where no step descends, a fall below these shares of the objective and of a negligible change
is an error of the gradient."""
_ROW_LOSS = 1e15
"""A typical row's loss, in negligible changes of a problem that is not smoothed."""
_REAL_PULL, _SHARP_BEND = 1e-7, 1e3
"""In typical losses: a slope that is no rounding, and a curvature that only a kink explains."""
_GROWTH = 1.1
"""A parameter runs off if it grows at every step of the last half, and by this factor in all."""

# Choosing the matrix.
_FAR_FALL, _FAR_STEPS = 0.1, 20
"""A point is far from a minimum while its fall is this share of the objective, for so long."""
_REUSE_SIZE, _REUSE_SHRINKAGE = 1e-3, 0.05
"""A Hessian serves again after a step this small, which also shrank this fast."""
_QUADRATIC = 1e-12
"""A step that leaves this share of its slope has met a parabola, whose Hessian is constant."""

# Leaving a saddle.
_MOST_ESCAPES = 5
_ESCAPE_SIZE = 1e-2
_ESCAPE_GAIN = 1e-9
"""The share of the objective that a nearby point must save."""
_WAYS_BACK = (1e-2, 1e-4, 1e-6)
"""Shares of the parameters. Far out, a model may be level although the way back leads downhill."""


@attrs.frozen
class _Goal:
    """Stop when the error's size is below `precision`, or after `steps`."""

    precision: float
    steps: int
    final: bool = False
    """The point is the answer: take the last step too, and count on what it gains."""
    rough: bool = False
    """The point is only a start: small steps suffice, whatever the objective may still gain."""
    may_run_off: bool = False
    """There are so many steps that growth throughout means that no minimum exists."""


_PILOT = _Goal(precision=1e-3, steps=12, rough=True)
_CONVEX = _Goal(_PRECISION, steps=60, final=True)
_NOT_CONVEX = _Goal(_PRECISION, steps=300, final=True, may_run_off=True)


@attrs.frozen
class Newton:
    """A local method for any loss whose measure has no atoms; global where the loss is convex."""

    standard_units = True
    local = True

    def supports(self, problem: Problem, /) -> bool:
        curved = problem.offers(HasHessian) or problem.offers(HasSmoothing)
        return bool(curved and problem.offers(HasGradient))

    def minimize(self, problem: Problem, /) -> Solution:
        with np.errstate(all="ignore"):
            start, hessian = _pilot(problem)
            descent = descend(problem, start, hessian=hessian)
            if descent.converged and not is_convex(problem):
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
        if self.converged and is_convex(problem):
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
    first, convex = Descent(start, converged=False), is_convex(problem)
    if problem.offers(HasHessian):
        first = _iterate(problem, start, _CONVEX if convex else _NOT_CONVEX, hessian)
        if first.converged or first.running or _suffices(problem, first.params):
            return first
    if not problem.offers(HasSmoothing):
        return first

    def improves(last: Descent) -> bool:
        return problem.objective(last.params) - problem.objective(first.params) <= last.slack

    less_fine = max(finest, _FINEST_NOT_CONVEX)
    last = _follow_smoothing(
        problem, start, _COARSE, less_fine if has_plateaus(problem) else finest
    )
    if improves(last):
        return last
    if convex:
        return first
    last = _follow_smoothing(problem, first.params, _GENTLE, less_fine)
    return last if improves(last) else first


def _pilot(problem: Problem) -> tuple[Array, Array | None]:
    """A start and a first Hessian from a sample of the rows, which saves passes over all."""
    best = Descent(problem.start, converged=False)
    smooth = problem.offers(HasHessian) is not None
    for rows in _PILOT_ROWS if smooth and is_convex(problem) else ():
        if (sample := sample_of(problem, rows)) is None:
            break
        if not (descent := _iterate(sample, best.params, _PILOT, best.hessian)).converged:
            break
        best = descent
    usable = best.converged and np.isfinite(gradient_of(problem, best.params)).all()
    return (best.params, best.hessian) if usable else (problem.start, None)


def _suffices(problem: Problem, params: Array) -> bool:
    return problem.tolerance > 0 and problem.objective(params) <= problem.tolerance


def _follow_smoothing(problem: Problem, start: Array, rounding: float, finest: float) -> Descent:
    smoothing = problem.offers(HasSmoothing)
    assert smoothing is not None
    # At a minimum each parameter holds a row at its kink, and finding one takes a few steps.
    path, steps = [start], _CONVEX.steps + 10 * len(start)
    while True:
        stage = smoothing.smoothed(rounding)
        params = _extrapolated(problem, stage, path) if len(path) > 2 else path[-1]
        descent = _iterate(stage, params, _Goal(rounding * _STAGE_PRECISION, steps))
        path.append(descent.params)
        if _suffices(problem, descent.params):
            return Descent(descent.params, converged=False)
        if rounding < 2 * finest:
            # The error of smoothing falls with the rounding, so the last gain exceeds what is left.
            gain = abs(problem.objective(path[-2]) - problem.objective(path[-1]))
            return attrs.evolve(descent, slack=descent.slack + max(gain, negligible_of(stage)))
        rounding /= _STAGE_RATIO


def _extrapolated(problem: Problem, stage: Problem, path: list[Array]) -> Array:
    """Once the rows at the kinks are settled, the minimiser is linear in the rounding."""
    move = (path[-1] - path[-2]) / _STAGE_RATIO
    # A little farther on must be in the domain too, or the stage would start on its edge.
    guess, beyond = np.clip(path[-1] + np.outer([1, 1.05], move), *problem.bounds)
    clear = np.isfinite(gradient_of(stage, beyond)).all()
    return guess if clear and problem.objective(guess) <= problem.objective(path[-1]) else path[-1]


def _iterate(problem: Problem, params: Array, goal: _Goal, hessian: Array | None = None) -> Descent:
    """Newton steps until the goal is met, they stall, or none leads down."""
    curved, convex = problem.offers(HasHessian), is_convex(problem)
    assert curved is not None
    negligible = np.inf if goal.rough else negligible_of(problem)
    gradient, trail, previous = gradient_of(problem, params), [params], np.inf
    # Far from a minimum of a non-convex loss, the metric is a safer guide than the Hessian.
    far, stale, was_exact = not convex, hessian is None, False
    for count in range(goal.steps):
        if stale and not far:
            hessian = curved.hessian(params)
            if convex and math.isnan(hessian.trace()):
                return Descent(params, converged=False)
        if not np.isfinite(gradient).all() or _suffices(problem, params):
            return Descent(params, converged=False)
        step, exact = newton_step(problem, params, gradient, hessian)
        gradient = one_sided(problem, params, gradient, step)
        fall, scale = abs(float(gradient @ step)), scale_of(problem, params)
        size = _size(step, params, scale)
        cramped = convex and _is_cramped(gradient * scale, step, fall, negligible)

        # The last step is taken too, and shrinks the error about as the one before it did.
        shrinkage = max(size / previous, _BEST_SHRINKAGE) if exact and was_exact else 1.0
        left = fall * shrinkage**2 if goal.final else fall
        small = size * shrinkage <= goal.precision and left <= _LEFT_SHARE * negligible
        if not size or (small and not cramped):
            last = (params + step).clip(*problem.bounds) if size > 4 * _EPSILON else params
            taken = goal.rough or (goal.final and math.isfinite(problem.objective(last)))
            return Descent(last if taken else params, True, fall, hessian=hessian)
        if count >= _STALL_FROM and size > _STALL_SHRINKAGE * previous and not cramped:
            value = problem.objective(params)
            if goal.final and count >= _EXACT_FIT_FROM and value <= negligible:
                return Descent(params, True, value)
            if fall <= min(_STALL_FALL * value, _STALL_MOST * negligible or np.inf):
                return Descent(params, True, fall)
        if (moved := line_search(problem, params, step, fall, negligible)) is None:
            error = _BLOCKED_FALL * problem.objective(params) + _BLOCKED_NEGLIGIBLE * negligible
            return Descent(params, fall <= error and not cramped, fall)

        params, gradient = moved
        far = far and count < _FAR_STEPS and fall > _FAR_FALL * problem.objective(params)
        # A Hessian that is off by the step's size must still reach the precision in a few steps.
        short = min(_REUSE_SIZE * min(goal.precision / _PRECISION, 1), _REUSE_SHRINKAGE * previous)
        close = size < short or abs(gradient @ step) < _QUADRATIC * fall
        stale = not (convex and exact and close)
        previous, was_exact = size, exact
        trail.append(params)
    return Descent(params, False, running=goal.may_run_off and _keeps_growing(trail))


def _size(step: Array, params: Array, scale: Array) -> float:
    """The step's size beyond rounding, which the largest parameter sets for all predictions."""
    rounding = 2 * _EPSILON * float(np.abs(params) @ (1 / scale))
    return max(float((np.abs(step) / scale).max()) - rounding, 0.0)


def _is_cramped(pulls: Array, step: Array, fall: float, negligible: float) -> bool:
    """Whether the step is short only because the loss bends sharply here, as near a kink."""
    usual, pull = _ROW_LOSS * negligible, float(np.abs(pulls[step != 0]).max(initial=0))
    return 0 < _REAL_PULL * usual < pull and pull / usual > _SHARP_BEND * fall / pull


def _keeps_growing(trail: list[Array]) -> bool:
    sizes = np.abs(np.array(trail[len(trail) // 2 :]))
    return bool(np.any((np.diff(sizes, axis=0) > 0).all(axis=0) & (sizes[-1] > _GROWTH * sizes[0])))


def _off_saddle(problem: Problem, descent: Descent) -> Descent:
    """A gradient also vanishes at a maximum, at a saddle and on a plateau."""
    if has_plateaus(problem):
        guide, params = problem.offers(HasMetric), descent.params
        flat = guide and problem.objective(params) > 0 and not guide.metric(params).any()
        return Descent(params, converged=False) if flat else descent
    for _ in range(_MOST_ESCAPES):
        params, value = descent.params, problem.objective(descent.params)
        scale = scale_of(problem, params)
        directions = np.diag(scale)
        if curved := problem.offers(HasHessian):
            hessian = np.nan_to_num(curved.hessian(params) * scale * scale[:, None])
            directions = np.linalg.eigh(hessian)[1].T[:1] * scale
        nearby = params + _ESCAPE_SIZE * np.vstack([directions, -directions])
        if structure_of(problem) is None:
            nearby = np.vstack([nearby, np.outer(_WAYS_BACK, params)])
        nearby = nearby.clip(*problem.bounds)
        values = np.array([problem.objective(point) for point in nearby])
        if values.min() >= value * (1 - _ESCAPE_GAIN) - negligible_of(problem):
            break
        descent = descend(problem, nearby[values.argmin()])
    return descent
