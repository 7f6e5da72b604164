"""A feature in bins, and the sets of its bins that a search may choose, each with its cost.

A set's cost is minus the logarithm of its share of the level. The shares depend on the feature
alone, and add up to one but for the overlap of neighbouring ranges.
"""

import math
from decimal import ROUND_FLOOR, Decimal
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._data import TypedColumn
from tcal._inference import edges_of_ties, merged_edges, sum_by
from tcal._numerics import Bins, ends_of_ties, ratio
from tcal.calibration._rules import Among, Between, Condition
from tcal.core import Array, Indices, Mask

FINEST = 128
_MOST_SETS = 140
"""As many as the ranges of 16 bins."""
_SHARE_BY_EDGES = np.array([0.1, 0.55, 0.35])
"""For being missing or not, for a range with one edge, and for one with two."""


@attrs.frozen(eq=False, slots=False)
class Binned:
    """Each row's bin. Missing values, if there are any, are the last bin."""

    name: str
    codes: NDArray[np.unsignedinteger[Any]]
    rows: Indices
    """In each bin."""
    ordered: int
    """The number of bins that lie in order: none for categories, and else all but the missing."""
    _column: TypedColumn
    _extremes: Array | None
    """For numbers and times, two rows: each ordered bin's least and greatest value."""

    @classmethod
    def of(cls, name: str, column: TypedColumn) -> "Binned":
        extremes = None
        if column.kind in ("number", "time"):
            codes, extremes = _by_rank(column.numbers)
            count = extremes.shape[1]
        else:
            count = len(column.labels)
            codes = np.where(column.codes < 0, count, column.codes)
        ordered = count * (column.ordered and count <= 2 * FINEST + 1)
        small = codes.astype(np.min_scalar_type(count))
        return cls(name, small, np.bincount(codes), ordered, column, extremes)

    def __len__(self) -> int:
        return len(self.rows)

    def choices(self, bins: int, *, tails: bool = False) -> "Choices":
        """On a grid of about so many bins. With `tails`, the outermost bins keep their edges."""
        if not self.ordered:
            return _subsets(self.rows)
        starts = np.arange(self.ordered + 1)
        if self.ordered > bins:
            edges = np.append(0, np.cumsum(self.rows[: self.ordered]))
            outer = starts[[1, 2, -3, -2] * tails]
            starts = np.union1d(np.searchsorted(edges, merged_edges(edges, bins)), outer)
        return _ranges(np.searchsorted(starts, np.arange(len(self)), "right") - 1, self)

    @cached_property
    def ranges(self) -> tuple["Choices", Array]:
        """All ranges of the bins in order, and their costs."""
        return (choices := self.choices(self.ordered)), choices.costs()

    def condition(self, chosen: Mask) -> Condition:
        held = np.flatnonzero(chosen)
        if self._extremes is None:
            labels = [*self._column.labels, None]
            outside = len(held) > len(self) - len(held)
            named = np.flatnonzero(~chosen) if outside else held
            named = named[np.argsort(-self.rows[named], kind="stable")] if len(named) > 8 else named
            return Among(self.name, tuple(labels[k] for k in named), outside)
        (lows, highs), first, last = self._extremes, held[0], held[-1]
        if first == self.ordered:
            return Among(self.name, (None,))
        if lows[first] == highs[last] and self.ordered > 1:
            return Among(self.name, (self._label(lows[first]),))
        low, high = (
            self._edge(highs[k - 1], lows[k]) if 0 < k < self.ordered else None
            for k in (first, last + 1)
        )
        return Between(self.name, low, high)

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


def _by_rank(numbers: Array) -> tuple[Indices, Array]:
    values = np.sort(numbers)
    values = values[: np.searchsorted(values, np.nan)]
    if not len(values):
        return np.zeros(len(numbers), np.intp), np.empty((2, 0))
    edges = edges_of_ties(ends_of_ties(values), values, FINEST)
    extremes = np.array([values[edges[:-1]], values[edges[1:] - 1]])
    cuts = extremes[0, 1:]
    if len(values) < len(numbers) or not len(cuts) or max(-cuts[0], cuts[-1]) > 1e300:
        return np.searchsorted(np.append(cuts, np.nan), numbers, "right"), extremes
    return Bins.between(cuts)(numbers), extremes


@attrs.frozen(eq=False)
class Choices:
    """Sets of coarse bins, one row of `members` each. `merged` is each fine bin's coarse one."""

    merged: Indices
    members: NDArray[np.float32]
    _kinds: Indices
    _shares: Array
    """Of the level, for each kind of set. The sets of one kind divide theirs by `_weights`."""
    _weights: Array
    _steps: Array | None = None
    """For ranges: the bins inside and outside each of the two edges, over the range, in rows."""

    def __len__(self) -> int:
        return len(self.members)

    @property
    def bins(self) -> int:
        return int(self.members.shape[1])

    def fine(self, which: int) -> Mask:
        return np.asarray(self.members[which, self.merged] > 0)

    def costs(self, score: float = np.inf) -> Array:
        """Ranges that differ by one bin pass a `score` together, so only their best one counts."""
        counts = self._weights
        if self._steps is not None and score < np.inf:
            counts = counts * np.sqrt(_chance_of_peak(score * np.sqrt(self._steps)).prod(axis=0))
        shares = ratio(self._shares, sum_by(self._kinds, counts, len(self._shares)))
        return np.asarray(-np.log(shares[self._kinds] * self._weights))


def _chance_of_peak(step: Array) -> Array:
    """That a normal score, given its height, is the largest as one edge moves.

    It then moves as a random walk with variance step² and drift −step²/2, which stays below its
    start in both directions with the chance ν·step²/2, for Siegmund's overshoot function ν.
    """
    from scipy.special import ndtr

    half = np.minimum(step / 2, 1e6)
    below = ndtr(half)
    return np.asarray(
        2 * half * (below - 0.5) / (half * below + np.exp(-(half**2) / 2) / math.sqrt(2 * math.pi))
    )


def _ranges(merged: Indices, feature: Binned) -> Choices:
    count = int(merged[feature.ordered - 1]) + 1
    starts, stops, members, kinds = _all_ranges(count, feature.ordered < len(feature))
    rows = np.bincount(merged, feature.rows)
    passed = np.append(0, np.cumsum(rows))
    beside = rows.take([starts - 1, starts, stops - 1, stops], mode="clip")
    free = np.repeat([(edge > 0) & (edge < count) for edge in (starts, stops)], 2, axis=0)
    held = passed[stops] - passed[starts]
    steps, widths = np.where(free, beside / held, np.inf), held / passed[-1]
    # Narrow ranges are many, and wide ones say little more than no condition at all.
    weights = (np.sqrt(widths) * (1 - widths)) ** kinds
    shares = _SHARE_BY_EDGES * (np.bincount(kinds, minlength=3) > 0)
    return Choices(merged, members, kinds, shares / shares.sum(), weights, steps)


@lru_cache(maxsize=8)
def _all_ranges(count: int, missing: bool) -> tuple[Indices, Indices, NDArray[np.float32], Indices]:
    starts, stops = np.triu_indices(count + 1, 1)
    if missing:
        starts, stops = np.append(starts, count), np.append(stops, count + 1)
    else:
        starts, stops = (each[stops - starts < count] for each in (starts, stops))
    bins = np.arange(count + missing)
    members = (starts[:, None] <= bins) & (bins < stops[:, None])
    kinds = sum((edge > 0) & (edge < count) for edge in (starts, stops))
    return starts, stops, members.astype(np.float32), np.asarray(kinds)


def _subsets(rows: Indices) -> Choices:
    """Each of the commonest levels, and as many larger sets and their complements as fit."""
    common = np.sort(np.argsort(-rows, kind="stable")[: FINEST - 1])
    merged = np.full(len(rows), len(common))
    merged[common] = np.arange(len(common))
    count, sizes = int(merged.max()) + 1, [1]
    for size in sorted(range(2, count), key=lambda size: min(size, count - size)):
        if sum(math.comb(count, each) for each in [*sizes, size]) > _MOST_SETS:
            break
        sizes.append(size)
    sets = [each for size in sizes for each in combinations(range(count), size)]
    members = np.zeros((len(sets), count), np.float32)
    for row, each in zip(members, sets, strict=True):
        row[list(each)] = 1
    shares = np.zeros(count)
    shares[sizes] = _size_shares(count)[np.array(sizes) - 1]
    kinds = members.sum(axis=1).astype(np.intp)
    return Choices(merged, members, kinds, shares / shares.sum(), np.ones(len(sets)))


def subset_costs(levels: int) -> Array:
    """The cost of a set of 1, 2, … of a category's levels, when every set may be chosen."""
    from scipy.special import betaln

    sizes = np.arange(1, levels)
    ways = -np.log(levels + 1) - betaln(sizes + 1, levels - sizes + 1)
    return np.asarray(ways - np.log(_size_shares(levels)))


def _size_shares(levels: int) -> Array:
    """Sets that take few words, as they hold or lack few levels, get the most."""
    sizes = np.arange(1, levels)
    shares = 1 / (sizes * (sizes + 1.0))
    shares += shares[::-1] / 2
    return np.asarray(shares / shares.sum())
