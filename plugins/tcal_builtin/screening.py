"""Solving a large programme on the few rows that are in doubt.

Most rows lie clearly on one side of the fit, so they join the tilt. A smoothed fit finds the
others; the smaller programme is solved in the same way, down to a size that suits HiGHS; and every
row set aside is then checked. With many parameters, an interior-point method finds the rows.
"""

from collections.abc import Callable
from functools import partial

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal import Array, factorise
from tcal_builtin.highs import pivot
from tcal_builtin.interior import interior_point
from tcal_builtin.programme import WIDE, Programme, Vertex
from tcal_builtin.steps import level_off

_SHRINKAGE = 8
_NEAREST = 3
"""The rows for each parameter that the interior-point method leaves to HiGHS."""
_SCREEN_FROM = 200_000


def pilot(programme: Programme, start: Array, rng: np.random.Generator) -> Array:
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


def screen(programme: Programme, start: Array) -> _Guess | None:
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


def _guess(programme: Programme, start: Array) -> _Guess:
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


def solve(programme: Programme, start: Array, guess: _Guess | None = None) -> Vertex | None:
    if len(programme) <= programme.small:
        return _solve_directly(programme, start)
    vertex = _from_guess(programme, guess or _guess(programme, start), solve, widen=guess is None)
    return vertex or (solve if guess else _solve_directly)(programme, start)


def _from_guess(
    programme: Programme,
    guess: _Guess,
    solver: Callable[[Programme, Array], Vertex | None],
    *,
    widen: bool,
) -> Vertex | None:
    """Solve for the rows in doubt, and again with any others that prove to be on the wrong side."""
    start, duals, distances, kept = attrs.astuple(guess, recurse=False)
    while len(rows := np.flatnonzero(kept)) < 0.8 * len(programme):
        inner = solver(programme.within(kept, duals), start)
        if inner is not None:
            residuals = programme.residuals(inner.params)
            wrong = (duals != (residuals > 0)) & ~kept
            rounding = programme.rounding(inner.params) * programme.leverages[wrong]
            wrong[wrong] = np.abs(residuals[wrong]) > rounding
            if not wrong.any():
                duals[rows] = inner.duals
                return Vertex(inner.params, duals)
            if wrong.sum() < len(rows):
                kept |= wrong
                continue
        if not widen or (solver is solve and len(programme) <= _SHRINKAGE * programme.small):
            break
        wanted = min(2 * len(rows), len(programme) - 1)
        kept[np.argpartition(distances, wanted)[:wanted]] = True
    return None


def _smooth(
    programme: Programme, params: Array, share: float, steps: int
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


def _solve_directly(programme: Programme, start: Array) -> Vertex | None:
    if len(start) < WIDE or len(programme) < 2 * _NEAREST * len(start):
        return pivot(programme, start)
    if (guess := _interior_guess(programme, start)) is None:
        # Only a part of the rows can lack a minimum, and then its caller takes more.
        return None if programme.tilt.any() else pivot(programme, start)
    return _from_guess(programme, guess, pivot, widen=True) or pivot(programme, guess.params)


def _interior_guess(programme: Programme, start: Array) -> _Guess | None:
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
