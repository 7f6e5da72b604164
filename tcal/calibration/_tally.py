"""The sums, cell by cell, that the calibration test needs. Those of two sets of rows add up."""

from collections.abc import Hashable

import attrs
import numpy as np

from tcal._inference import Cells, Evidence, Powers
from tcal._numerics import ratio
from tcal.core import Array, Indices

_DEGREES = np.array([0, 1, 1, 2, 2, 2, 2])[:, None]


@attrs.frozen(eq=False)
class Tally:
    sums: Array
    """With l = w·V(z) and j its jump, a row each for Σ of 1, l, j, l², l·j, j², null variance."""
    powers: Powers
    unit: float
    kind: Hashable
    unseen: float

    @classmethod
    def of(cls, evidence: Evidence, cells: Cells) -> "Tally":
        left, sums = evidence.left, np.zeros((len(_DEGREES), len(cells)))
        sums[0], sums[1], sums[3] = cells.sizes, cells.sums(left), cells.sums(left * left)
        if evidence.right is not left:
            jumps = evidence.right - left
            sums[[2, 4, 5]] = [cells.sums(jumps * factor) for factor in (1.0, left, jumps)]
        if evidence.null_variance is not None:
            sums[6] = cells.sums(evidence.null_variance)
        powers = Powers.of(left, evidence.weights)
        return cls(sums, powers, evidence.unit, evidence.kind, evidence.unseen)

    @property
    def counts(self) -> Array:
        return np.asarray(self.sums[0])

    @property
    def left(self) -> Array:
        return np.asarray(self.sums[1])

    @property
    def right(self) -> Array:
        return np.asarray(self.sums[1] + self.sums[2])

    @property
    def squares(self) -> Array:
        """Σ (l + share·j)², for the `jump_shares`."""
        share = jump_shares(self.sums[1], self.sums[2])
        return np.asarray(self.sums[3] + 2 * share * self.sums[4] + share**2 * self.sums[5])

    @property
    def null_variances(self) -> Array:
        """Known unless `kind` is None."""
        return np.asarray(self.sums[6])

    def merged(self, starts: Indices) -> "Tally":
        return attrs.evolve(self, sums=np.add.reduceat(self.sums, starts, axis=1))

    def scaled(self, unit: float, weights: float = 1.0) -> "Tally":
        """In another unit, with all weights multiplied by a factor."""
        values = self.unit / unit
        sums = self.sums * (values * weights) ** _DEGREES
        powers = self.powers.scaled(values, weights)
        return Tally(sums, powers, unit, self.kind, self.unseen * values * weights)

    def __add__(self, other: "Tally") -> "Tally":
        unit = max(self.unit, other.unit)
        a, b = self.scaled(unit), other.scaled(unit)
        unseen = max(a.unseen, b.unseen, key=abs) if a.unseen * b.unseen > 0 else 0.0
        kind = a.kind if a.kind == b.kind else None
        return Tally(a.sums + b.sums, a.powers + b.powers, unit, kind, unseen)


def jump_shares(sums: Array, jumps: Array) -> Array:
    """How much of its jumps brings each cell's sum nearest to zero."""
    return ratio(np.clip(-sums, 0, jumps), jumps)


@attrs.frozen(eq=False)
class Curve:
    """Narrow bins: their rows, their extreme predictions, and their parts of mean V(z), V(z+)."""

    edges: Indices
    lowest: Array
    highest: Array
    left: Array
    right: Array
