"""Dominance: one forecast is at least as good under every consistent loss.

That holds exactly when its Murphy curve is nowhere higher. For a piecewise-linear V the
difference of two curves is linear between knots, so its one-sided limits there settle it.
"""

from typing import Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal.core._arrays import CACHE_ROWS, chunks, spread_sample
from tcal.core._functional import FunctionalLike, IdentificationFunction, bind, identify, name_of
from tcal.core._input import Rows, check_rows
from tcal.core._loss import check_functional
from tcal.core._pieces import Pieces
from tcal.core._resolve import as_functional
from tcal.core._types import EPSILON, Array, InputError
from tcal.losses._segments import curve_difference, interval_sum

Verdict: TypeAlias = Literal["first", "second", "equal", "neither"]

_ROUNDING = 8 * EPSILON
_OPAQUE_EVALUATIONS = 4_000_000
_FEWEST_OPAQUE_MARKS = 100


@attrs.frozen(eq=False, repr=False)
class Dominance:
    """`difference` is the first curve less the second at `thresholds`, zero within rounding.

    The thresholds come in pairs: a knot, and the next float for the limit from the right.
    Unless `exact`, they are finitely many samples and only the verdict "neither" is proved.
    """

    thresholds: Array
    difference: Array
    exact: bool

    @property
    def first_wins(self) -> Array:
        """The thresholds at which the first forecast has the lower elementary loss."""
        return self.thresholds[self.difference < 0]

    @property
    def second_wins(self) -> Array:
        return self.thresholds[self.difference > 0]

    @property
    def verdict(self) -> Verdict:
        first, second = (self.difference < 0).any(), (self.difference > 0).any()
        if first:
            return "neither" if second else "first"
        return "second" if second else "equal"

    def __repr__(self) -> str:
        lines = [_HEADLINES[self.verdict]]
        if not self.exact and self.verdict != "neither":
            lines[0] += f" (Not proved: compared at {len(self.thresholds)} thresholds.)"
        for name, sign in (("first", -1), ("second", 1)):
            if (lead := sign * self.difference).max(initial=0) > 0:
                place = self.thresholds[np.argmax(lead)]
                lines.append(f"  {name} leads most at η = {place:.5g}, by {lead.max():.4g}")
        return "\n".join(lines)


_HEADLINES: dict[Verdict, str] = {
    "first": "The first forecast dominates: no consistent loss prefers the second on this sample.",
    "second": "The second forecast dominates: no consistent loss prefers the first on this sample.",
    "equal": "The forecasts are equal under every consistent loss on this sample.",
    "neither": "Neither forecast dominates: the ranking depends on the loss.",
}


def dominance(
    y: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    functional: FunctionalLike,
    *,
    weights: ArrayLike | None = None,
) -> Dominance:
    """Compare two forecasts on this sample under all consistent losses at once.

    >>> dominance([0, 1], [0.2, 0.8], [0.4, 0.6], "mean").verdict
    'first'
    """
    functional = as_functional(functional)
    rows = check_rows(y, {"first": first, "second": second}, weights=weights)
    check_functional(functional, rows, "first", "second")
    return dominance_of(functional, rows, rows["first"], rows["second"])


def dominance_of(
    functional: IdentificationFunction, rows: Rows, first: Array, second: Array
) -> Dominance:
    """The comparison of checked predictions."""
    bound = bind(functional, rows.y)
    if isinstance(bound, Pieces):
        thresholds, sums = _at_all_knots(bound, rows, first, second)
    else:
        thresholds, sums = _at_some_thresholds(functional, rows, first, second)
    return Dominance(thresholds, sums / rows.total_weight, isinstance(bound, Pieces))


def _at_all_knots(pieces: Pieces, rows: Rows, first: Array, second: Array) -> tuple[Array, Array]:
    curve = curve_difference(pieces, first, second, rows.weights)
    knots = curve.knots()
    sums = np.column_stack([curve(knots), curve(knots, right=True)]).ravel()
    thresholds = _both_sides(knots)

    def extent(points: Array) -> Array:
        """The size at which arithmetic rounds, and a little of that at which the data did."""
        return np.abs(points - curve.centre) + np.abs(points) / 16

    steepest = sum(pieces.slopes) * np.ones(len(rows))
    levels = sum(np.abs(value) for value in pieces.values) + steepest * extent(pieces.anchor)
    levels, steepest = (_ROUNDING * rows.weighted(each) for each in (levels, steepest))
    most = levels.sum() + steepest.sum() * extent(np.r_[knots[:1], knots[-1:]]).max(initial=0)
    doubtful = np.flatnonzero((sums != 0) & (np.abs(sums) <= most))
    if len(doubtful):
        # Only rows whose two predictions lie on either side of a threshold can round there.
        low, high, eta = np.minimum(first, second), np.maximum(first, second), thresholds[doubtful]
        fixed, sloped = (interval_sum(low, high, each)(eta) for each in (levels, steepest))
        sums[doubtful[np.abs(sums[doubtful]) <= fixed + sloped * extent(eta)]] = 0
    return thresholds, sums


def _at_some_thresholds(
    functional: IdentificationFunction, rows: Rows, first: Array, second: Array
) -> tuple[Array, Array]:
    differ = np.flatnonzero(first != second)
    if not len(differ):
        return np.empty(0), np.empty(0)
    first, second, y = first[differ], second[differ], rows.y[differ]
    weights = np.ones(len(y)) if rows.weights is None else rows.weights[differ]
    low, high = min(first.min(), second.min()), max(first.max(), second.max())
    size = max(_OPAQUE_EVALUATIONS // (4 * len(y)), _FEWEST_OPAQUE_MARKS)
    marks = spread_sample(np.unique([first, second, np.clip(y, low, high)]), size)
    gaps = np.linspace(0, 1, min(size // len(marks), 16) + 1, endpoint=False)[:, None]
    marks = np.union1d(marks, marks[:-1] + gaps * np.diff(marks))
    thresholds = _both_sides(marks)[1:-1]
    sums, sizes = np.zeros((2, len(thresholds)))
    for part in chunks(len(y)):
        for some in chunks(len(thresholds), CACHE_ROWS // len(y[part])):
            eta = thresholds[some, None]
            sign = np.subtract(eta <= first[part], eta <= second[part], dtype=float)
            terms = np.where(sign == 0, 0, identify(functional, eta, y[part])) * sign
            if not np.isfinite(terms).all():
                raise InputError(
                    f"The functional {name_of(functional)} overflows between these forecasts, so "
                    "they cannot be compared. Rescale y and the predictions."
                )
            sums[some] += terms @ weights[part]
            sizes[some] += np.abs(terms) @ weights[part]
    # The next float only stands in for a limit from the right. What the curve gains over a few
    # floats, at its slope up to the next mark, is therefore no evidence.
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        slopes = np.nan_to_num(np.abs(np.diff(sums) / np.diff(thresholds))[::2], posinf=0)
    drift = np.repeat(slopes, 2) * 8 * np.spacing(np.abs(thresholds)) + 1e-300
    return thresholds, np.where(
        np.abs(sums) <= 1e-12 * np.nan_to_num(sizes, posinf=0) + drift, 0, sums
    )


def _both_sides(knots: Array) -> Array:
    return np.column_stack([knots, np.nextafter(knots, np.inf)]).ravel()
