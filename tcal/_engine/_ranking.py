"""Ranking predictions by their mean loss, where one far outcome can drown the differences."""

from collections.abc import Sequence

import numpy as np

from tcal._data import Rows
from tcal._engine._bound_loss import DROWNED, BoundLoss
from tcal.core import EPSILON, Array


def excess_risks(
    bound: BoundLoss, rows: Rows, predictions: Sequence[Array], risks: Array
) -> tuple[Array, Array]:
    """How far each of the mean losses `risks` exceeds the least, and the rounding error of that.

    An excess within its rounding error is zero.
    """
    best = int(risks.argmin())
    least = risks[best]
    excess = np.subtract(risks, least, out=np.zeros(len(risks)), where=risks > least)
    if not np.isfinite(least):
        return excess, np.zeros(len(risks))
    sizes = np.full(len(risks), least)
    # Each round's best may be beaten in turn, by less than its own excess could show.
    tried = set()
    while best not in tried:
        tried.add(best)
        for k in np.flatnonzero(excess < DROWNED * least).tolist():
            excess[k], sizes[k] = _against(bound, rows, predictions[k], predictions[best])
        if (excess < -32 * EPSILON * sizes).any():
            best = int(excess.argmin())
        excess -= excess[best]
    rounding = 32 * EPSILON * sizes
    return np.where(excess > rounding, excess, 0.0), rounding


def _against(bound: BoundLoss, rows: Rows, z: Array, best: Array) -> tuple[float, float]:
    """The mean excess, and the size of the numbers whose rounding it bears."""
    if z is best:
        return 0.0, 0.0
    excess = bound.excess(z, best)
    # A row's excess is off by the rounding of its losses or, where those drown it, of z alone.
    leverage = np.abs(z) / np.where(z == best, np.inf, np.abs(z - best))
    sizes = np.minimum(bound.per_row(best), np.abs(excess) * np.maximum(leverage, 1 / DROWNED))
    return rows.mean(excess), rows.mean(sizes)
