"""A feature in bins, and the words for a set of them."""

from decimal import ROUND_FLOOR, Decimal
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._data import TypedColumn
from tcal._inference import edges_of_ties, merged_edges
from tcal._numerics import Bins, ends_of_ties
from tcal.calibration._choices import FINEST, Choices, Ranges, sets_of_levels
from tcal.calibration._rules import Among, Between, Condition
from tcal.core import Array, Indices, Mask


@attrs.frozen(eq=False, slots=False)
class Binned:
    """Each row's bin. Missing values, if there are any, are the last bin."""

    name: str
    codes: NDArray[np.unsignedinteger[Any]]
    rows: Indices
    """In each bin."""
    _column: TypedColumn
    _extremes: Array
    """Two rows: the least and the greatest number, or else code, of each bin that lies in order."""

    @classmethod
    def of(cls, name: str, column: TypedColumn) -> "Binned":
        if column.ordered:
            numeric = column.kind == "number"
            ranks = column.numbers if numeric else np.where(column.codes < 0, np.nan, column.codes)
            codes, rows, extremes = _by_rank(ranks)
        else:
            codes = np.where(column.codes < 0, len(column.labels), column.codes)
            rows, extremes = np.bincount(codes), np.empty((2, 0))
        return cls(name, codes.astype(np.min_scalar_type(len(rows))), rows, column, extremes)

    @property
    def ordered(self) -> int:
        """The number of bins that lie in order: none for text, and else all but the missing."""
        return int(self._extremes.shape[1])

    def __len__(self) -> int:
        return len(self.rows)

    def choices(self, bins: int, *, tails: bool = False) -> Choices:
        """On a grid of about so many bins. With `tails`, the outermost bins keep their edges."""
        if not self.ordered:
            return sets_of_levels(self.rows)
        starts = np.arange(self.ordered + 1)
        if self.ordered > bins:
            edges = np.append(0, np.cumsum(self.rows[: self.ordered]))
            outer = starts[[1, 2, -3, -2] * tails]
            starts = np.union1d(np.searchsorted(edges, merged_edges(edges, bins)), outer)
        merged = np.searchsorted(starts, np.arange(len(self)), "right") - 1
        ranges = Ranges.of(np.bincount(merged, self.rows), len(starts) - 1)
        members = ranges.members().astype(np.float32)
        return Choices(merged, members, ranges.kinds, ranges.shares, ranges.weights, ranges.steps())

    @cached_property
    def ranges(self) -> tuple[Ranges, Array]:
        """All ranges of the bins in order, and their costs."""
        ranges = Ranges.of(self.rows, self.ordered)
        return ranges, ranges.costs()

    def condition(self, chosen: Mask) -> Condition:
        held = np.flatnonzero(chosen)
        if not self.ordered:
            return self._among(chosen)
        (lows, highs), first, last = self._extremes, held[0], held[-1]
        if first == self.ordered:
            return Among(self.name, (None,))
        if self._column.kind not in ("number", "time") and last - first + 1 < self.ordered:
            labels = self._column.labels[int(lows[first]) : int(highs[last]) + 1]
            return Among(self.name, tuple(labels))
        if lows[first] == highs[last] and self.ordered > 1:
            return Among(self.name, (self._label(lows[first]),))
        low, high = (
            self._edge(highs[k - 1], lows[k]) if 0 < k < self.ordered else None
            for k in (first, last + 1)
        )
        return Between(self.name, low, high)

    def _among(self, chosen: Mask) -> Among:
        """By the levels that are chosen, or by the others if they are fewer."""
        labels, outside = [*self._column.labels, None], bool(2 * chosen.sum() > len(self))
        return Among(
            self.name, tuple(labels[k] for k in np.flatnonzero(chosen != outside)), outside
        )

    def _label(self, value: float) -> Any:
        if self._column.kind == "time":
            return self._column.labels[int(value)]
        row = np.argmax(self._column.numbers == value, keepdims=True)
        return self._column.take(row).labels[0]

    def _edge(self, below: float, above: float) -> Any:
        """The time `above`, or the shortest number that separates the two."""
        if self._column.kind == "time":
            return self._label(above)
        if below < 0 <= above or above == np.inf:
            return 0.0 if above < np.inf else np.inf
        exact = Decimal(repr(float(above)))
        places = (Decimal(1).scaleb(exact.adjusted() - digits) for digits in range(18))
        shortened = (float(exact.quantize(place, ROUND_FLOOR)) for place in places)
        return next(edge for edge in shortened if edge > below)


def _by_rank(numbers: Array) -> tuple[Indices, Indices, Array]:
    """Each row's bin, and each bin's rows and extremes."""
    values = np.sort(numbers)
    values = values[: np.searchsorted(values, np.nan)]
    if not len(values):
        return np.zeros(len(numbers), np.intp), np.array([len(numbers)]), np.empty((2, 0))
    edges = edges_of_ties(ends_of_ties(values), values, FINEST)
    extremes = np.array([values[edges[:-1]], values[edges[1:] - 1]])
    cuts, rows = extremes[0, 1:], np.diff(np.union1d(edges, len(numbers)))
    if len(values) < len(numbers) or not len(cuts) or max(-cuts[0], cuts[-1]) > 1e300:
        return np.searchsorted(np.append(cuts, np.nan), numbers, "right"), rows, extremes
    return Bins.between(cuts)(numbers), rows, extremes
