"""Bins of values: finding each value's bin fast, and choosing edges from a mergeable sketch."""

import attrs
import numpy as np

from tcal._numerics._arrays import chunks, ends_of_ties
from tcal.core import Array, Indices

_CELLS = 4096
_MOST_A_CELL = 8
_SKETCH_POINTS = 4096


@attrs.frozen(eq=False)
class Bins:
    """Counts the edges at or below a value, about ten times faster than a binary search.

    An even grid gives the count at the start of the value's cell, and a few steps finish it.
    Values in cells crowded with edges get the binary search.
    """

    edges: Array
    _scale: float
    _below_cell: Indices
    _steps: int
    _crowded: bool

    @classmethod
    def between(cls, edges: Array) -> "Bins":
        """For at least one edge, sorted and distinct."""
        scale = _CELLS / max(edges[-1] - edges[0], 1e-300)
        counts = np.bincount(_cell(edges, edges, scale), minlength=_CELLS + 1)
        most = int(counts.max())
        steps = most if most <= _MOST_A_CELL else 2
        return cls(edges, scale, np.cumsum(counts) - counts, steps, most > steps)

    def __len__(self) -> int:
        return len(self.edges) + 1

    def __call__(self, values: Array) -> Indices:
        bins = np.empty(len(values), np.intp)
        following = np.append(self.edges, np.nan)
        for rows in chunks(len(values)):
            part = values[rows]
            cells = _cell(part, self.edges, self._scale)
            count = self._below_cell.take(cells, out=bins[rows], mode="clip")  # "raise" would copy
            for _ in range(self._steps):
                count += following.take(count, mode="clip") <= part
            if self._crowded:
                behind = np.flatnonzero(following.take(count) <= part)
                count[behind] = np.searchsorted(self.edges, part[behind], side="right")
        return bins


def _cell(values: Array, edges: Array, scale: float) -> Indices:
    position = np.clip(values, edges[0], edges[-1])
    position -= edges[0]
    position *= scale
    return position.astype(np.intp)


@attrs.frozen(eq=False)
class Sketch:
    """Some distinct values, each with the number of rows above the previous one and up to it.

    It holds all of them while they are few, and otherwise thins out least in the tails.
    """

    values: Array
    counts: Array

    @classmethod
    def of(cls, values: Array) -> "Sketch":
        ordered = np.sort(values)
        ends = np.flatnonzero(ends_of_ties(ordered))
        return cls._thinned(ordered[ends], ends.astype(float) + 1)

    def __add__(self, other: "Sketch") -> "Sketch":
        values, places = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(places, np.append(self.counts, other.counts))
        return self._thinned(values, np.cumsum(counts))

    def __mul__(self, factor: float) -> "Sketch":
        return self

    def edges(self, bins: int) -> Array:
        """The lowest value of each of at most so many bins. Few values get a bin each."""
        return self.values[_picks(np.cumsum(self.counts), bins)]

    def sample(self, size: int) -> Array:
        """Values at even ranks."""
        ranks = np.cumsum(self.counts)
        return self.values[np.searchsorted(ranks, np.linspace(0, ranks[-1], size))]

    @classmethod
    def _thinned(cls, values: Array, ranks: Array) -> "Sketch":
        picks = _picks(ranks, _SKETCH_POINTS)
        return cls(values[picks], np.diff(ranks[picks], prepend=0))


def _picks(ranks: Array, size: int) -> Indices:
    """Positions at Chebyshev ranks, which crowd in the tails, where values lie far apart."""
    if len(ranks) <= size:
        return np.arange(len(ranks))
    shares = (1 - np.cos(np.linspace(0, np.pi, size))) / 2
    return np.unique(np.searchsorted(ranks, shares * ranks[-1]))
