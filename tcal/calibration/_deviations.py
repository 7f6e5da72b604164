"""How far an isotonic fit strays from the curve that it estimates.

Near the curve g, V(η, y) ≈ V(g, y) + V′·(η − g). So the fit behaves as the least-squares isotonic
regression of g − V/V′ with weights w·V′, for every functional. A resample draws the noise Σ w·V
of each of many narrow cells and fits those, so it costs little whatever the number of rows.
"""

from functools import partial
from typing import TYPE_CHECKING

import attrs
import numpy as np

from tcal.calibration._cells import Cells, even_edges
from tcal.calibration._estimation import _slopes
from tcal.calibration._evidence import Evidence
from tcal.calibration._recalibrate import SortedRows
from tcal.calibration._scan import balanced
from tcal.calibration._skew import ratio
from tcal.core._arrays import chunks
from tcal.core._dependence import IndependentRows, RowDependence
from tcal.core._functional import IdentificationFunction
from tcal.core._parallel import run_tasks
from tcal.core._random import as_generator
from tcal.core._types import Array, Indices, Seed

if TYPE_CHECKING:
    from concurrent.futures import Executor

_TASKS = 8
_VALUES_AT_ONCE = 1 << 17


def stretches(rows: SortedRows) -> Cells:
    """Cells wide enough to estimate the curve's slope, and the noise around it."""
    return Cells(rows.order, even_edges(rows.z, round(1.5 * len(rows.z) ** 0.25)))


def smoothed(rows: SortedRows, fit: Array) -> Array:
    """The fit as a broken line through its means over wide stretches. Steps would not do here."""
    wide = stretches(rows)
    fit = _finite(fit, rows.z)
    knots, values = (wide.sums(each) / wide.sizes for each in (rows.z, fit))
    if len(wide) == 1:
        return np.full(len(fit), values[0])
    rises = ratio(np.diff(values), np.diff(knots))
    ends = values[[0, -1]] + rises[[0, -1]] * (rows.z[[0, -1]] - knots[[0, -1]])
    ends = np.clip(ends, fit[0], fit[-1])
    knots, values = np.r_[rows.z[0], knots, rows.z[-1]], np.r_[ends[0], values, ends[1]]
    return np.asarray(np.interp(rows.z, knots, values))


@attrs.frozen(eq=False)
class _IndependentNoise:
    """Shifted gamma variables with each cell's variance and skewness."""

    spreads: Array
    skewness: Array

    def __len__(self) -> int:
        return len(self.spreads)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        shapes = 4 / np.maximum(self.skewness**2, 1e-4)
        draws = rng.standard_gamma(shapes, (count, len(shapes))) - shapes
        return np.asarray(draws * np.copysign(self.spreads / np.sqrt(shapes), self.skewness))


@attrs.frozen(eq=False)
class _DependentNoise:
    """The rows' own scores, times multipliers that share their dependence."""

    scores: Array
    cells: Cells
    dependence: RowDependence

    def __len__(self) -> int:
        return len(self.scores)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        signs = rng.integers(2, size=(count, self.dependence.units), dtype=np.int8) * 2.0 - 1
        multipliers = self.dependence.scatter(signs.T).take(self.cells.order, axis=0)
        return self.cells.sums(multipliers * self.scores[:, None]).T


@attrs.frozen(eq=False)
class Linearised:
    """Each cell's part of the curve, its weight Σ w·V′, and the law of its noise."""

    curve: Array
    pulls: Array
    noise: _IndependentNoise | _DependentNoise

    @classmethod
    def of(
        cls,
        functional: IdentificationFunction,
        rows: SortedRows,
        cells: Cells,
        dependence: RowDependence,
        curve: Array,
        estimate: Array,
    ) -> "Linearised":
        """For outcomes around `curve`, with the spread that the data has around `estimate`."""
        wide = stretches(rows)
        weights = np.ones(len(curve)) if rows.weights is None else rows.weights
        evidence = Evidence.of(functional, rows.y, estimate, rows.weights)
        scores = balanced(evidence, wide)
        noise: _IndependentNoise | _DependentNoise = _DependentNoise(scores, cells, dependence)
        if isinstance(dependence, IndependentRows):
            assumed = evidence
            if evidence.pair is not None and curve is not estimate:
                assumed = Evidence.of(functional, rows.y, curve, rows.weights)
            if assumed.pair is not None and assumed.null_variance is not None:
                evidence, second = assumed, cells.sums(assumed.null_variance)
                third = cells.sums(assumed.null_variance * (assumed.pair[0] + assumed.pair[1]))
            else:
                squares, heavy = scores * scores, weights * weights
                second = _pooled(squares, heavy, cells, len(wide))
                third = _pooled(squares * scores, heavy * weights, cells, len(wide))
            noise = _IndependentNoise(np.sqrt(second), ratio(third, second**1.5))
        slopes = np.concatenate(
            [
                _slopes(functional, attrs.evolve(rows, y=rows.y[a:b], z=estimate[a:b]))
                for a, b in zip(wide.edges[:-1], wide.edges[1:], strict=True)
            ]
        )
        pulls = _pooled(slopes * weights, weights, cells, len(wide))
        pulls = np.maximum(pulls, 1e-3 * (slopes.mean() or 1) * cells.sums(weights))
        return cls(cells.sums(curve * weights) / cells.sums(weights), pulls / evidence.unit, noise)

    def deviations(
        self, shown: Indices, resamples: int, rng: Seed, executor: "Executor | None"
    ) -> Array:
        """The fit less the curve in the `shown` cells, one row a resample."""
        seeds = as_generator(rng).integers(2**63, size=_TASKS).tolist()
        counts = [len(part) for part in np.array_split(range(resamples), _TASKS)]
        tasks = [task for task in zip(seeds, counts, strict=True) if task[1]]
        work = partial(self._resample, shown)
        return np.concatenate(list(run_tasks(work, tasks, executor, "Resampling")))

    def _resample(self, shown: Indices, task: tuple[int, int]) -> Array:
        from scipy.optimize import isotonic_regression

        rng, fits = np.random.default_rng(task[0]), []
        for part in chunks(task[1], _VALUES_AT_ONCE // len(self.noise)):
            means = self.curve - self.noise.draw(rng, part.stop - part.start) / self.pulls
            fits += [isotonic_regression(each, weights=self.pulls).x[shown] for each in means]
        return np.asarray(np.array(fits) - self.curve[shown])


def _pooled(values: Array, exposure: Array, cells: Cells, windows: int) -> Array:
    """Each cell's Σ values, at the rate for each unit of exposure that its neighbourhood shows."""
    middles = (cells.edges[:-1] + cells.edges[1:]) / 2
    half = len(values) / windows / 2
    starts, stops = (
        np.searchsorted(middles, middles - half),
        np.searchsorted(middles, middles + half),
    )
    own = cells.sums(exposure)
    # Running sums would lose a quiet stretch that follows a noisy one.
    spans = np.column_stack([starts, stops]).ravel()
    near, nearby_exposure = (
        np.add.reduceat(np.append(sums, 0), spans)[::2] for sums in (cells.sums(values), own)
    )
    return own * ratio(near, nearby_exposure)


def _finite(fit: Array, z: Array) -> Array:
    return fit if np.isfinite(fit[[0, -1]]).all() else np.clip(fit, z[0], z[-1])
