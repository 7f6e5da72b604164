"""The isotonic regression of any functional. T(P) is the case in which all rows are tied."""

import numpy as np

from tcal._engine._bound import BoundV
from tcal._numerics import (
    ROUNDING,
    Blocks,
    bisect,
    chunks,
    isotonic_mean,
    sort_with_order,
    starts_from_ends,
)
from tcal.core import (
    EPSILON,
    Array,
    Indices,
    Interval,
    Mask,
    PerRow,
    Pieces,
    anywhere,
    is_zero,
    take,
)

_MOST_REWEIGHTINGS = 30


def isotonic(bound: BoundV, weights: Array | None, ends: Mask, *, upper: bool = False) -> Array:
    """The lower or upper solution, for rows in order; `ends` marks each tie group's last row."""
    if bound.pieces is not None and bound.is_strictly_increasing:
        starts = None if ends.all() else starts_from_ends(ends)
        if (fit := _reweighted(bound.pieces, weights, starts)) is not None:
            return _inside(np.broadcast_to(fit, len(bound)), bound.domain)
    return bisect(Blocks(bound, weights, ends, np.array([len(bound)]), upper))


def functional_value(bound: BoundV, weights: Array | None, *, upper: bool = False) -> float:
    """The lower or upper end of T(P)."""
    value: PerRow | None = None
    if (pieces := bound.pieces) is not None:
        if bound.is_strictly_increasing:
            value = _reweighted(pieces, weights, np.array([0]))
        elif pieces.is_step and len(pieces.knots) == 1:
            value = _crossing_knot(pieces, weights, upper)
    if value is None:
        value = bisect(Blocks(bound, weights, None, np.array([len(bound)]), upper))
    value = value if isinstance(value, float) else float(value[0])
    return min(max(value, bound.domain.lower), bound.domain.upper)


def _reweighted(pieces: Pieces, weights: Array | None, starts: Indices | None) -> PerRow | None:
    """Newton's method: with each row on one piece, the problem is weighted least squares.

    Returns None if the pieces do not settle, as when the solution sits on a jump.
    """
    fit: PerRow = pieces.anchor
    line: tuple[PerRow, PerRow] = np.nan, np.nan
    for round_ in range(_MOST_REWEIGHTINGS):
        value, slope = pieces.line_at(fit)
        if np.array_equal(value, line[0]) and np.array_equal(slope, line[1]):
            return fit
        line = value, slope
        roots = pieces.anchor if is_zero(value) else pieces.anchor - value / slope
        pull = weights
        if isinstance(slope, np.ndarray):
            pull = slope if weights is None else slope * weights
        previous, fit = fit, _least_squares(roots, pull, starts)
        if not pieces.knots:
            return fit
        if round_ and not _moved(previous, fit):
            return fit
    return None


def _moved(previous: PerRow, fit: PerRow) -> bool:
    """Whether by more than rounding, within which a row could change sides for ever."""
    parts = chunks(np.size(fit))
    pairs = ((take(previous, part), take(fit, part)) for part in parts)
    return any(anywhere(np.abs(new - old) > 2 * EPSILON * np.abs(new)) for old, new in pairs)


def _least_squares(values: Array, weights: Array | None, starts: Indices | None) -> PerRow:
    """The isotonic mean. Rounding must not carry it out of the values' range, a loss's domain."""
    if starts is not None and len(starts) == 1:
        mean = values.sum() / len(values) if weights is None else values @ weights / weights.sum()
        return float(min(max(mean, values.min()), values.max()))
    means, sizes = values, None
    if starts is not None:
        sizes = np.diff(starts, append=len(values))
        means = np.add.reduceat(values if weights is None else values * weights, starts)
        weights = sizes * 1.0 if weights is None else np.add.reduceat(weights, starts)
        means /= weights
    fit = isotonic_mean(means, weights)
    if fit[0] < (lowest := values.min()):
        np.maximum(fit, lowest, out=fit)
    if fit[-1] > (highest := values.max()):
        np.minimum(fit, highest, out=fit)
    return fit if sizes is None else np.repeat(fit, sizes)


def _crossing_knot(pieces: Pieces, weights: Array | None, upper: bool) -> float | None:
    """For one shared step a row: the knot at which the share of weight passed makes V̄ cross."""
    (before, after), (knots,) = pieces.values, pieces.knots
    if isinstance(before, np.ndarray) or isinstance(after, np.ndarray):
        return None
    if not isinstance(knots, np.ndarray) or not before < 0 < after:
        return None
    # V̄ is zero at this share, and `slack` is what `ROUNDING` of its terms' sizes amounts to.
    share = float(before / (before - after))
    slack = (2 * ROUNDING * share * (1 - share) + EPSILON * share) * (1 if upper else -1)
    if weights is None:
        target = (share + slack) * len(knots)
        rank = min(int(target) if upper else int(np.ceil(target)) - 1, len(knots) - 1)
        return float(np.partition(knots, rank)[rank])
    ordered, order = sort_with_order(knots)
    # Extended precision keeps a long running sum within rounding of the exact one.
    passed = np.cumsum(weights[order], dtype=np.longdouble)
    slack *= 1 + len(knots) * float(np.finfo(np.longdouble).eps) / ROUNDING
    rank = int(np.searchsorted(passed, (share + slack) * passed[-1], "right" if upper else "left"))
    return float(ordered[min(rank, len(knots) - 1)])


def _inside(values: Array, domain: Interval) -> Array:
    if values[0] < domain.lower or values[-1] > domain.upper:
        return np.clip(values, domain.lower, domain.upper)
    return values
