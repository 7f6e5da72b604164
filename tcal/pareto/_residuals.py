"""The scores w·V·∇m at a fit, summed over cells of its predictions."""

from functools import cached_property

import attrs
import numpy as np

from tcal._engine import SortedRows, bind
from tcal._inference import dependence_of, slopes_of_mean
from tcal.core import Array, Indices
from tcal.pareto._scores import TIE, Slopes, fewest_rows, identify_across
from tcal.pareto._study import Study
from tcal.pareto._windows import Cuts

_MOST_CELLS = 24
_MOST_SUMS = 480
_FIT_ACCURACY = 1e-7
_TIE_STEPS = 50


@attrs.frozen(eq=False)
class Residuals:
    """V and ∇m at a fit, with the rows sorted by prediction and cut into cells at `edges`.

    V is `values` times `unit`, and `slopes` is ∇m in coordinates that make it orthonormal.
    """

    study: Study
    params: Array
    rows: SortedRows
    edges: Indices
    values: Array
    slopes: Array
    unit: float

    @classmethod
    def at(cls, study: Study, params: Array) -> "Residuals":
        rows = SortedRows.of(study.rows, study.predict(params))
        # A parameter at its bound need not have a zero gradient, so it counts as fixed.
        held = (params <= study.bounds[0]) | (params >= study.bounds[1])
        lower, upper = (np.where(held, params, end) for end in study.bounds)
        free = attrs.evolve(study, bounds=(lower, upper))
        slopes = Slopes.of(free, params, study.X.take(rows.order, axis=0), rows.weights).values.T

        tolerance = fit_tolerance(study, rows.z)
        most = min(_MOST_CELLS, max(_MOST_SUMS // study.size, 4))
        cells = int(np.clip(len(slopes) // fewest_rows(study), min(len(slopes), 4), most))
        edges = Cuts.of(rows.z, cells, tolerance).positions
        values, jumps = identify_across(study, bind(study.functional, rows.y), rows.z, tolerance)
        unit = float(np.abs(values).max()) or 1.0
        values = values / unit
        if jumps is not None:
            weighted = slopes if rows.weights is None else slopes * rows.weights[:, None]
            for cell in map(slice, edges[:-1], edges[1:]):
                values[cell] += _settle_ties(values[cell], jumps[cell] / (2 * unit), weighted[cell])
        return cls(study, params, rows, edges, values, slopes, unit)

    @property
    def cells(self) -> list[slice]:
        return list(map(slice, self.edges[:-1], self.edges[1:]))

    @cached_property
    def weights(self) -> Array:
        return np.ones(len(self.values)) if self.rows.weights is None else self.rows.weights

    @cached_property
    def curvatures(self) -> Array:
        """For each cell, how its sum of scores changes with the parameters: Σ w·V′·∇m∇mᵀ."""
        pull = slopes_of_mean(bind(self.study.functional, self.rows.y), self.rows.z) / self.unit
        # A trace of equal pull keeps the curvature regular where V′ is seen on few rows.
        pull = self.weights * (pull + 1e-6 * (self.rows.mean(pull) or 1 / self.study.spread))
        return np.array([(self.slopes[c].T * pull[c]) @ self.slopes[c] for c in self.cells])

    def scores(self, values: Array) -> Array:
        return self.slopes * (self.weights * values)[:, None]

    def covariance(self, values: Array) -> Array:
        """That of the cells' sums of scores, one cell after another, for these values of V."""
        from scipy.linalg import block_diag

        leverage = self.weights * np.square(self.slopes).sum(axis=1) / self.weights.sum()
        scores = self.scores(values / np.sqrt(1 - np.minimum(leverage, 0.9)))
        count, rank = len(self.cells), scores.shape[1]
        if self.study.rows.dependence.independent:
            return np.asarray(block_diag(*(scores[cell].T @ scores[cell] for cell in self.cells)))
        place = np.argsort(self.rows.order)
        codes = np.repeat(np.arange(count), np.diff(self.edges))

        def scores_of(rows: Indices) -> Array:
            columns = np.zeros((len(rows), count, rank))
            columns[np.arange(len(rows)), codes[place[rows]]] = scores[place[rows]]
            return columns.reshape(len(rows), count * rank)

        return dependence_of(self.study.rows, scores[place]).covariance_in_parts(
            scores_of, count * rank
        )


def fit_tolerance(study: Study, z: Array) -> float:
    """The distance within which a fitted prediction may have been meant to tie."""
    return float(TIE * np.abs(z).max() + _FIT_ACCURACY * study.spread)


def _settle_ties(values: Array, room: Array, slopes: Array) -> Array:
    """Shifts within ±room that bring the cell's gradient nearest zero, by projected descent.

    At a jump the null asks only that some value between V(m) and V(m+) has mean zero.
    """
    tied, shifts = np.flatnonzero(room > 0), np.zeros(len(values))
    if len(tied) and slopes.shape[1]:
        levers = slopes[tied] * room[tied, None]
        inverse, gradient = np.linalg.pinv(levers, rcond=1e-8), values @ slopes
        shares = np.zeros(len(tied))
        for _ in range(_TIE_STEPS):
            shares = np.clip(shares - (gradient + shares @ levers) @ inverse, -1, 1)
        shifts[tied] = shares * room[tied]
    return shifts
