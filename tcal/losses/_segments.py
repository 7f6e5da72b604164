"""Exact curves for a piecewise-linear V.

D(η) = Σ w·(1{η ≤ first} − 1{η ≤ second})·V(η, y) is the difference of two Murphy curves, and the
Murphy curve of `first` itself where `second` holds each row's root. It is a sum of linear
segments, so sorting their ends and accumulating gives it at every threshold.
"""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._numerics import chunks, ends_of_ties, nearest_to_zero, sort_with_order
from tcal.core import FAR_LEFT, FAR_RIGHT, Array, Indices, PerRow, Pieces, is_zero, take


@attrs.frozen(eq=False)
class _Events:
    """Sorted positions, and running sums of the intercepts and slopes that change there.

    A coefficient that all rows share stays a number. Otherwise its sums have two columns: see
    `_split`.
    """

    positions: Array
    sums: tuple[PerRow, PerRow]

    @classmethod
    def of(cls, positions: Array, intercept: PerRow, slope: PerRow) -> "_Events":
        if not isinstance(intercept, np.ndarray) and not isinstance(slope, np.ndarray):
            return cls(np.sort(positions), (intercept, slope))
        ordered, order = sort_with_order(positions)
        return cls(ordered, (_accumulate(intercept, order), _accumulate(slope, order)))

    def passed(self, thresholds: Array, *, rising: bool) -> Indices:
        """How many events precede each threshold. Close thresholds search only their stretch."""
        if rising:  # these are the knots, which outnumber any one kind of event
            first, last = self.positions.searchsorted(thresholds[[0, -1]])
            places = thresholds.searchsorted(self.positions[first:last], "right")
            steps = np.bincount(places, minlength=len(thresholds))
            steps[0] = first
            return steps.cumsum()
        first, last = self.positions.searchsorted([thresholds.min(), thresholds.max()])
        counts: Indices = self.positions[first:last].searchsorted(thresholds) + first
        return counts


@attrs.frozen(eq=False)
class SegmentSum:
    """Σ (intercept + slope·(η − centre)) over the segments with start < η ≤ end."""

    groups: Sequence[tuple[_Events, _Events]]
    centre: float

    def __call__(self, thresholds: Array) -> Array:
        values = np.empty(len(thresholds))
        for part in chunks(len(thresholds)):
            intercepts, slopes = self._lines(thresholds[part], rising=False)
            values[part] = intercepts + slopes * (thresholds[part] - self.centre)
        return values

    def on_both_sides(self) -> tuple[Array, Array]:
        """The knots, and at each the value and then the limit from the right."""
        knots = self.knots()
        values = np.zeros((len(knots), 2))
        for part in chunks(len(knots) - 1):
            left, right = knots[part], knots[1:][part]
            intercepts, slopes = self._lines(right, rising=True)
            values[part, 1] = intercepts + slopes * (left - self.centre)
            values[1:][part, 0] = intercepts + slopes * (right - self.centre)
        return knots, values.ravel()

    def _lines(self, thresholds: Array, *, rising: bool) -> Array:
        """The intercept and the slope at each threshold; exactly zero where no segment is."""
        lines = np.zeros((2, len(thresholds)))
        for starts, ends in self.groups:
            opened, closed = (each.passed(thresholds, rising=rising) for each in (starts, ends))
            held = opened > closed
            for line, begun, ended in zip(lines, starts.sums, ends.sums, strict=True):
                if not is_zero(begun):
                    line += held * _active(begun, opened, ended, closed)
        return lines

    def knots(self) -> Array:
        """The distinct finite thresholds between which the sum is linear."""
        parts = [events.positions for group in self.groups for events in group]
        knots = np.concatenate([np.empty(0), *parts])
        knots.sort()
        return np.compress(ends_of_ties(knots) & np.isfinite(knots), knots)


def curve_difference(
    pieces: Pieces, first: Array, second: Array, weights: Array | None, centre: float | None = None
) -> SegmentSum:
    """D(η), as a sum over rows that is not yet divided by their weight."""
    centre = nearest_to_zero(first, second) if centre is None else centre
    groups = []
    for sign, low, high in ((1.0, second, first), (-1.0, first, second)):
        for left, right, value, slope in pieces:
            start = low if left is FAR_LEFT else np.maximum(low, left)
            end = high if right is FAR_RIGHT else np.minimum(high, right)
            rows = np.flatnonzero(start < end)
            if not len(rows):
                continue
            factor = sign if weights is None else sign * weights[rows]
            intercept = factor * take(value, rows)
            gradient: PerRow = 0.0
            if not is_zero(slope):
                gradient = factor * take(slope, rows)
                intercept = intercept + gradient * (centre - pieces.anchor[rows])
            groups.append(_group(start[rows], end[rows], intercept, gradient))
    return SegmentSum(groups, centre)


def interval_sum(start: Array, end: Array, values: Array) -> SegmentSum:
    """Σ values over the rows with start < η ≤ end."""
    return SegmentSum([_group(start, end, values, 0.0)], 0.0)


def _group(start: Array, end: Array, intercept: PerRow, slope: PerRow) -> tuple[_Events, _Events]:
    intercept, slope = _split(intercept), _split(slope)
    return _Events.of(start, intercept, slope), _Events.of(end, intercept, slope)


def _split(values: PerRow) -> PerRow:
    """Two columns that sum to the values: multiples of a coarse unit, and what is left.

    Sums of the first are exact, so a huge row leaves no rounding behind when its segment ends.
    """
    if not isinstance(values, np.ndarray):
        return values
    pivot = 4 * len(values) * max(values.max(), -values.min())
    parts = np.empty((len(values), 2))
    for rows in chunks(len(values)):
        coarse = values[rows] + pivot
        coarse -= pivot
        parts[rows, 0], parts[rows, 1] = coarse, values[rows] - coarse
    return parts


def _accumulate(parts: PerRow, order: Indices) -> PerRow:
    if not isinstance(parts, np.ndarray):
        return parts
    sums = np.empty((len(order) + 1, 2))
    sums[0] = 0
    pairs = _paired(sums)[1:]
    _paired(parts).take(order, out=pairs, mode="clip")
    np.cumsum(pairs, out=pairs)
    return sums


def _active(begun: PerRow, opened: Indices, ended: PerRow, closed: Indices) -> Array:
    if not isinstance(begun, np.ndarray) or not isinstance(ended, np.ndarray):
        return begun * (opened - closed) * 1.0
    parts = _paired(begun).take(opened) - _paired(ended).take(closed)
    return parts.real + parts.imag


def _paired(parts: Array) -> NDArray[np.complex128]:
    """Viewed as complex numbers, both columns move and accumulate in one pass."""
    return parts.view(np.complex128)[:, 0]
