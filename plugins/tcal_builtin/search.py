"""A global search for losses that are flat, jump or have many minima.

It descends from many starts on a sample of the rows, and finishes the best on all of them.
"""

import attrs
import numpy as np

from tcal import Array, HasGradient, HasHessian, HasRelaxation, Problem, Solution, as_count
from tcal_builtin.newton import Descent, Newton, descend
from tcal_builtin.traits import (
    has_plateaus,
    is_convex,
    negligible_of,
    sample_of,
    scale_of,
    structure_of,
)

_SAMPLE_ROWS = 3000
_RADII = np.array([0.1, 0.3, 1, 1, 3, 10])
_MESSAGE = "This is the best minimum that a global search found. A better one may exist."


@attrs.frozen
class Search:
    """For any problem. `starts` is the number of descents; more make a miss less likely."""

    starts: int = 6
    standard_units = True

    def __attrs_post_init__(self) -> None:
        as_count("starts", self.starts, most=1000)

    def supports(self, problem: Problem, /) -> bool:
        return True

    def minimize(self, problem: Problem, /) -> Solution:
        if is_convex(problem) and Newton().supports(problem):
            return Newton().minimize(problem)
        with np.errstate(all="ignore"):
            found = self._minima(problem)
        best, *others = found
        solution = best.solution(problem)
        if has_plateaus(problem):
            # Such a loss has countless small dents, so only ties are worth reporting.
            value = problem.objective(best.params)
            others = [other for other in others if problem.objective(other.params) <= value]
        return attrs.evolve(
            solution,
            message=_MESSAGE if solution.status == "local" else solution.message,
            alternatives=[other.params for other in others if other.converged],
        )

    def _minima(self, problem: Problem) -> list[Descent]:
        """Distinct minima, the best first."""
        rows = _SAMPLE_ROWS * (4 if has_plateaus(problem) else 1)
        sample = sample_of(problem, rows) or problem
        centres = [problem.start]
        if wider := sample.offers(HasRelaxation):
            centres.insert(0, descend(wider.relaxed(), problem.start, finest=1e-2).params)
        found = [_roughly(sample, centre) for centre in centres]
        if not 0 < problem.objective(found[0].params) <= problem.tolerance:
            reached = [each.params for each in found]
            found += [
                _roughly(sample, point) for point in self._starts(sample, centres[0], reached)
            ]
        finalists = _distinct(sample, found)[
            : 2 if sample is not problem or has_plateaus(problem) else 4
        ]
        starts = [each.params for each in finalists if np.isfinite(problem.objective(each.params))]
        if (
            problem.objective(problem.start) < min(map(problem.objective, starts), default=np.inf)
            or not starts
        ):
            starts.append(problem.start)
        return _distinct(problem, [_finish(problem, start) for start in starts])

    def _starts(self, problem: Problem, centre: Array, reached: list[Array]) -> list[Array]:
        count = self.starts * (10 + 5 * len(centre))
        points = _scatter(problem, [centre, min(reached, key=problem.objective)], count)
        if not problem.offers(HasGradient) or _is_rugged(problem):
            survivors = _evolve(problem, np.vstack([*reached, points]))
            return _spaced(problem, survivors, max(self.starts // 3, 1))
        starts = _spaced(problem, points, self.starts)
        if structure_of(problem) is None:
            # The lowest points may all lie on one long slope, so try some that look less good.
            starts += [*points[len(points) // 3 :: len(points) // 3 + 1]]
            starts.append(np.clip(np.zeros(len(centre)), *problem.bounds))
        return [start for start in starts if np.isfinite(problem.objective(start))]


def _is_rugged(problem: Problem) -> bool:
    return has_plateaus(problem) and not problem.offers(HasHessian)


def _is_stepped(problem: Problem) -> bool:
    return (linear := structure_of(problem)) is not None and linear.steps is not None


def _roughly(problem: Problem, start: Array) -> Descent:
    if _is_stepped(problem):
        return Descent(_sweep(problem, start), converged=True)
    if Newton().supports(problem):
        return descend(problem, start, finest=1e-2)
    return Descent(start, converged=True)


def _finish(problem: Problem, start: Array) -> Descent:
    if _is_stepped(problem):
        return Descent(_sweep(problem, start), converged=True)
    descent = Descent(start, converged=False)
    if Newton().supports(problem):
        solution = Newton().minimize(attrs.evolve(problem, start=start))
        descent = Descent(
            solution.params, solution.status == "local", running=solution.status == "diverging"
        )
    settled = descent.converged and not _is_rugged(problem)
    if settled or descent.running or 0 < problem.objective(descent.params) <= problem.tolerance:
        return descent
    polished = _nelder_mead(problem, descent.params)
    gain = problem.objective(descent.params) - problem.objective(polished.params)
    return descent if descent.converged and gain <= negligible_of(problem) else polished


def _scatter(problem: Problem, centres: list[Array], count: int) -> Array:
    """Random points around the centres, the best first."""
    rng, (lower, upper) = problem.rng, problem.bounds
    around = np.array(centres)[np.arange(count) % len(centres)]
    scales = np.array([scale_of(problem, centre) for centre in centres])
    noise = rng.normal(size=around.shape) * rng.choice(_RADII, (count, 1))
    points = around + noise * scales[np.arange(count) % len(centres)]
    if structure_of(problem) is None:
        # A nonlinear model's other minima often differ by a sign or by a factor.
        factors = rng.choice([-1.0, 1.0], around.shape) * np.exp(
            rng.normal(size=around.shape) * rng.choice([0, 0.5, 1.5], (count, 1))
        )
        stretched = np.where(around == 0, 1, around) * factors
        points = np.where(rng.random((count, 1)) < 0.5, stretched, points)
    anywhere = lower + (upper - lower) * rng.random(around.shape)
    redraw = np.isfinite(anywhere) & (
        (rng.random((count, 1)) < 0.5) | (points < lower) | (points > upper)
    )
    points = np.clip(np.where(redraw, anywhere, points), lower, upper)
    values = np.array([problem.objective(point) for point in points])
    return np.asarray(points[np.argsort(values, kind="stable")[: np.isfinite(values).sum()]])


def _spaced(problem: Problem, points: Array, count: int) -> list[Array]:
    """The best points, passing over those with no hill between them and a better one."""
    chosen: list[Array] = []
    passed: list[Array] = []
    for point in points[: 8 * count]:
        if len(chosen) == count:
            break
        value = problem.objective(point)
        joined = any(problem.objective((point + other) / 2) < value for other in chosen)
        (passed if joined else chosen).append(point)
    return chosen + passed[: max(count // 2 - len(chosen), 0)]


def _evolve(problem: Problem, points: Array) -> Array:
    """Differential evolution from points in order of merit. The survivors, the best first.

    Early generations follow no leader, or the widest valley would swallow the deepest.
    """
    rng, count = problem.rng, max(len(points) // 4, 8)
    points = points[np.unique((np.linspace(0, 1, count) ** 2 * (len(points) - 1)).astype(int))]
    values = np.array([problem.objective(point) for point in points])
    generations = min(30 + 10 * points.shape[1], 100)
    for generation in range(generations):
        if values.min() <= problem.tolerance:
            break
        followed = max(int(len(points) * (1 - generation / generations)), 1)
        leaders = points[np.argsort(values)[rng.integers(followed, size=len(points))]]
        mix = rng.uniform(0.2, 1, (len(points), 1))
        trials = leaders + mix * (rng.permutation(points) - rng.permutation(points))
        trials = np.clip(trials, *problem.bounds)
        trial_values = np.array([problem.objective(trial) for trial in trials])
        better = trial_values <= values
        points[better], values[better] = trials[better], trial_values[better]
    return np.asarray(points[np.argsort(values, kind="stable")])


def _sweep(problem: Problem, params: Array) -> Array:
    """Minimise a piecewise-constant loss exactly along one line after another."""
    linear = structure_of(problem)
    assert linear is not None and linear.steps is not None
    design, (thresholds, rises) = linear.X, linear.steps
    scale, value, idle = scale_of(problem, params), problem.objective(params), 0
    patience = len(params) * (1 if len(params) == 1 else 8 if design.shape[0] < 50_000 else 2)
    while idle < patience and value > problem.tolerance:
        direction = scale * (
            np.eye(len(params))[idle]
            if idle < len(params)
            else problem.rng.normal(size=len(params))
        )
        moves, idle = design.times(direction), idle + 1
        ends = np.array([(end - params) / direction for end in problem.bounds])[:, direction != 0]
        first, last = ends.min(axis=0).max(), ends.max(axis=0).min()
        crossings = (thresholds.reshape(len(rises), -1) - design.times(params)) / moves
        inside = (crossings > first) & (crossings < last)
        order = np.argsort(crossings[inside])
        totals = np.append(0, np.cumsum((rises * np.sign(moves))[inside][order]))
        crossings = crossings[inside][order]
        reach = 2 + 2 * np.abs(crossings).max(initial=0)
        edges = np.concatenate([[max(first, -reach)], crossings, [min(last, reach)]])
        totals[np.diff(edges) <= 1e-10 * (1 + np.abs(edges[1:]))] = np.inf
        low, high = edges[np.argmin(totals) :][:2]
        margin = min(high - low, 2) / 2
        moved = np.clip(
            params + np.clip(0, low + margin, high - margin) * direction, *problem.bounds
        )
        if (moved_value := problem.objective(moved)) <= value:
            idle = 0 if moved_value < value * (1 - 1e-12) else idle
            params, value = moved, moved_value
    return params


def _nelder_mead(problem: Problem, start: Array) -> Descent:
    from scipy.optimize import minimize

    scale, size, unit = scale_of(problem, start), len(start), problem.objective(start)
    if not 0 < unit < np.inf:
        return Descent(start, converged=unit == 0)

    def point(change: Array) -> Array:
        return np.clip(start + change * scale, *problem.bounds)

    inwards = np.where(start >= problem.bounds[1], -0.02, 0.02)
    result = minimize(  # type: ignore[call-overload]
        lambda change: problem.objective(point(change)) / unit,
        np.zeros(size),
        method="Nelder-Mead",
        options={
            "initial_simplex": np.vstack([np.zeros(size), np.diag(inwards)]),
            "xatol": 1e-7,
            "fatol": 1e-11,
            "maxfev": 300 * size,
            "adaptive": size > 2,
        },
    )
    return Descent(point(result.x), bool(result.success))


def _distinct(problem: Problem, descents: list[Descent]) -> list[Descent]:
    """The best first (in a tie, the nearest to the start), and one from each valley."""
    values = [problem.objective(each.params) for each in descents]
    tied = min(values) * (1 + 1e-12) + 1e-6 * negligible_of(problem)
    scale = scale_of(problem, problem.start)
    distances = [np.abs((each.params - problem.start) / scale).max() for each in descents]
    kept: list[Descent] = []
    for index in np.lexsort((np.round(distances, 4), np.maximum(values, tied))):
        params, ceiling = (
            descents[index].params,
            values[index] * (1 + 1e-9) + negligible_of(problem),
        )
        if all(
            any(
                problem.objective(params + share * (other.params - params)) > ceiling
                for share in (0.5, 0.11, 0.02)
            )
            for other in kept
        ):
            kept.append(descents[index])
    return kept
