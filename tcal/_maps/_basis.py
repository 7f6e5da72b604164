"""Curves as linear in their parameters: a level, and the slope at each knot."""

from typing import Any

import attrs
import numpy as np

from tcal._maps._curve import Curve
from tcal.core import Array, Indices

_MOST_KNOTS = 22
_ROWS_IN_TAIL = 4
_STEPS = 8
"""Between two knots, a curve is fitted as this many chords."""
_LEAST_GAP = 1e-3


@attrs.frozen(eq=False)
class Basis:
    """The rows' values are `between @ table @ params`: a fine grid's values, interpolated.

    So a pass over the rows costs the same for any number of knots.
    """

    knots: Array
    table: Array
    between: Any

    @classmethod
    def of(cls, x: Array, weights: Array | None) -> "Basis":
        """For rows in the order of x."""
        from scipy.sparse import csr_array

        knots = _knots(x, weights)
        ends = np.concatenate([[min(x[0], knots[0])], knots, [max(x[-1], knots[-1])]])
        grid = np.unique(np.linspace(ends[:-1], ends[1:], _STEPS + 1))
        grid = grid if len(grid) > 1 else np.append(grid, grid + max(abs(grid[0]), 1))
        table = [Curve(knots, unit[0], unit[1:])(grid) for unit in np.eye(len(knots) + 1)]
        sizes = np.diff(np.searchsorted(x, grid[1:-1]), prepend=0, append=len(x))
        left = np.repeat(np.arange(len(grid) - 1, dtype=np.int32), sizes)
        share = (x - grid[left]) / np.diff(grid)[left]
        entries, places = np.stack([1 - share, share], 1), np.stack([left, left + 1], 1)
        stored = entries.ravel(), places.ravel(), np.arange(0, 2 * len(x) + 1, 2, dtype=np.int32)
        between = csr_array(stored, shape=(len(x), len(grid)))
        return cls(knots, np.array(table).T, between)

    @property
    def identity(self) -> Array:
        return np.append(self.knots[0], np.ones(len(self.knots)))

    def values(self, params: Array) -> Array:
        return np.asarray(self.between @ (self.table @ params))

    def columns(self, directions: Array, rows: Indices) -> Array:
        """`values` on some rows, for each column of `directions`."""
        return np.asarray(self.between[rows] @ (self.table @ directions))

    def sums(self, values: Array) -> Array:
        """B′·values."""
        return np.asarray((self.between.T @ values) @ self.table)

    def gram(self, weights: Array) -> Array:
        """About B′·diag(weights)·B."""
        return np.asarray(self.table.T * (self.between.T @ weights) @ self.table)

    def quadratic(self, matrix: Array) -> Array:
        """About the diagonal of B·matrix·B′."""
        return np.asarray(self.between @ np.sum(self.table @ matrix * self.table, axis=1))

    def roughness(self) -> Array:
        """The precision of a random walk in the slope, with variance 1 from end to end.

        Its time is the knots' number, so a far tail may bend no more than a short stretch.
        """
        steps = np.diff(np.eye(len(self.knots) + 1)[1:], axis=0)
        return np.asarray(steps.T @ steps * len(steps))

    def curve(self, params: Array) -> Curve:
        """Beyond the rows, a steep end eases to the mean slope: no data support its going on."""
        own, (low, high) = Curve(self.knots, float(params[0]), params[1:]), self.knots[[0, -1]]
        if len(self.knots) == 1:
            return own
        mean = max(float(np.diff(own(np.array([low, high])))[0]) / (high - low), 1.0)
        reach = 0.1 * (high - low)
        knots = np.concatenate([[low - reach], self.knots, [high + reach]])
        slopes = np.concatenate([[min(params[1], mean)], own.slopes, [min(params[-1], mean)]])
        rising = np.append(True, np.diff(knots) > 0)
        eased = Curve(knots[rising], 0.0, slopes[rising])
        return attrs.evolve(eased, level=own.level - float(eased(self.knots[:1])[0]))


def _knots(x: Array, weights: Array | None) -> Array:
    """The means of blocks of rows, cut at even normal scores so that the tails have knots too."""
    from scipy.special import ndtr, ndtri

    edge = -ndtri(np.clip(_ROWS_IN_TAIL / len(x), 0.002, 0.25))
    cuts = ndtr(np.linspace(-edge, edge, min(int(2 * len(x) ** 0.3), _MOST_KNOTS - 3)))
    weights = np.ones(len(x)) if weights is None else weights
    # Half by weight and half by number, so that a few heavy rows do not take all the knots.
    shares = (weights / weights.sum() + 1 / len(x)) / 2
    passed, cuts = np.append(0, np.cumsum(shares)), np.concatenate([[0], cuts, [1]])
    middle = x[len(x) // 2]
    totals = np.interp(cuts, passed, np.append(0, np.cumsum(shares * (x - middle))))
    means = np.clip(middle + np.diff(totals) / np.diff(cuts), x[0], x[-1])
    beyond = 0.02 * (x[-1] - x[0])
    knots = np.concatenate([[x[0] - beyond], means, [x[-1] + beyond]])
    least = _LEAST_GAP * (means[-2] - means[1]) + 1e-13 * np.abs(x[[0, -1]]).max()
    return np.asarray(knots[np.append(True, np.diff(knots) > least)])
