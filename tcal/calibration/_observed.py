"""What was observed beside what was predicted, in units of y, for groups of rows.

A group's error is the shift that, taken from each of its predictions, brings their mean of V to
zero. The observed value is the mean prediction less that error, which for the mean is the mean
outcome. Its limits are the shifts that a test of the mean of V does not reject.
"""

from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from tcal._data import Rows
from tcal._engine import BoundV, bind
from tcal._inference import Cells, Evidence, means_of
from tcal._numerics import ratio
from tcal.calibration._failures import error_in
from tcal.core import EPSILON, Array, IdentificationFunction


class GroupMeans(NamedTuple):
    """Of V, with each group's share of the weight."""

    shares: Array
    means: Array
    errors: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, evidence: Evidence, cells: Cells, rows: Rows, confidence: float) -> "GroupMeans":
        """The `evidence` is in the order of the cells."""
        weights, scores = evidence.weights, evidence.balanced(cells)
        totals = cells.sizes.astype(float) if weights is None else cells.sums(weights)
        known_skew = np.zeros(len(cells))
        if evidence.pair is not None and evidence.null_variance is not None:
            third = cells.sums(evidence.null_variance * (evidence.pair[0] + evidence.pair[1]))
            known_skew = ratio(third, cells.sums(evidence.null_variance)) / totals
        values = scores if weights is None else scores / weights
        means = means_of(rows, cells.unsorted(values), cells.unsorted(cells.codes()), known_skew)
        below, above = means.margins(confidence)
        lower = cells.sums(evidence.left) / totals - below
        upper = cells.sums(evidence.right) / totals + above
        in_units = (each * evidence.unit for each in (means.values, means.errors, lower, upper))
        return cls(totals / totals.sum(), *in_units)


@attrs.frozen(eq=False)
class Observed:
    """One entry a group. `lower` and `upper` are the limits of the `observed` value."""

    predicted: Array
    observed: Array
    lower: Array
    upper: Array
    relative: bool
    """Whether these are means of what is not negative, so that their ratio has a meaning."""

    @property
    def ratios(self) -> Array:
        """Three rows: actual over expected, and its limits. NaN unless it is `relative`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.array([self.observed, self.lower, self.upper]) / self.predicted
        return ratios if self.relative else ratios * np.nan

    def columns(self) -> dict[str, Array]:
        """For a table."""
        columns = {"predicted": self.predicted, "observed": self.observed}
        if self.relative:
            names = "actual/expected", "ratio_lower", "ratio_upper"
            return columns | dict(zip(names, self.ratios, strict=True))
        return columns | {"observed_lower": self.lower, "observed_upper": self.upper}


def observed_in(
    functional: IdentificationFunction, rows: Rows, z: Array, cells: Cells, confidence: float
) -> Observed:
    """For groups that hold each row once, and none of which is empty."""
    whole = bind(functional, rows.y)
    bound, ordered = whole.take(cells.order), z.take(cells.order)
    weights = np.ones(len(z)) if rows.weights is None else rows.weights.take(cells.order)

    def mean_of(values: Array) -> Array:
        return cells.sums(values * weights) / cells.sums(weights)

    def limits_at(points: Array) -> GroupMeans:
        slack = rows.tie_slack(points)
        evidence = Evidence.of(
            functional, rows.y, points, rows.weights, slack=slack, outcomes=rows.outcomes
        )
        return GroupMeans.of(evidence.in_order(cells.order), cells, rows, confidence)

    slope = bound.linear_slope
    if slope is not None and (slopes := mean_of(np.broadcast_to(slope, len(z)))).all():
        predicted = mean_of(slope * ordered) / slopes
        roots = -bound.at(np.zeros(len(z)))
        observed = mean_of(roots) / slopes
        shifts = np.repeat(predicted - observed, cells.sizes) * (np.ptp(slope) > 0)
        means = limits_at(z - cells.unsorted(shifts))
        lower = observed - (means.upper - means.means) / slopes
        upper = observed + (means.means - means.lower) / slopes
        declared = rows.declared_outcomes
        relative = min(roots.min(), z.min(), declared.range.lower if declared else 0) >= 0
        lower = np.maximum(lower, 0) if relative else lower
        return Observed(predicted, observed, lower, upper, bool(relative and z.any()))

    spans = map(slice, cells.edges[:-1], cells.edges[1:])
    errors = np.array([_error(bound.take(span), ordered[span], weights[span]) for span in spans])
    shifts = np.repeat(np.nan_to_num(errors, posinf=0, neginf=0), cells.sizes)
    means = limits_at(whole.inside(z - cells.unsorted(shifts)))
    steps = bound.roots - ordered
    steps = np.concatenate([np.sort(part) for part in np.split(steps, cells.edges[1:-1])])

    def mean_after(moves: Array, right: bool) -> Array:
        moved = bound.inside(ordered + np.repeat(moves, cells.sizes))
        # z + (y − z) can miss y by a rounding error, and so fall on the wrong side of a jump.
        margin = 4 * EPSILON * (np.abs(moved) + np.abs(ordered))
        return mean_of(bound.at_or_nan(bound.inside(moved + margin if right else moved - margin)))

    below, above = means.means - means.lower, means.upper - means.means
    lower = _reaching(-above, steps, cells, mean_after)
    upper = _reaching(below, steps, cells, mean_after)
    predicted = mean_of(ordered)
    lower, upper = np.minimum(lower, -errors), np.maximum(upper, -errors)
    return Observed(predicted, predicted - errors, predicted + lower, predicted + upper, False)


def _error(bound: BoundV, z: Array, weights: Array) -> float:
    left, right = (float(values @ weights) for values in bound.limits(z))
    if left <= 0 <= right:
        return 0.0
    return error_in(bound, z, weights, "too high" if left > 0 else "too low")


def _reaching(
    targets: Array, steps: Array, cells: Cells, mean_after: Callable[[Array, bool], Array]
) -> Array:
    """The move at which each group's mean of V reaches its target, or ±∞ beyond all `steps`.

    These are the moves that take a row to its root, sorted within groups. Between two of them V is
    taken for a line, which is exact for quantiles and expectiles.
    """
    low, high = cells.edges[:-1] - 1, cells.edges[1:]
    finite = np.nan_to_num(steps)
    while (open_ := high - low > 1).any():
        middle = np.maximum((low + high) // 2, cells.edges[:-1])
        reached = mean_after(finite[middle], True) >= targets
        low, high = np.where(open_ & ~reached, middle, low), np.where(open_ & reached, middle, high)
    first, last = finite.take(low, mode="clip"), finite.take(high, mode="clip")
    start, stop = mean_after(first, True), mean_after(last, False)
    with np.errstate(all="ignore"):
        part = np.where(stop > targets, (targets - start) / (stop - start), 1)
        moves = first + part * (last - first)
    return np.select([low < cells.edges[:-1], high == cells.edges[1:]], [-np.inf, np.inf], moves)
