"""Blocks of consecutive rows that a threshold cuts in two.

The isotonic fit is at least η exactly on the upper set that minimises Σ w·V(η, y) (Jordan,
Mühlemann and Ziegel, "Optimal solutions to the isotonic regression problem"). Among several
minimisers, the smallest gives the lower solution and the largest the upper one.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._numerics._arrays import chunks, ranges
from tcal.core import EPSILON, Array, Indices, Interval, Mask, PerRow, anywhere

ROUNDING = 4 * EPSILON
"""A sum within this share of the sum of its terms' sizes counts as zero."""
_FULL_SCALE = 2.0**60
_LOPSIDED = 2.0**-12
_ALL = slice(None)


class Rising(Protocol):
    """One increasing function V of z a row."""

    def __len__(self) -> int: ...

    def at(self, z: PerRow, *, right: bool = False) -> Array: ...

    def take(self, rows: Indices | slice) -> "Rising": ...

    @property
    def domain(self) -> Interval: ...

    @property
    def anchor(self) -> Array:
        """A guess at each row's root."""

    @property
    def knots(self) -> Sequence[PerRow]:
        """Where V is known to bend or jump."""

    @property
    def steps(self) -> Sequence[PerRow] | None:
        """V's values between its `knots`, if it is known to be constant there."""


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

    bound: Rising
    weights: Array | None
    may_cut: Mask | None
    sizes: Indices
    upper: bool

    @property
    def starts(self) -> Indices:
        starts: Indices = self.sizes.cumsum() - self.sizes
        return starts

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
        if self.may_cut is not None and (largest := self._largest_step()):
            # Terms of one size need no scale for each block, and steps need no totals.
            values *= _FULL_SCALE / (largest * len(values))
            slack = self.sizes * (2 + int(_FULL_SCALE * ROUNDING) // len(values))
            parent, above, _ = self._split(values.astype(np.int64), starts, slack)
            return Cut(parent, above, np.full(len(parent), np.nan), np.zeros(len(parent)))

        positive = np.add.reduceat(np.maximum(values, 0), starts)
        negative = np.add.reduceat(np.minimum(values, 0), starts)
        uncut = self._whole(positive, negative)
        if self.may_cut is None:
            return uncut
        slack = int(_FULL_SCALE * ROUNDING) + self.sizes
        noise = uncut.noise * slack / (_FULL_SCALE * ROUNDING)
        parent, above, whole = self._split(self._tamed(values, positive, -negative), starts, slack)
        return Cut(parent, above, np.where(whole, uncut.total[parent], np.nan), noise[parent])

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

    def _values(self, thresholds: PerRow, rows: slice = _ALL) -> Array:
        values = (self.bound if rows is _ALL else self.bound.take(rows)).at(thresholds)
        return values if self.weights is None else values * self.weights[rows]

    def _whole(self, positive: Array, negative: Array) -> Cut:
        """Where each block goes as a whole, from the sums of its positive and negative values."""
        total, noise = positive + negative, ROUNDING * (positive - negative)
        noise[np.isinf(noise)] = 0
        above = total <= noise if self.upper else total < -noise
        return Cut(np.arange(len(total)), above, total, noise)

    def _largest_step(self) -> float | None:
        """The largest |w·V|, if V is a step function whose few values are all of a size."""
        if self.weights is not None or (steps := self.bound.steps) is None:
            return None
        sizes = [abs(value) if isinstance(value, float) else 0.0 for value in steps]
        return max(sizes) if min(sizes) > _LOPSIDED * max(sizes) else None

    def _split(
        self, terms: NDArray[np.int64], starts: Indices, slack: Indices
    ) -> tuple[Indices, Mask, Mask]:
        """Cut, and give each new block's parent, its side, and whether it is all of the parent."""
        below = self._rows_below(terms, starts, slack)
        sizes = np.array([below, self.sizes - below]).T.ravel()
        halves = sizes.nonzero()[0]
        parent = halves >> 1
        whole = sizes[halves] == self.sizes[parent]
        self.sizes = sizes[halves]
        return parent, halves & 1 == 1, whole

    def _per_row(self, values: Array) -> Array:
        return values.repeat(self.sizes)

    def _tamed(self, values: Array, positive: Array, negative: Array) -> NDArray[np.int64]:
        """The values as integers, scaled so that each block's sizes sum to about `_FULL_SCALE`."""
        smaller, size = np.minimum(positive, negative), positive + negative
        if anywhere(~(smaller > _LOPSIDED * size) & ((self.sizes > 1) | np.isinf(size))):
            # A value that outweighs all of the other sign decides the same however large it is.
            # Capping it keeps it from drowning the small ones.
            cap = self._per_row(np.clip(2 * smaller, 1e-280, 1e290))
            values = np.minimum(np.maximum(values, -cap), cap)
            size = np.add.reduceat(np.abs(values), self.starts)
        scaled = self._per_row(_FULL_SCALE / np.maximum(size, 1e-280))
        scaled *= values
        return scaled.astype(np.int64)

    def _rows_below(self, sums: NDArray[np.int64], starts: Indices, slack: Indices) -> Indices:
        """The length of each block's prefix with the largest sum, to within `slack`.

        Sums run in integers, so that no block inherits rounding from those before it. They
        overwrite the terms.
        """
        assert self.may_cut is not None
        sums[starts[1:]] -= np.add.reduceat(sums, starts)[:-1]
        sums.cumsum(out=sums)
        first, sizes = starts, self.sizes
        allowed = None if self.may_cut.all() else np.flatnonzero(self.may_cut)
        if allowed is not None:
            sums, first = sums[allowed], np.searchsorted(allowed, starts)
            sizes = np.diff(first, append=len(allowed))
        best = np.maximum(np.maximum.reduceat(sums, first), 0)
        good_enough = best - slack
        good = (sums >= good_enough.repeat(sizes)).nonzero()[0]
        lengths = np.concatenate([[0], (good if allowed is None else allowed[good]) + 1, [0]])
        if self.upper:
            shortest = lengths[good.searchsorted(first) + 1] - starts
            return np.where(good_enough <= 0, 0, shortest)
        longest: Indices = np.maximum(lengths[good.searchsorted(first + sizes)] - starts, 0)
        return longest
