"""Where a Murphy curve's values come from: rows in memory, or partitions of rows."""

from functools import cached_property, partial

import attrs
import numpy as np

from tcal._data import Partitions, Rows
from tcal._engine import BoundV, bind, check_functional, identify
from tcal._numerics import CACHE_ROWS, Sketch, chunks, spread_sample
from tcal.core import Array, IdentificationFunction, domain_of
from tcal.losses._buckets import MOST_THRESHOLDS, curve_at
from tcal.losses._segments import SegmentSum, curve_difference

_LANDMARKS = 5000


@attrs.frozen(eq=False)
class RowCurve:
    functional: IdentificationFunction
    rows: Rows

    @property
    def exact(self) -> bool:
        return self._bound.pieces is not None

    def means(self, thresholds: Array) -> Array:
        return self.sums(thresholds) / self._total_weight

    def sums(self, thresholds: Array) -> Array:
        """Σ w·S_η(z, y), as a vector."""
        rows, bound, eta = self.rows, self._bound, thresholds.ravel()
        if bound.pieces is None:
            return _elementary_sums(self.functional, rows, rows["z"], eta)
        # Single thresholds tend to come in loops, which repay sorting once.
        if thresholds.ndim and 0 < len(eta) <= MOST_THRESHOLDS and len(eta) ** 2 <= 4 * len(rows):
            distinct, places = np.unique(eta, return_inverse=True)
            sums = curve_at(bound.pieces, rows["z"], bound.roots, rows.weights, distinct)[places]
        else:
            sums = self._whole(eta)
        return np.maximum(sums, 0)

    def knots(self) -> Array | None:
        return self._whole.knots() if self.exact else None

    def landmarks(self) -> Array:
        """A sample of the predictions, and the middle of the outcomes: what a plot must cover."""
        some = slice(None, None, len(self.rows) // _LANDMARKS + 1)
        z, roots = self.rows["z"][some], self._bound.take(some).anchor
        if (wrong := z != roots).any():  # a perfect prediction adds nothing to the curve
            z, roots = z[wrong], roots[wrong]
        middle = spread_sample(roots[np.isfinite(roots)], 11)
        middle = middle[1:-1] if len(middle) == 11 else middle
        # Each counts several times, so that it is not taken for an outlier among the predictions.
        return np.concatenate([z, np.repeat(middle, len(z) // 100 + 1)])

    @cached_property
    def _bound(self) -> BoundV:
        return bind(self.functional, self.rows.y)

    @cached_property
    def _total_weight(self) -> float:
        return self.rows.total_weight

    @cached_property
    def _whole(self) -> SegmentSum:
        bound, rows = self._bound, self.rows
        assert bound.pieces is not None
        return curve_difference(bound.pieces, rows["z"], bound.roots, rows.weights)


@attrs.frozen(eq=False)
class PartitionedCurve:
    """Each request is one pass over the partitions."""

    functional: IdentificationFunction
    partitions: Partitions
    exact = False

    def means(self, thresholds: Array) -> Array:
        return self.partitions.mean(partial(_partition_sums, self.functional, thresholds.ravel()))

    def knots(self) -> None:
        return None

    def landmarks(self) -> Array:
        return self.partitions.reduce(partial(_sketch_landmarks, self.functional)).sample(1000)


def _partition_sums(functional: IdentificationFunction, thresholds: Array, rows: Rows) -> Array:
    check_functional(functional, rows, "z")
    return RowCurve(functional, rows).sums(thresholds)


def _sketch_landmarks(functional: IdentificationFunction, rows: Rows) -> Sketch:
    return Sketch.of(RowCurve(functional, rows).landmarks())


def _elementary_sums(
    functional: IdentificationFunction, rows: Rows, z: Array, thresholds: Array
) -> Array:
    """Σ w·S_η(z, y) at each threshold, from V alone and in bounded memory."""
    sums = np.zeros(len(thresholds))
    inside = np.flatnonzero(~domain_of(functional).excludes(thresholds))
    for part in chunks(len(rows)):
        y, predictions = rows.y[part], z[part]
        for some in chunks(len(inside), CACHE_ROWS // len(y)):
            eta = thresholds[inside[some], None]
            losses = (eta <= predictions) - 0.5
            losses *= identify(functional, eta, y)
            np.maximum(losses, 0, out=losses)
            weighted = losses.sum(axis=1) if rows.weights is None else losses @ rows.weights[part]
            sums[inside[some]] += 2 * weighted
    return sums
