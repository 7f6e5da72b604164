"""The sets of a feature's bins that a search may choose, each with its cost.

A set's cost is minus the logarithm of its share of the level. The shares depend on the feature
alone, and add up to one but for the overlap of neighbouring ranges.
"""

import math
from functools import lru_cache
from itertools import combinations

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._inference import sum_by
from tcal._numerics import ratio
from tcal.core import Array, Indices, Mask

FINEST = 128
_MOST_SETS = 140
"""As many as the ranges of 16 bins."""
_SHARE_BY_EDGES = np.array([0.1, 0.55, 0.35])
"""For being missing or not, for a range with one edge, and for one with two."""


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
    """For ranges, their `Ranges.steps`."""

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
        return _costs(self._kinds, self._shares, self._weights, counts)


def _costs(kinds: Indices, shares: Array, weights: Array, counts: Array) -> Array:
    return np.asarray(-np.log(ratio(shares, sum_by(kinds, counts, len(shares)))[kinds] * weights))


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


@attrs.frozen(eq=False)
class Ranges:
    """Each holds the bins from its start to before its stop. The missing values' bin is alone."""

    rows: Array
    ordered: int
    starts: Indices
    stops: Indices
    kinds: Indices
    """The number of edges that a range needs."""

    @classmethod
    def of(cls, rows: Array | Indices, ordered: int) -> "Ranges":
        return cls(np.asarray(rows, float), ordered, *_all_ranges(ordered, len(rows) > ordered))

    @property
    def shares(self) -> Array:
        shares = _SHARE_BY_EDGES * (np.bincount(self.kinds, minlength=3) > 0)
        return np.asarray(shares / shares.sum())

    @property
    def weights(self) -> Array:
        """Narrow ranges are many, and wide ones say little more than no condition at all."""
        widths = self.sums(self.rows) / self.rows.sum()
        factors = np.sqrt(widths) * (1 - widths)
        return np.where(self.kinds > 0, factors, 1) * np.where(self.kinds > 1, factors, 1)

    def costs(self) -> Array:
        weights = self.weights
        return _costs(self.kinds, self.shares, weights, weights)

    def sums(self, table: Array) -> Array:
        passed = np.append(0, np.cumsum(table))
        return np.asarray(passed.take(self.stops) - passed.take(self.starts))

    def covering(self, values: Array) -> Array:
        """For each bin, the sum of `values` over the ranges that hold it."""
        entering, leaving = (
            sum_by(at, values, len(self.rows) + 1) for at in (self.starts, self.stops)
        )
        return np.cumsum(entering - leaving)[:-1]

    def members(self, which: int | slice = slice(None)) -> Mask:
        bins = np.arange(len(self.rows))
        return (self.starts[which, None] <= bins) & (bins < self.stops[which, None])

    def steps(self) -> Array:
        """The rows of the bins on both sides of each edge, over the range's; ∞ at an end."""
        starts, stops = self.starts, self.stops
        beside = self.rows.take([starts - 1, starts, stops - 1, stops], mode="clip")
        free = np.repeat([(at > 0) & (at < self.ordered) for at in (starts, stops)], 2, axis=0)
        return np.where(free, beside / self.sums(self.rows), np.inf)


@lru_cache(maxsize=16)
def _all_ranges(count: int, missing: bool) -> tuple[Indices, Indices, Indices]:
    starts, stops = np.triu_indices(count + 1, 1)
    if missing:
        starts, stops = np.append(starts, count), np.append(stops, count + 1)
    else:
        starts, stops = (each[stops - starts < count] for each in (starts, stops))
    return starts, stops, np.sum([(at > 0) & (at < count) for at in (starts, stops)], axis=0)


def sets_of_levels(rows: Indices) -> Choices:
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
