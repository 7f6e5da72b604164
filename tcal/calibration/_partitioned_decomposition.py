"""The decomposition of Dask collections, in three passes over the partitions.

The first finds bins of z and of y. The second condenses each pair of bins to two weighted
outcomes, on which the in-memory engine finds the recalibration. The third scores that on all rows,
so the score is exact and the parts are true differences of losses.
"""

from functools import partial

import attrs
import numpy as np

from tcal._data import Partitions, Rows
from tcal._engine import Loss, bind, bind_loss, check_loss, functional_value, isotonic
from tcal._numerics import Bins, Sketch, ends_of_ties, starts_from_ends
from tcal.core import Array, Indices

_OUTCOME_BINS = 512


def partitioned_scores(loss: Loss, partitions: Partitions, resolution: int) -> Array:
    """The mean loss of the predictions, of their recalibration and of the best constant."""
    sketches = partitions.reduce(partial(_sketch, loss))
    z_bins = Bins.between(sketches.z.edges(resolution))
    y_bins = Bins.between(sketches.y.edges(_OUTCOME_BINS))
    cells = partitions.reduce(partial(_Cells.of, z_bins, y_bins))
    z_bin, y, weights = cells.as_rows(len(y_bins))

    bound = bind(loss.functional, y)
    ends = ends_of_ties(z_bin)
    steps = np.zeros(len(z_bins))
    steps[z_bin] = isotonic(bound, weights, ends)
    line = _Line.through(cells.mean_predictions(len(y_bins)), steps[z_bin[ends]])
    constant = functional_value(bound, weights)
    sums = partial(_loss_sums, loss, z_bins, steps, line, constant)
    score, stepped, joined, uncertainty = partitions.mean(sums)
    return np.array([score, np.fmin(stepped, joined), uncertainty])


@attrs.frozen(eq=False)
class _Line:
    """The bins' levels, joined. It serves better where a forecast is sharper than its bins."""

    nodes: Bins
    levels: Array
    slopes: Array

    @classmethod
    def through(cls, nodes: Array, levels: Array) -> "_Line":
        nodes, first = np.unique(nodes, return_index=True)
        with np.errstate(invalid="ignore", over="ignore"):
            slopes = np.nan_to_num(np.diff(levels[first]) / np.diff(nodes), posinf=0)
        return cls(Bins.between(nodes), levels[first], np.append(slopes, 0))

    def __call__(self, z: Array) -> Array:
        node = np.maximum(self.nodes(z) - 1, 0)
        values = self.levels[node] + self.slopes[node] * (z - self.nodes.edges[node])
        return np.clip(values, self.levels[0], self.levels[-1])


@attrs.frozen(eq=False)
class _Sketches:
    y: Sketch
    z: Sketch

    def __add__(self, other: "_Sketches") -> "_Sketches":
        return _Sketches(self.y + other.y, self.z + other.z)

    def __mul__(self, factor: float) -> "_Sketches":
        return self


def _sketch(loss: Loss, rows: Rows) -> _Sketches:
    check_loss(loss, rows, "z")
    rows.require_one_outcome("partitions are condensed to bins of y. Call .compute() on y and z")
    return _Sketches(Sketch.of(rows.y), Sketch.of(rows["z"]))


@attrs.frozen(eq=False)
class _Cells:
    """For each occupied pair of bins: its number, Σ w, Σ w·y, Σ w·z and the range of y."""

    numbers: Indices
    weights: Array
    sums: Array
    z_sums: Array
    lowest: Array
    highest: Array

    @classmethod
    def of(cls, z_bins: Bins, y_bins: Bins, rows: Rows) -> "_Cells":
        numbers = z_bins(rows["z"]) * len(y_bins) + y_bins(rows.y)
        weights = rows.weighted(np.ones(len(rows)))
        return cls(
            numbers, weights, weights * rows.y, weights * rows["z"], rows.y, rows.y
        )._pooled()

    def __add__(self, other: "_Cells") -> "_Cells":
        pairs = zip(attrs.astuple(self), attrs.astuple(other), strict=True)
        return _Cells(*(np.append(first, second) for first, second in pairs))._pooled()

    def __mul__(self, factor: float) -> "_Cells":
        return attrs.evolve(
            self,
            weights=self.weights * factor,
            sums=self.sums * factor,
            z_sums=self.z_sums * factor,
        )

    def _pooled(self) -> "_Cells":
        occupied = np.bincount(self.numbers) > 0
        places = (np.cumsum(occupied) - 1)[self.numbers]
        totals = (self.weights, self.sums, self.z_sums)
        weights, sums, z_sums = (np.bincount(places, each).astype(float) for each in totals)
        lowest, highest = np.full(len(sums), np.inf), np.full(len(sums), -np.inf)
        np.minimum.at(lowest, places, self.lowest)
        np.maximum.at(highest, places, self.highest)
        return _Cells(np.flatnonzero(occupied), weights, sums, z_sums, lowest, highest)

    def mean_predictions(self, y_bins: int) -> Array:
        """The mean of z in each of its occupied bins."""
        starts = starts_from_ends(ends_of_ties(self.numbers // y_bins))
        sums, weights = (np.add.reduceat(each, starts) for each in (self.z_sums, self.weights))
        return sums / np.maximum(weights, 1e-300)

    def as_rows(self, y_bins: int) -> tuple[Indices, Array, Array]:
        """Each cell's two extreme outcomes, weighted to keep its mean.

        The extremes keep a rare event from vanishing, which would make a deviance infinite.
        """
        span = self.highest - self.lowest
        upper = (self.sums - self.lowest * self.weights) / np.where(span > 0, span, np.inf)
        upper = np.clip(upper, 1e-12 * self.weights, (1 - 1e-12) * self.weights)
        outcomes = np.column_stack([self.lowest, self.highest]).ravel()
        weights = np.column_stack([self.weights - upper, upper]).ravel()
        return np.repeat(self.numbers // y_bins, 2), outcomes, np.maximum(weights, 1e-300)


def _loss_sums(
    loss: Loss, z_bins: Bins, steps: Array, line: _Line, constant: float, rows: Rows
) -> Array:
    bound, z = bind_loss(loss, rows.y), rows["z"]
    rivals = (z, steps[z_bins(z)], line(z), np.broadcast_to(constant, len(z)))
    return np.array([bound.mean(each, rows.weights) * rows.total_weight for each in rivals])
