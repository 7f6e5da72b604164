"""The working variance: a smooth model of the scores' variance and skew, pooled over all rows.

A score u = w·V is taken to be wᵖ⁻¹ times x, a sum of t = w²⁻ᵖ like units. Then Var(x) = σ²·t,
with log σ² a parabola in the normal score of z's rank, and x's third cumulant is κ·σ²·t. The size
κ of the rare values is constant for counts, grows as σ for a scale family, or lies between.

Σx² is too small exactly when the sample lacks the rare values that balance V, which is when the
sum looks most significant. So the model is fitted to Σx² − κ·Σx, which has the same mean under
calibration, and to first order does not move with Σx.
"""

from typing import NamedTuple

import attrs
import numpy as np

from tcal._inference._cells import Cells, normal_scores
from tcal._inference._evidence import Evidence
from tcal._inference._totals import Totals
from tcal._numerics import ratio
from tcal.core import Array, Indices

_PRIOR = np.diag([0.0, 1.0, 8.0])
"""Precisions for the parabola. They matter only where a few events carry the whole variance."""
_MOST_STEPS = 40
_UNBOUNDED = 1e50


class Moments(NamedTuple):
    """A second look at the scores, less their gross bias. Each field has one sum a cell."""

    t: Array
    first: Array
    second: Array
    third: Array
    absolute_third: Array
    fourth: Array
    below: Array
    above: Array
    """The squares of the negative and of the positive `Evidence.asymmetry`, on the scale of x."""
    w_variance: Array
    """Σwᵖ, which turns σ² into the variance of Σu."""
    w_third: Array
    own: Array
    own_noise: Array
    """The plain sandwich Σu², and its own variance Σu⁴."""

    @classmethod
    def of(
        cls, evidence: Evidence, residuals: Array, cells: Cells, power: float | None
    ) -> "Moments":
        rows, asymmetry = cells.sizes.astype(float), evidence.asymmetry
        x, t, shapes = residuals, rows, (rows, rows)
        if (w := evidence.weights) is not None and power is None:
            asymmetry = None if asymmetry is None else asymmetry * w
        elif w is not None and power is not None:
            size = w ** (power - 1)
            x, units = residuals / size, w / size
            t = cells.sums(units)
            shapes = cells.dots(w, size), cells.dots(w * size, size)
            asymmetry = None if asymmetry is None else asymmetry * units
        xx = x * x
        powers = cells.sums(xx), cells.dots(xx, x), cells.dots(xx, np.abs(x)), cells.dots(xx, xx)
        sides = [np.zeros(len(cells))] * 2
        if asymmetry is not None:
            sides = [cells.dots(side(asymmetry, 0), asymmetry) for side in (np.minimum, np.maximum)]
        own = powers[0], powers[3]
        if w is not None:
            own = cells.sums(squares := residuals * residuals), cells.dots(squares, squares)
        return cls._make([t, cells.sums(x), *powers, *sides, *shapes, *own])


@attrs.frozen(eq=False)
class Spread:
    """How scores vary under calibration, with one entry a row or one a cell."""

    variance: Array
    third: Array
    """Third cumulants in three rows: as estimated, and if a low or a high value is lacking."""
    own: Array | None
    """The sandwich, which keeps the level where the model is wrong. None where it cannot be."""
    freedom: float
    """The degrees of freedom of the variance."""
    own_noise: Array | None = None
    """For cells, the variance of `own`."""

    def summed(self, cells: Cells) -> "Spread":
        sums = Spread(cells.sums(self.variance), cells.sums(self.third.T).T, None, self.freedom)
        if self.own is None:
            return sums
        return attrs.evolve(
            sums, own=cells.sums(self.own), own_noise=cells.dots(self.own, self.own)
        )

    def scaled(self, factors: Array) -> "Spread":
        return attrs.evolve(self, variance=self.variance * factors, third=self.third * factors**1.5)

    def take(self, rows: Indices) -> "Spread":
        own = None if self.own is None else self.own.take(rows)
        return Spread(self.variance.take(rows), self.third.take(rows, axis=1), own, self.freedom)


@attrs.frozen(eq=False)
class WorkingModel:
    """σ² and three rows of κ, as in `Spread.third`, for each cell of z."""

    variance: Array
    sizes: Array
    freedom: float

    @classmethod
    def fit(
        cls, moments: Moments, rows: Array, totals: Totals, *, along_z: bool = True
    ) -> "WorkingModel":
        """`rows` counts each cell's rows. The `totals` may be those of other cells."""
        m, along_z = moments, along_z and len(rows) > 1
        if not m.second.any():
            return cls(np.zeros(len(rows)), np.zeros((3, len(rows))), np.inf)
        variance = np.full(len(rows), m.second.sum() / m.t.sum())
        variance = _smoothed(m, m.second, rows, variance) if along_z else variance
        sizes = _rare_sizes(m, variance, rows, totals.missing.sum() / rows.sum())
        if along_z:
            variance = _smoothed(m, m.second - sizes[0] * m.first, rows, variance)
        # The level allows for a lacking value. The correction is of first order, so it may take
        # away no more than half.
        lacking = sizes[1] if (m.first * np.abs(sizes[0]) / variance).sum() > 0 else sizes[2]
        lacking = np.where(np.abs(lacking) < _UNBOUNDED**0.5, lacking, 0)
        seen, moved = (
            (m.second / variance).sum(),
            np.array([sizes[0], lacking]) @ (m.first / variance),
        )
        squares = _effective_squares(m, variance, rows)
        variance = variance * max(seen - moved.min(), seen / 2) / m.t.sum()
        return cls(variance, sizes, min(2 * squares, totals.freedom))

    def of_cells(self, moments: Moments) -> Spread:
        third = self.variance * self.sizes * moments.w_third
        variance = self.variance * moments.w_variance
        return Spread(variance, third, moments.own, self.freedom, moments.own_noise)


def _smoothed(m: Moments, squares: Array, rows: Array, variance: Array) -> Array:
    """The gamma regression of the cells' squares, by Newton's method from `variance`."""
    score = normal_scores(rows)
    basis, share = np.array([np.ones(len(rows)), score, score**2 - 1]), m.t / m.t.sum()
    floor = 1e-100 * variance.max()
    beta = np.linalg.solve(basis @ basis.T + 1e-9 * _PRIOR, basis @ np.log(variance))
    for _ in range(_MOST_STEPS):
        counts = _effective_squares(m, variance, rows) * share
        excess = np.maximum(ratio(squares, m.t * variance), 1e-3)
        curvature = (basis * counts * (1 + excess) / 2) @ basis.T + _PRIOR
        step = np.linalg.solve(curvature, basis @ (counts * (excess - 1)) - _PRIOR @ beta)
        beta += step
        variance = np.maximum(np.exp(beta @ basis), floor)
        if np.abs(step).max() < 0.02:
            break
    return variance


def _effective_squares(m: Moments, variance: Array, rows: Array) -> float:
    """(Σx²)²/Σx⁴, less the squares' mean: about the number of events, if they are rare."""
    second, fourth = (m.second / variance).sum(), (m.fourth / variance**2).sum()
    # Squares that are all alike would count as infinitely many. No more than the rows can.
    return float(second**2 / max(fourth - second**2 / rows.sum(), second**2 / rows.sum()))


def _rare_sizes(m: Moments, variance: Array, rows: Array, missing: float) -> Array:
    """κ for each cell: as estimated, and allowing for one more low or high value."""
    deviation = np.sqrt(variance)
    scale = deviation ** _growth(m, deviation)
    first, second, third = (
        (sums / scale**k).sum() for k, sums in enumerate((m.first, m.second, m.third), 1)
    )
    # About the mean: a sample that lacks its large values would otherwise hide its skew.
    mean = first / rows.sum()
    third, second = (
        third - 3 * mean * second + 2 * mean**2 * first,
        max(second - mean * first, second / 2),
    )
    # One exponential event of size s has κ = 2s and shows s, and its mean is likely more than s.
    # The factor is 3 for one event, and fades as the events grow in number.
    enlarged = third * (1 + 2 * (m.fourth / scale**4).sum() / second**2)
    lacking = [-np.sqrt((m.below / scale**2).sum() / rows.sum())]
    lacking.append(np.sqrt((m.above / scale**2).sum() / rows.sum()))
    if not np.isnan(missing):
        size = missing * (m.t / scale).sum() / rows.sum()
        lacking[int(missing > 0)] = np.clip(size, -_UNBOUNDED, _UNBOUNDED)
    wary = [(enlarged + value**3) / (second + value**2) for value in lacking]
    return np.outer([third / second, *wary], scale)


def _growth(m: Moments, deviation: Array) -> float:
    """The q in κ ∝ σ^q, from where Σ|x/σ|³ lies: it follows t/σ for q = 0, and t for q = 1."""
    log = np.log(deviation)
    seen, counts, scales = (
        weights @ log / weights.sum()
        for weights in (m.absolute_third / deviation**3, m.t / deviation, m.t)
    )
    return (
        float(np.clip((seen - counts) / (scales - counts), 0, 1)) if scales > counts + 1e-9 else 1.0
    )
