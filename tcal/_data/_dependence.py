"""Variance estimation under dependence.

Each kind of dependence is a linear map B from rows to nearly independent units. The covariance of
a sum of scores s is then (Bs)ᵀ(Bs).
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import attrs
import numpy as np

from tcal._data._columns import group_codes
from tcal._numerics import chunks, ends_of_ties, starts_from_ends
from tcal.core import Array, Indices, InputError

ScoresOf: TypeAlias = Callable[[Indices], Array]
"""The scores of the given rows, with one column a sum."""

_VALUES_AT_ONCE = 1 << 16
_SHORT_WINDOW = 11
"""Up to this length, NumPy's convolution is faster than a running sum."""


@attrs.frozen
class Serial:
    """Rows are in time order and correlated up to `lags` apart (Bartlett weights, Newey–West).

    Without `lags`, the number grows with the cube root of the number of rows.
    """

    lags: int | None = attrs.field(default=None)

    @lags.validator
    def _check(self, _: object, lags: object) -> None:
        if lags is not None and (not isinstance(lags, int | np.integer) or lags < 0):
            raise InputError(f"lags must be a whole number of at least 0, but is {lags!r}.")


@attrs.frozen(eq=False)
class Clustered:
    """Rows that share an id may depend on each other in any way; clusters are independent."""

    ids: Any = attrs.field(repr=False)


Dependence: TypeAlias = Serial | Clustered


class RowDependence(Protocol):
    """A kind of dependence, bound to the checked rows."""

    @property
    def units(self) -> int:
        """The number of rows that `gather` returns."""

    @property
    def description(self) -> str:
        """The assumption in words, for results to state."""

    @property
    def degrees_of_freedom(self) -> float:
        """Of an estimated variance, for Student's t."""

    @property
    def window(self) -> int:
        """The number of gathered units that each row takes part in."""

    def blocks(self) -> Indices:
        """Each row's number among nearly independent sets of rows, which resampling keeps whole."""

    def covariance_in_parts(self, scores_of: ScoresOf, width: int) -> Array:
        """`covariance_of_sum` for scores that are too many to hold at once."""

    def gather(self, scores: Array) -> Array:
        """B·scores, along the first axis."""

    def cell_covariance(self, scores: Array, cells: Indices, count: int, extra: Array) -> Array:
        """`covariance_of_sum` of the columns scores·1{cell = k} and `extra`, in linear memory."""

    def cell_variances(self, scores: Array, cells: Indices, count: int) -> tuple[Array, Array]:
        """The variance of each cell's sum, for any number of cells, and its degrees of freedom."""


def covariance_of_sum(scores: Array, dependence: RowDependence) -> Array:
    """The covariance of the column sums of centred scores (a variance for one column)."""
    units = dependence.gather(scores)
    return np.asarray(units.T @ units)


@attrs.frozen
class IndependentRows:
    units: int
    description = "rows are independent"
    window = 1

    @property
    def degrees_of_freedom(self) -> float:
        return self.units - 1

    def blocks(self) -> Indices:
        return np.arange(self.units)

    def covariance_in_parts(self, scores_of: ScoresOf, width: int) -> Array:
        covariance = np.zeros((width, width))
        for part in chunks(self.units, _VALUES_AT_ONCE // width):
            scores = scores_of(np.arange(part.start, part.stop))
            covariance += scores.T @ scores
        return covariance

    def gather(self, scores: Array) -> Array:
        return scores

    def cell_covariance(self, scores: Array, cells: Indices, count: int, extra: Array) -> Array:
        cross = _sums_by(cells, extra * scores[:, None], count)
        own = np.diag(_sum_by(cells, scores**2, count))
        return np.block([[own, cross], [cross.T, extra.T @ extra]])

    def cell_variances(self, scores: Array, cells: Indices, count: int) -> tuple[Array, Array]:
        return _sum_by(cells, scores**2, count), _sum_by(cells, None, count) - 1


@attrs.frozen
class SerialRows:
    rows: int
    lags: int

    @property
    def units(self) -> int:
        return self.rows + self.lags

    @property
    def description(self) -> str:
        return f"rows are in time order, with correlation that fades within {self.lags} lags"

    @property
    def degrees_of_freedom(self) -> float:
        # With the number of disjoint windows, Student's t is close to the limit for a fixed
        # ratio of lags to rows, which allows for the estimate's downward bias too.
        return (self.rows - 1) / (self.lags + 1)

    def gather(self, scores: Array) -> Array:
        if scores.ndim == 1 and self.window <= _SHORT_WINDOW:
            return np.convolve(scores, np.full(self.window, self.window**-0.5))
        # From one window to the next, one row enters and one leaves.
        changes = np.zeros((self.units, *scores.shape[1:]))
        changes[: self.rows] = scores
        changes[self.window :] -= scores[:-1]
        windows = np.cumsum(changes, axis=0, out=changes)
        windows /= np.sqrt(self.window)
        return windows

    @property
    def window(self) -> int:
        return self.lags + 1

    def blocks(self) -> Indices:
        return np.arange(self.rows) // min(self.lags + 1, max(self.rows // 2, 1))

    def covariance_in_parts(self, scores_of: ScoresOf, width: int) -> Array:
        covariance, window = np.zeros((width, width)), np.zeros(width)
        for part in chunks(self.units, _VALUES_AT_ONCE // width):
            changes = np.zeros((part.stop - part.start, width))
            entering = np.arange(part.start, min(part.stop, self.rows))
            leaving = np.arange(max(part.start - self.lags - 1, 0), part.stop - self.lags - 1)
            changes[: len(entering)] = scores_of(entering)
            changes[len(changes) - len(leaving) :] -= scores_of(leaving)
            changes[0] += window
            windows = np.cumsum(changes, axis=0, out=changes)
            covariance += windows.T @ windows
            window = windows[-1]
        return covariance / (self.lags + 1)

    def cell_covariance(self, scores: Array, cells: Indices, count: int, extra: Array) -> Array:
        def scores_of(rows: Indices) -> Array:
            columns = np.zeros((len(rows), count + extra.shape[1]))
            columns[np.arange(len(rows)), cells[rows]] = scores[rows]
            columns[:, count:] = extra[rows]
            return columns

        return self.covariance_in_parts(scores_of, count + extra.shape[1])

    def cell_variances(self, scores: Array, cells: Indices, count: int) -> tuple[Array, Array]:
        # With the cells' series end to end, a window's sum changes only as a row enters or leaves.
        entries = cells * (self.units + 1) + np.arange(self.rows)
        times = np.concatenate([entries, entries + self.lags + 1])
        order = np.argsort(times, kind="stable")
        windows = np.cumsum(np.concatenate([scores, -scores])[order])[:-1]
        occupied = np.cumsum(np.where(order < self.rows, 1, -1))[:-1] > 0
        spans = np.diff(times[order]) * occupied / (self.lags + 1)
        owners = cells[order[:-1] % self.rows]
        return _sum_by(owners, windows**2 * spans, count), _sum_by(owners, spans, count) - 1


@attrs.frozen(eq=False)
class ClusteredRows:
    codes: Indices
    units: int
    window = 1

    @property
    def description(self) -> str:
        return f"the {self.units} clusters are independent"

    @property
    def degrees_of_freedom(self) -> float:
        return self.units - 1

    def blocks(self) -> Indices:
        return self.codes

    def covariance_in_parts(self, scores_of: ScoresOf, width: int) -> Array:
        order = np.argsort(self.codes, kind="stable")
        ends = ends_of_ties(self.codes[order] * 1.0)
        covariance, unfinished = np.zeros((width, width)), np.zeros(width)
        for part in chunks(len(order), _VALUES_AT_ONCE // width):
            sums = np.add.reduceat(scores_of(order[part]), starts_from_ends(ends[part]), axis=0)
            sums[0] += unfinished
            unfinished = np.zeros(width)
            if not ends[part.stop - 1]:
                sums, unfinished = sums[:-1], sums[-1]
            covariance += sums.T @ sums
        return self._inflation**2 * covariance

    def gather(self, scores: Array) -> Array:
        sums = _sums_by(self.codes, scores.reshape(len(scores), -1), self.units)
        return self._inflation * sums.reshape(self.units, *scores.shape[1:])

    def cell_covariance(self, scores: Array, cells: Indices, count: int, extra: Array) -> Array:
        from scipy.sparse import csr_array

        own = csr_array((self._inflation * scores, (self.codes, cells)), shape=(self.units, count))
        others = self._inflation * _sums_by(self.codes, extra, self.units)
        cross = own.T @ others
        return np.block([[(own.T @ own).toarray(), cross], [cross.T, others.T @ others]])

    def cell_variances(self, scores: Array, cells: Indices, count: int) -> tuple[Array, Array]:
        pairs, codes = np.unique(cells * self.units + self.codes, return_inverse=True)
        sums = _sum_by(codes, scores, len(pairs))
        return IndependentRows(len(sums)).cell_variances(sums, pairs // self.units, count)

    @property
    def _inflation(self) -> float:
        """The usual G/(G − 1) for few clusters, as a factor on the scores."""
        return float(np.sqrt(self.units / (self.units - 1)))


def _sum_by(codes: Indices, values: Array | None, count: int) -> Array:
    return np.asarray(np.bincount(codes, values, count), dtype=float)


def _sums_by(codes: Indices, columns: Array, count: int) -> Array:
    sums = np.empty((count, columns.shape[1]))
    for column, values in enumerate(columns.T):
        sums[:, column] = _sum_by(codes, values, count)
    return sums


def bind_dependence(dependence: object, rows: int, kept: Indices | None) -> RowDependence:
    match dependence:
        case None:
            return IndependentRows(rows)
        case Serial(lags):
            return SerialRows(
                rows, min(int(2 * rows ** (1 / 3)) if lags is None else lags, rows - 1)
            )
        case Clustered(ids):
            return _bind_clusters(ids, kept)
    raise InputError(
        f"dependence must be None, Serial(...) or Clustered(ids), but is {dependence!r}."
    )


def _bind_clusters(ids: Any, kept: Indices | None) -> ClusteredRows:
    codes, _ = group_codes("ids", ids)
    if (codes < 0).any():
        row = int(np.argmax(codes < 0))
        raise InputError(f"ids has a missing value in row {row}. Give every row a cluster.")
    if kept is not None:
        codes = np.unique(codes[kept], return_inverse=True)[1]
    if codes.max() == 0:
        raise InputError("ids holds one cluster only. A variance needs at least two.")
    return ClusteredRows(codes, int(codes.max()) + 1)
