"""Blocks of consecutive rows that a threshold cuts in two.

The isotonic fit is at least η exactly on the upper set that minimises Σ w·V(η, y) (Jordan,
Mühlemann and Ziegel, "Optimal solutions to the isotonic regression problem"). Among several
minimisers, the smallest gives the lower solution and the largest the upper one.
"""

from collections.abc import Iterator

import attrs
import numpy as np

from tcal.core._arrays import chunks, ranges
from tcal.core._functional import BoundV
from tcal.core._types import EPSILON, Array, Indices, Mask, PerRow

ROUNDING = 4 * EPSILON
"""A sum within this share of the sum of its terms' sizes counts as zero."""
_FULL_SCALE = 2.0**60
_LOPSIDED = 2.0**-12


@attrs.frozen(eq=False)
class Cut:
    """For each block after a cut: where it came from and on which side its solution lies.

    `total` is its Σ w·V, or NaN if it is only part of its parent; `noise` bounds the rounding.
    """

    parent: Indices
    above: Mask
    total: Array
    noise: Array


@attrs.define(eq=False)
class Blocks:
    """The rows still to be solved. A block may be cut after a row where `may_cut` holds."""

    bound: BoundV
    weights: Array | None
    may_cut: Mask | None
    sizes: Indices
    upper: bool

    @property
    def starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    @np.errstate(over="ignore", invalid="ignore")
    def cut(self, thresholds: Array) -> Cut:
        """Cut every block at its own threshold."""
        if self.may_cut is None and len(self.sizes) == 1:
            parts = (self._values(thresholds[0], rows) for rows in chunks(len(self.bound)))
            sums = np.array([(np.maximum(v, 0).sum(), np.minimum(v, 0).sum()) for v in parts])
            return self._whole(*(column.sum(keepdims=True) for column in sums.T))
        if len(self.sizes) == len(self.bound):
            values = self._values(thresholds)
            return self._whole(np.maximum(values, 0), np.minimum(values, 0))

        starts, values = self.starts, self._values(self._per_row(thresholds))
        positive = np.add.reduceat(np.maximum(values, 0), starts)
        negative = np.add.reduceat(np.minimum(values, 0), starts)
        uncut = self._whole(positive, negative)
        if self.may_cut is None:
            return uncut
        below = self._rows_below(self._tamed(values, positive, -negative), starts)
        sizes = np.column_stack([below, self.sizes - below]).ravel()
        halves = np.flatnonzero(sizes)
        parent = halves >> 1
        whole = sizes[halves] == self.sizes[parent]
        noise = uncut.noise * (1 + self.sizes / (_FULL_SCALE * ROUNDING))
        self.sizes = sizes[halves]
        return Cut(
            parent, halves & 1 == 1, np.where(whole, uncut.total[parent], np.nan), noise[parent]
        )

    def only(self, blocks: Mask) -> tuple[Indices, "Blocks"]:
        """The positions of these blocks' rows, and the blocks on their own."""
        rows = ranges(self.starts[blocks], self.sizes[blocks])
        return rows, self._part(rows, self.sizes[blocks])

    def halves(self) -> Iterator[tuple[slice, "Blocks"]]:
        """Two runs of blocks, split near the middle row."""
        starts = self.starts
        block = 1 + int(np.argmin(np.abs(2 * starts[1:] - len(self.bound))))
        row = int(starts[block])
        yield slice(block), self._part(slice(row), self.sizes[:block])
        yield slice(block, None), self._part(slice(row, None), self.sizes[block:])

    def _part(self, rows: Indices | slice, sizes: Indices) -> "Blocks":
        weights = None if self.weights is None else self.weights[rows]
        may_cut = None if self.may_cut is None else self.may_cut[rows]
        return Blocks(self.bound.take(rows), weights, may_cut, sizes, self.upper)

    def _values(self, thresholds: PerRow, rows: slice = slice(None)) -> Array:
        values = self.bound.take(rows).at(thresholds)
        return values if self.weights is None else values * self.weights[rows]

    def _whole(self, positive: Array, negative: Array) -> Cut:
        """Where each block goes as a whole, from the sums of its positive and negative values."""
        total, noise = positive + negative, ROUNDING * (positive - negative)
        noise[np.isinf(noise)] = 0
        above = total <= noise if self.upper else total < -noise
        return Cut(np.arange(len(total)), above, total, noise)

    def _per_row(self, values: Array) -> Array:
        return np.repeat(values, self.sizes)

    def _tamed(self, values: Array, positive: Array, negative: Array) -> Array:
        """The values, scaled so that each block's sizes sum to about `_FULL_SCALE`."""
        smaller, size = np.minimum(positive, negative), positive + negative
        if np.any(~(smaller > _LOPSIDED * size) & (self.sizes > 1)) or np.isinf(size).any():
            # A value that outweighs all of the other sign decides the same however large it is.
            # Capping it keeps it from drowning the small ones.
            cap = self._per_row(np.clip(2 * smaller, 1e-290, 1e290))
            values = np.minimum(np.maximum(values, -cap), cap)
            size = np.add.reduceat(np.abs(values), self.starts)
        scaled = self._per_row(np.where(size > 0, size, 1.0))
        np.divide(values, scaled, out=scaled)
        scaled *= _FULL_SCALE
        return scaled

    def _rows_below(self, scaled: Array, starts: Indices) -> Indices:
        """The length of each block's prefix with the largest sum.

        Sums run in integers, so that no block inherits rounding from those before it.
        """
        assert self.may_cut is not None
        sums = scaled.astype(np.int64)
        sums[starts[1:]] -= np.add.reduceat(sums, starts)[:-1]
        np.cumsum(sums, out=sums)
        first, sizes = starts, self.sizes
        allowed = None if self.may_cut.all() else np.flatnonzero(self.may_cut)
        if allowed is not None:
            sums, first = sums[allowed], np.searchsorted(allowed, starts)
            sizes = np.diff(first, append=len(allowed))
        best = np.maximum(np.maximum.reduceat(sums, first), 0)
        good_enough = best - (int(_FULL_SCALE * ROUNDING) + self.sizes)
        good = np.flatnonzero(sums >= np.repeat(good_enough, sizes))
        lengths = np.concatenate([[0], (good if allowed is None else allowed[good]) + 1, [0]])
        if self.upper:
            shortest = lengths[np.searchsorted(good, first) + 1] - starts
            return np.where(good_enough <= 0, 0, shortest)
        longest: Indices = np.maximum(lengths[np.searchsorted(good, first + sizes)] - starts, 0)
        return longest
