"""The law of Σ w·V in narrow cells, each too small to show its own spread."""

import attrs
import numpy as np

from tcal._inference import Cells, Evidence, RowDependence, merged_edges
from tcal._numerics import ratio, symmetric_root
from tcal.core import Array, Indices


@attrs.frozen(eq=False)
class Neighbourhoods:
    """For each cell, the cells around it that hold about `rows` rows."""

    cells: Cells
    spans: Indices
    weights: Array
    rows: Array

    @classmethod
    def of(cls, cells: Cells, windows: int, weights: Array | None) -> "Neighbourhoods":
        length = int(cells.edges[-1])
        spans = np.searchsorted(
            cells.middles, cells.middles[:, None] + np.array([-0.5, 0.5]) * length / windows
        )
        rows = np.diff(cells.edges[spans]).ravel().astype(float)
        return cls(cells, spans.ravel(), np.ones(length) if weights is None else weights, rows)

    def sums(self, values: Array) -> Array:
        # Differences of running sums would lose a quiet stretch that follows a noisy one.
        return np.add.reduceat(np.append(self.cells.sums(values), 0), self.spans)[::2]

    def means(self, values: Array) -> Array:
        """Each cell's own weighted mean."""
        return self.cells.sums(values * self.weights) / self.cells.sums(self.weights)

    def pooled(self, values: Array, power: int) -> Array:
        """Each cell's Σ values, at its neighbours' rate for each unit of this power of weight."""
        exposure = self.weights * self.weights ** (power - 1)
        return self.cells.sums(exposure) * ratio(self.sums(values), self.sums(exposure))


@attrs.frozen(eq=False)
class IndependentNoise:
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
class DependentNoise:
    """Independent noise, and normal noise with the covariance that dependence adds to it."""

    own: IndependentNoise
    shared: Array
    """One row a normal factor, one column a cell."""

    @classmethod
    def of(
        cls,
        own: IndependentNoise,
        scores: Array,
        cells: Cells,
        count: int,
        dependence: RowDependence,
    ) -> "DependentNoise":
        """The covariance is estimated between about `count` runs of cells."""
        runs = Cells(cells.order, merged_edges(cells.edges, count))
        codes, nothing = runs.codes(), np.empty((len(scores), 0))
        joint = dependence.cell_covariance(
            runs.unsorted(scores), runs.unsorted(codes), len(runs), nothing
        )
        sizes = np.sqrt(runs.sums(scores * scores))
        correlation = ratio(joint, np.outer(sizes, sizes)) - np.diag(sizes > 0)
        run = codes[cells.middles]
        # Spreads are shared out within a run, as its cells move together.
        shares = own.spreads * np.sqrt(cells.sizes)
        shares = (
            ratio(shares, np.bincount(run, shares).astype(float)[run])
            * np.sqrt(np.bincount(run, own.spreads**2))[run]
        )
        return cls(own, symmetric_root(correlation)[:, run] * shares)

    def __len__(self) -> int:
        return len(self.own)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        return self.own.draw(rng, count) + rng.normal(size=(count, len(self.shared))) @ self.shared


def local_noise(
    near: Neighbourhoods, scores: Array, evidence: Evidence, *, known: bool
) -> IndependentNoise:
    """From the two values of V if it has no others; `known` if their chances are no estimates."""
    if evidence.pair is None or evidence.null_variance is None:
        squares = scores * scores
        second, third = near.pooled(squares, 2), near.pooled(squares * scores, 3)
        # Student's allowance: a variance that rests on k = (Σu²)²/Σu⁴ rows is often too small.
        # E[1/variance] is then about 1 + 1/k, and the factor 3 comes from simulation.
        doubt = 1 + 3 * ratio(near.sums(squares * squares), near.sums(squares) ** 2)
        return IndependentNoise(np.sqrt(second * doubt), ratio(third, second**1.5))
    (low, high), variances = evidence.pair, evidence.null_variance
    second, third = near.cells.sums(variances), near.cells.sums(variances * (low + high))
    if evidence.step is not None:
        # The density behind the step rests on the k rows on its rarer side, whose spacing has the
        # relative variance 1/k. And a quantile does not share the skew of the count beyond it.
        below, above = evidence.step
        rare = near.rows * min(-below, above) / (above - below)
        doubt = 1 + 1 / np.maximum(rare, 0.5)
        return IndependentNoise(np.sqrt(second * doubt), np.zeros(len(second)))
    if not known:
        # Jeffreys' half event keeps a neighbourhood without any from looking certain.
        sizes = np.broadcast_to(high - low, len(scores))
        second = second + near.cells.sums(sizes**2) / (2 * near.rows)
        third = third + near.cells.sums(sizes**2 * (low + high)) / (2 * near.rows)
    return IndependentNoise(np.sqrt(second), ratio(third, second**1.5))
