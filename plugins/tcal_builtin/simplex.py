"""The exact linear programme for step functions, such as quantile regression.

It minimises tilt·θ + Σ lowᵢ·rᵢ + jumpᵢ·max(rᵢ, 0), with rᵢ = zᵢ·θ − knotᵢ. Most rows lie clearly on
one side of the fit, so they join the tilt. A smoothed fit finds the others; the smaller programme
is solved in the same way, down to a size that suits HiGHS; and every row set aside is then checked.
With many parameters, an interior-point method finds the rows for HiGHS.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal import Array, Bounds, Design, HasPenalty, Problem, Solution, factorise
from tcal_builtin.interior import interior_point
from tcal_builtin.steps import level_off
from tcal_builtin.traits import structure_of

_EPSILON = 2.0**-52
_SHRINKAGE = 8
_WIDE = 40
"""From so many parameters on, the interior-point method is quicker than HiGHS alone."""
_NEAREST = 3
"""The rows for each parameter that it then leaves to HiGHS."""
_SCREEN_FROM = 200_000
_BLOCK = 8192
"""Rows to a pass. Short temporaries reuse their memory, where long ones get fresh pages."""
_HIGHS = {
    "presolve": False,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}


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
        wide = len(problem.start) >= _WIDE and not np.isfinite(problem.bounds).any()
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
        programme = _Programme(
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
            programme = _merge_repeats(programme)
            start = _pilot(programme, problem.start, problem.rng)
            vertex = _solve(programme, start, _screen(programme, start))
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


@attrs.frozen(eq=False)
class _Vertex:
    """A solution, and for each row the share of its jump that balances the gradient."""

    params: Array
    duals: Array


@attrs.frozen(eq=False)
class _Programme:
    """`size` is the mean length of a row of the design, and `leverages` are relative to it.

    Each row keeps its own low slope: in the tilt, a heavy row's would drown the light rows.
    """

    X: Design
    knots: Array
    lows: Array
    jumps: Array
    leverages: Array
    tilt: Array
    bounds: Bounds
    size: float

    def __len__(self) -> int:
        return len(self.knots)

    @property
    def small(self) -> int:
        """A number of rows for which HiGHS is as quick as smoothing."""
        return 200 + 30 * len(self.tilt)

    def residuals(self, params: Array) -> Array:
        residuals = self.X.times(params)
        residuals -= self.knots
        return residuals

    def rounding(self, params: Array) -> float:
        return 16 * _EPSILON * self.size * (16 + float(np.abs(params).sum()))

    def gap(self, vertex: _Vertex) -> float:
        residuals = self.residuals(vertex.params)
        for part in _blocks(len(self)):
            residuals[part] *= (residuals[part] > 0) - vertex.duals[part]
        return float(self.jumps @ residuals)

    def within(self, kept: NDArray[np.bool_], duals: Array) -> "_Programme":
        """The programme on the kept rows, with the others held at their duals."""
        tilt = self.tilt.copy()
        for part in [slice(None)] if self.X.is_sparse else _blocks(len(self)):
            pulls = self.jumps[part] * duals[part] + self.lows[part]
            pulls[kept[part]] = 0
            tilt += (self.X if self.X.is_sparse else self.X.take(part)).sums(pulls)
        return self.part(np.flatnonzero(kept), tilt)

    def part(self, rows: NDArray[np.intp], tilt: Array) -> "_Programme":
        return _Programme(
            self.X.take(rows),
            self.knots[rows],
            self.lows[rows],
            self.jumps[rows],
            self.leverages[rows],
            tilt,
            self.bounds,
            self.size,
        )


def _blocks(length: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, length, _BLOCK)]


def _merge_repeats(programme: _Programme) -> _Programme:
    """Equal rows as one, if a sample shows that there are many."""
    if len(programme) <= programme.small:
        return programme
    # Rows that agree in two random mixtures of their entries are equal.
    mixtures = np.random.default_rng(0).uniform(0.5, 1, (2, len(programme.tilt)))
    some = slice(None, None, len(programme) // 4096 + 1)
    sample = programme.X.take(some).times(mixtures[0]) + programme.knots[some]
    if len(np.unique(sample)) > 0.9 * len(sample):
        return programme
    keys = [programme.X.times(mixture) for mixture in mixtures]
    order = np.argsort(keys[0] + programme.knots)
    first = np.zeros(len(programme), dtype=bool)
    for values in (programme.knots, *keys):
        first |= np.diff(values[order], prepend=np.nan) != 0
    starts = np.flatnonzero(first)
    lows, jumps = (np.add.reduceat(v[order], starts) for v in (programme.lows, programme.jumps))
    return attrs.evolve(programme.part(order[first], programme.tilt), lows=lows, jumps=jumps)


def _pilot(programme: _Programme, start: Array, rng: np.random.Generator) -> Array:
    """A rough solution, from a sample of the rows where there are many."""
    count = len(programme)
    if count <= programme.small:
        return start
    if count > 30_000:
        rows = np.sort(rng.integers(count, size=int(count**0.75)))
        programme = programme.part(rows, programme.tilt)
    for share in (0.8, 0.4, 0.2) if count <= _SCREEN_FROM else (0.8, 0.3, 0.1, 0.04):
        start = _smooth(programme, start, share, steps=4)[0]
    return start


@attrs.frozen(eq=False)
class _Guess:
    """A point near the solution, each row's likely dual and distance, and the rows in doubt."""

    params: Array
    duals: Array
    distances: Array
    kept: NDArray[np.bool_]


def _screen(programme: _Programme, start: Array) -> _Guess | None:
    """A guess from the pilot's signs alone, if the rows in doubt confirm that it is close."""
    if len(programme) <= _SCREEN_FROM:
        return None
    distances = programme.residuals(start)
    duals = (distances > 0).astype(float)
    np.abs(distances, out=distances)
    distances /= programme.leverages
    limit = np.quantile(distances[:: len(programme) // 8192], 1 / _SHRINKAGE)
    kept = distances <= limit
    params = _smooth(programme.within(kept, duals), start, 0.2, steps=8)[0]
    close = np.linalg.norm(params - start) * programme.size < limit
    return _Guess(params, duals, distances, kept) if close else None


def _guess(programme: _Programme, start: Array) -> _Guess:
    wanted = max(len(programme) // _SHRINKAGE, programme.small * 3 // 4)
    for _ in range(4):
        start, duals, distances = _smooth(programme, start, wanted / len(programme) / 2, steps=25)
        if len(on_ramp := np.flatnonzero(distances < 0.5)) <= 0.9 * wanted:
            break
    kept = np.zeros(len(programme), dtype=bool)
    kept[np.argpartition(distances, wanted)[:wanted]] = True
    # Rows that tie at the fit may be too many to keep. A spread of them pins the fit for the rest.
    kept[on_ramp[:: 2 * len(on_ramp) // wanted + 1]] = True
    return _Guess(start, duals, distances, kept)


def _solve(programme: _Programme, start: Array, guess: _Guess | None = None) -> _Vertex | None:
    if len(programme) <= programme.small:
        return _solve_directly(programme, start)
    vertex = _from_guess(programme, guess or _guess(programme, start), _solve, widen=guess is None)
    return vertex or (_solve if guess else _solve_directly)(programme, start)


def _from_guess(
    programme: _Programme,
    guess: _Guess,
    solve: Callable[[_Programme, Array], _Vertex | None],
    *,
    widen: bool,
) -> _Vertex | None:
    """Solve for the rows in doubt, and again with any others that prove to be on the wrong side."""
    start, duals, distances, kept = attrs.astuple(guess, recurse=False)
    while len(rows := np.flatnonzero(kept)) < 0.8 * len(programme):
        inner = solve(programme.within(kept, duals), start)
        if inner is not None:
            residuals = programme.residuals(inner.params)
            wrong = (duals != (residuals > 0)) & ~kept
            rounding = programme.rounding(inner.params) * programme.leverages[wrong]
            wrong[wrong] = np.abs(residuals[wrong]) > rounding
            if not wrong.any():
                duals[rows] = inner.duals
                return _Vertex(inner.params, duals)
            if wrong.sum() < len(rows):
                kept |= wrong
                continue
        if not widen or (solve is _solve and len(programme) <= _SHRINKAGE * programme.small):
            break
        wanted = min(2 * len(rows), len(programme) - 1)
        kept[np.argpartition(distances, wanted)[:wanted]] = True
    return None


def _smooth(
    programme: _Programme, params: Array, share: float, steps: int
) -> tuple[Array, Array, Array]:
    """Newton's method with each kink widened to a ramp, so that `share` of the rows lie on one.

    Returns the parameters, each row's height on its ramp, and its distance from the kink.
    """
    X, jumps, (lower, upper) = programme.X, programme.jumps, programme.bounds
    residuals = programme.residuals(params)
    stride = len(programme) // 8192 + 1
    sample = np.sort(np.abs(residuals[::stride]) / programme.leverages[::stride])
    width = 2 * max(sample[int(share * len(sample))], 1e-6 * sample[-1 - len(sample) // 100])
    width = max(width, 1e3 * programme.rounding(params)) or programme.size
    steepness = np.divide(1 / width, programme.leverages)
    heights, tilt = residuals, programme.tilt + X.sums(programme.lows)
    heights *= steepness
    heights += 0.5
    ridge = 1e-4 * share * jumps.sum() * programme.size**2 / width / len(params)
    # Every step and every trial length reuses these.
    duals, pulls = np.empty(len(programme)), np.empty(len(programme))

    def slope(lifts: Array, base: float, fall: float, length: float) -> float:
        np.add(np.multiply(lifts, length, out=duals), heights, out=duals)
        return (base + float(pulls @ duals.clip(0, 1, out=duals))) / fall

    for _ in range(steps):
        heights.clip(0, 1, out=duals)
        gradient = tilt + X.sums(np.multiply(jumps, duals, out=pulls))
        free = ~(((params <= lower) & (gradient > 0)) | ((params >= upper) & (gradient < 0)))
        band = np.flatnonzero(duals == heights)
        hessian = X.take(band).gram(jumps[band] * steepness[band])
        hessian.flat[:: len(params) + 1] += ridge
        step = np.zeros(len(params))
        block = hessian if free.all() else hessian[np.ix_(free, free)]
        step[free] = -factorise(block).solve(gradient[free])
        step = np.clip(params + step, lower, upper) - params
        fall = -float(gradient @ step)
        if not fall > 0 or np.abs(step).max() * programme.size < 0.01 * width:
            break
        np.multiply(lifts := X.times(step), jumps, out=pulls)
        lifts *= steepness
        length = level_off(partial(slope, lifts, float(tilt @ step), fall), 1.0)
        params = params + length * step
        heights += np.multiply(lifts, length, out=lifts)
    heights.clip(0, 1, out=duals)
    heights -= 0.5
    return params, duals, np.abs(heights, out=heights)


def _solve_directly(programme: _Programme, start: Array) -> _Vertex | None:
    if len(start) < _WIDE or len(programme) < 2 * _NEAREST * len(start):
        return _pivot(programme, start)
    if (guess := _interior_guess(programme, start)) is None:
        # Only a part of the rows can lack a minimum, and then its caller takes more.
        return None if programme.tilt.any() else _pivot(programme, start)
    return _from_guess(programme, guess, _pivot, widen=True) or _pivot(programme, guess.params)


def _interior_guess(programme: _Programme, start: Array) -> _Guess | None:
    X, knots, jumps, count = programme.X, programme.knots, programme.jumps, len(programme)
    tilt = programme.tilt + X.sums(programme.lows)
    shares = np.clip(-programme.lows / jumps, 0.01, 0.99)
    if programme.tilt.any():  # these rows lie around the fit
        shares = np.full(count, 0.5)
    ends = np.append(-programme.bounds[0], programme.bounds[1])
    if len(held := np.flatnonzero(np.isfinite(ends))):
        # A bound is a row that rises more steeply than all others together can fall.
        steep = 2 * float(jumps @ programme.leverages + np.abs(tilt).max() / programme.size)
        X = X.with_axes(held % len(start), np.where(held < len(start), -1, 1) * programme.size)
        knots, jumps = (
            np.append(knots, ends[held] * programme.size),
            np.append(jumps, [steep] * len(held)),
        )
        shares = np.append(shares, [1 / count] * len(held))
    if (
        found := interior_point(
            X, knots, np.maximum(jumps, 1e-12 * jumps.mean()), tilt, start, shares
        )
    ) is None:
        return None
    params, duals = found[0].clip(*programme.bounds), found[1][:count]
    residuals = programme.residuals(params)
    # The rows of a small level lie far apart, by the square of their leverage.
    distances = np.abs(residuals) / programme.leverages**2
    kept = np.zeros(count, dtype=bool)
    kept[np.argpartition(distances, _NEAREST * len(start))[: _NEAREST * len(start)]] = True
    kept |= np.abs(duals - (residuals > 0)) > 1e-3
    return _Guess(params, (residuals > 0).astype(float), distances, kept)


def _pivot(programme: _Programme, start: Array) -> _Vertex | None:
    """HiGHS has absolute tolerances, so solve for the change from `start` in the residuals' units,
    and again from the answer if a gap remains."""
    vertex = None
    for _ in range(4):
        if (better := _highs(programme, start)) is None:
            break
        vertex, start = better, better.params
        distances = np.abs(programme.residuals(start))
        allowed = 1e-12 * np.minimum(distances, np.median(distances)) + programme.rounding(start)
        if programme.gap(vertex) <= programme.jumps @ allowed:
            break
    return vertex


def _highs(programme: _Programme, start: Array) -> _Vertex | None:
    """The dual programme has one constraint a parameter, whose multipliers are the solution."""
    from scipy.optimize import linprog

    residuals, size = programme.residuals(start), programme.size
    unit = _middle(np.abs(residuals), programme.rounding(start)) or size
    # HiGHS takes 1e20 for infinity.
    mass = max(_middle(programme.jumps, 0.0), 1e-18 * programme.jumps.max()) or 1.0
    lower, upper = ((end - start) * size / unit for end in programme.bounds)
    limits = np.append(-lower, upper)
    held = np.flatnonzero(finite := np.isfinite(limits))
    X = programme.X
    if len(held):
        X = X.with_axes(held % len(start), np.where(held < len(start), -size, size))
    matrix = X.matrix().T / size
    costs = np.append(np.clip(-residuals / unit, -1e15, 1e15), limits[finite])
    lows = np.append(programme.lows / mass, np.zeros(finite.sum()))
    caps = np.append(programme.jumps / mass, np.full(finite.sum(), np.inf))
    result = linprog(
        costs,
        A_eq=matrix,
        b_eq=-programme.tilt / (size * mass),
        bounds=np.column_stack([lows, lows + caps]),  # type: ignore[call-overload]
        method="highs-ds",
        options=_HIGHS,
    )
    if result.status != 0:
        return None
    change, margin = result.eqlin.marginals, 1e-9 * np.minimum(caps, 1)
    empty, full = result.x <= lows + margin, result.x >= lows + caps - margin
    if (~empty & ~full).sum() < len(start):
        change = _lowest(matrix, costs, empty, full, change)
    duals = np.fmin(np.fmax((result.x - lows) / caps, 0), 1)[: len(programme)]
    params = start + change * (unit / size)
    for end, reached in zip(
        programme.bounds, (change <= lower + 1e-12, change >= upper - 1e-12), strict=True
    ):
        params = np.where(reached, end, params)
    return _Vertex(params, duals)


def _lowest(
    matrix: Any, costs: Array, empty: NDArray[np.bool_], full: NDArray[np.bool_], known: Array
) -> Array:
    """The optimal point with the lowest predictions, so that row order decides nothing."""
    from scipy import sparse
    from scipy.optimize import linprog

    rows, order = sparse.csr_array(matrix.T), 0.03 ** np.sqrt(np.arange(len(known)))
    reach = np.inf
    if len(known) >= _WIDE:
        # Each level of a factor must count. One that lacks the row which stops its fall must pass
        # that row, so that it is added, and not leave all the others without an answer.
        order, reach = order + rows.sum(axis=0), 8 * float(np.abs(costs).max())
    result = linprog(
        order,
        A_ub=sparse.vstack([rows[np.flatnonzero(~full)], -rows[np.flatnonzero(~empty)]]),
        b_ub=np.append(costs[~full], -costs[~empty]),
        bounds=np.add.outer(known, [-reach, reach]),
        method="highs-ds",
        options=_HIGHS,  # type: ignore[call-overload]
    )
    return np.asarray(result.x) if result.status == 0 else known


def _middle(values: Array, above: float) -> float:
    values = np.sort(values[values > above])
    return float(values[len(values) // 2]) if len(values) else 0.0
