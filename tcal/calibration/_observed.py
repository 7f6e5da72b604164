"""What was observed beside what was predicted, in units of y, for groups of rows.

A group's error is the shift that, taken from each of its predictions, brings their mean of V to
zero. The observed value is the mean prediction less that error, which for the mean is the mean
outcome. Its limits are the shifts that a test of the mean of V does not reject.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from tcal._data import Rows
from tcal._engine import BoundV, bind
from tcal._inference import Averaging, Cells, Evidence
from tcal._numerics import ratio
from tcal.calibration._failures import error_in
from tcal.core import EPSILON, Array, IdentificationFunction

ABOUT_THE_RATIO = "ratio: actual over expected, which is above 1 where predictions are too low."


class GroupMeans(NamedTuple):
    """Of V, with each group's share of the weight."""

    shares: Array
    means: Array
    errors: Array
    lower: Array
    upper: Array
    margins: Array
    """Two rows: the part of the way down and up to the limits that is noise, and no jump of V."""

    @classmethod
    def of(cls, evidence: Evidence, cells: Cells, rows: Rows, confidence: float) -> "GroupMeans":
        """The `evidence` is in the order of the cells."""
        weights, scores = evidence.weights, evidence.balanced(cells)
        averaging = Averaging.of(rows, cells, weights)
        totals, known_skew = averaging.totals, np.zeros(len(cells))
        if evidence.pair is not None and evidence.null_variance is not None:
            third = cells.sums(evidence.null_variance * (evidence.pair[0] + evidence.pair[1]))
            # Only a group that lacks one of the two values cannot show its own skew.
            rises = cells.sums((scores > 0).astype(float))
            lacking = (rises == 0) | (rises == cells.sizes)
            known_skew = lacking * ratio(third, cells.sums(evidence.null_variance)) / totals
        means = averaging.means(scores if weights is None else scores / weights, known_skew)
        below, above = margins = means.margins(confidence)
        lower = cells.sums(evidence.left) / totals - below
        upper = cells.sums(evidence.right) / totals + above
        found = means.values, means.errors, lower, upper, margins
        return cls(totals / totals.sum(), *(each * evidence.unit for each in found))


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
        """Three rows: actual over expected, and its limits. They mean something if `relative`."""
        seen = np.array([self.observed, self.lower, self.upper])
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = seen / self.predicted
        none_of_none = (seen == 0) & (self.predicted == 0)
        return np.where(none_of_none, [[1.0], [0.0], [np.inf]], ratios)

    @classmethod
    def joined(cls, parts: Sequence["Observed"]) -> "Observed":
        *columns, relative = zip(
            *(attrs.astuple(each, recurse=False) for each in parts), strict=True
        )
        predicted, observed, lower, upper = map(np.concatenate, columns)
        return cls(predicted, observed, lower, upper, all(relative))

    def columns(self) -> dict[str, Array]:
        """For a table. Limits that were not asked for are left out."""
        names, values = (
            ("observed", "observed_lower", "observed_upper"),
            (self.observed, self.lower, self.upper),
        )
        columns = {"predicted": self.predicted, "observed": self.observed}
        if self.relative:
            names, values = ("ratio", "ratio_lower", "ratio_upper"), tuple(self.ratios)
        absent = np.isnan(self.lower)
        shown = 1 if absent.any() and (absent.all() or not self.relative) else 3
        return columns | dict(zip(names[:shown], values, strict=False))


def observed_in(
    functional: IdentificationFunction,
    rows: Rows,
    z: Array,
    cells: Cells,
    confidence: float | None,
) -> Observed:
    """For groups that hold each row once. Without a `confidence`, the limits are NaN."""
    whole = bind(functional, rows.y)
    bound, ordered = whole.take(cells.order), z.take(cells.order)
    weights = np.ones(len(z)) if rows.weights is None else rows.weights.take(cells.order)
    totals = cells.sums(weights)

    def mean_of(values: Array) -> Array:
        return cells.dots(values, weights) / totals

    def margins_after(moves: Array) -> Array:
        """Two rows: how far the mean of V may lie below and above what is seen after the moves."""
        if confidence is None:
            return np.full((2, len(cells)), np.nan)
        moves = np.repeat(np.nan_to_num(moves, posinf=0, neginf=0), cells.sizes)
        points = whole.inside(z + cells.unsorted(moves))
        slack = rows.tie_slack(points) + (_rounding(points, z) if whole.jumps else 0)
        evidence = Evidence.of(
            functional, rows.y, points, rows.weights, slack=slack, outcomes=rows.outcomes
        )
        seen = GroupMeans.of(evidence.in_order(cells.order), cells, rows, confidence)
        # A step has one variance at whichever move is right, so its margin is one for both sides.
        return seen.margins.mean(axis=0) * np.ones((2, 1)) if evidence.step else seen.margins

    slope = bound.linear_slope
    if slope is not None and (slopes := mean_of(np.broadcast_to(slope, len(z)))).all():
        outcomes, predicted = 0.0 - bound.at(np.zeros(len(z))), mean_of(slope * ordered) / slopes
        observed = mean_of(outcomes) / slopes
        # With one slope for all rows, a move would change no residual.
        below, above = margins_after((observed - predicted) * (np.ptp(slope) > 0)) / slopes
        declared = rows.declared_outcomes
        least = min(outcomes.min(), z.min(), declared.range.lower if declared else 0)
        relative = bool(least >= 0 and z.any())
        lower = np.maximum(observed - above, 0 if relative else -np.inf)
        return Observed(predicted, observed, lower, observed + below, relative)

    spans = map(slice, cells.edges[:-1], cells.edges[1:])
    moves = -np.array([_error(bound.take(span), ordered[span], weights[span]) for span in spans])
    predicted, (lower, upper) = mean_of(ordered), margins_after(moves)
    if confidence is not None:
        steps = np.split(bound.roots - ordered, cells.edges[1:-1])
        reaching = partial(_reaching, np.concatenate([*map(np.sort, steps)]), cells)

        def mean_after(moves: Array, side: int) -> Array:
            moved = ordered + np.repeat(moves, cells.sizes)
            return mean_of(bound.at_or_nan(bound.inside(moved + side * _rounding(moved, ordered))))

        lower, upper = reaching(mean_after, -upper), reaching(mean_after, lower)
    lower, upper = np.minimum(lower, moves), np.maximum(upper, moves)
    return Observed(predicted, predicted + moves, predicted + lower, predicted + upper, False)


def _rounding(moved: Array, z: Array) -> Array:
    """z + (y − z) can miss y by this much, and so fall on the wrong side of a jump."""
    return np.asarray(4 * EPSILON * (np.abs(moved) + np.abs(z)))


def _error(bound: BoundV, z: Array, weights: Array) -> float:
    left, right = (float(values @ weights) for values in bound.limits(z))
    if left <= 0 <= right:
        return 0.0
    return error_in(bound, z, weights, "too high" if left > 0 else "too low")


def _reaching(
    steps: Array, cells: Cells, mean_after: Callable[[Array, int], Array], targets: Array
) -> Array:
    """The move at which each group's mean of V reaches its target, or ±∞ beyond all `steps`.

    These are the moves that take a row to its root, sorted within groups. Between two of them V is
    taken for a line, which is exact for quantiles and expectiles.
    """
    low, high = cells.edges[:-1] - 1, cells.edges[1:]
    seen = steps[np.isfinite(steps)]
    finite = np.clip(steps, seen.min(initial=0), seen.max(initial=0))
    while (open_ := high - low > 1).any():
        middle = np.maximum((low + high) // 2, cells.edges[:-1])
        reached = mean_after(finite[middle], 1) >= targets
        low, high = np.where(open_ & ~reached, middle, low), np.where(open_ & reached, middle, high)
    first, last = finite.take(low, mode="clip"), finite.take(high, mode="clip")
    start, stop = mean_after(first, 1), mean_after(last, -1)
    with np.errstate(all="ignore"):
        part = np.where(stop > targets, (targets - start) / (stop - start), 1)
        moves = first + part * (last - first)
    return np.select([low < cells.edges[:-1], high == cells.edges[1:]], [-np.inf, np.inf], moves)
