"""The stretches of thresholds over which the difference D of two Murphy curves keeps its sign.

From one threshold to another, a row's term moves by no more than w times the rise of V, and by
w·|V(z)| more for each prediction z that lies between them. Where |D| exceeds the sum of these, its
sign is settled without sorting anything.
"""

import attrs
import numpy as np

from tcal._numerics import Bins, bulk_range, chunks
from tcal.core import Array, Indices, Mask, Pieces
from tcal.losses._buckets import MOST_THRESHOLDS, curve_at


@attrs.frozen(eq=False)
class Stretches:
    """Stretch k starts at mark k − 1 and stops short of mark k. The outer two have no end."""

    marks: Array
    of: Bins

    @classmethod
    def over(cls, first: Array, second: Array) -> "Stretches":
        low, high = bulk_range(np.concatenate([z[:: len(z) // 4096 + 1] for z in (first, second)]))
        marks = np.unique(np.linspace(low / 2, high / 2, MOST_THRESHOLDS) * 2)
        return cls(marks, Bins.between(marks))

    def slack(self, pieces: Pieces, first: Array, second: Array, weights: Array | None) -> Array:
        """How far D may move within each stretch."""
        marks = self.marks
        below, top = (
            np.broadcast_to(end, len(first)) for end in (np.nextafter(marks[0], -np.inf), marks[-1])
        )
        moves: Array = np.r_[np.inf, np.diff(curve_at(pieces, top, below, weights, marks)), np.inf]
        for rows in chunks(len(first)):
            own = pieces.take(rows)
            for z in (first[rows], second[rows]):
                sizes = np.abs(own.at(z)) * (1.0 if weights is None else weights[rows])
                moves += np.bincount(self.of(z), sizes, len(moves))
        return moves

    def reaching(self, chosen: Mask, first: Array, second: Array) -> Indices:
        """The rows that have a part in D on the `chosen` stretches."""
        before, found = np.append(0, np.cumsum(chosen)), np.empty(len(first), bool)
        for rows in chunks(len(first)):
            one, other = self.of(first[rows]), self.of(second[rows])
            found[rows] = before[1:].take(np.maximum(one, other)) > before.take(
                np.minimum(one, other)
            )
        return np.flatnonzero(found)
