"""Dominance: one forecast is at least as good under every consistent loss.

That holds exactly when its Murphy curve is nowhere higher. For a piecewise-linear V the
difference of two curves is linear between knots, so its one-sided limits there settle it.
"""

from functools import cached_property
from typing import Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Rows, check_rows, has_columns
from tcal._engine import bind, check_functional, identify
from tcal._numerics import CACHE_ROWS, chunks, nearest_to_zero, spread_sample
from tcal.core import (
    EPSILON,
    Array,
    FunctionalLike,
    IdentificationFunction,
    InputError,
    Pieces,
    as_functional,
    name_of,
)
from tcal.losses._buckets import curve_at
from tcal.losses._segments import curve_difference, interval_sum
from tcal.losses._stretches import Stretches

Verdict: TypeAlias = Literal["first", "second", "equal", "neither"]

_ROUNDING = 8 * EPSILON
_OPAQUE_EVALUATIONS = 4_000_000
_FEWEST_OPAQUE_MARKS = 100
_SCREEN_FROM = 2000
_STRETCHES_FROM = 30_000


@attrs.frozen(eq=False, repr=False)
class Dominance:
    """`difference` is the first curve less the second at `thresholds`, zero within rounding.

    The thresholds come in pairs: a knot, and the next float for the limit from the right.
    Unless `exact`, they are finitely many samples and only the verdict "neither" is proved.
    """

    _functional: IdentificationFunction
    _rows: Rows

    @property
    def exact(self) -> bool:
        return bind(self._functional, self._rows.y[:1]).pieces is not None

    @property
    def thresholds(self) -> Array:
        return self._comparison[0]

    @property
    def difference(self) -> Array:
        return self._comparison[1]

    @cached_property
    def _comparison(self) -> tuple[Array, Array]:
        functional, rows = self._functional, self._rows
        first, second = rows["first"], rows["second"]
        if (pieces := bind(functional, rows.y).pieces) is not None:
            thresholds, sums = _at_all_knots(pieces, rows, nearest_to_zero(first, second))
        else:
            thresholds, sums = _at_some_thresholds(functional, rows, first, second)
        sums /= rows.total_weight
        return thresholds, sums

    @property
    def first_wins(self) -> Array:
        """The thresholds at which the first forecast has the lower elementary loss."""
        return self.thresholds[self.difference < 0]

    @property
    def second_wins(self) -> Array:
        return self.thresholds[self.difference > 0]

    @cached_property
    def verdict(self) -> Verdict:
        functional, rows = self._functional, self._rows
        if len(rows) >= _SCREEN_FROM and _cross_plainly(functional, rows):
            return "neither"
        values = _telling_values(functional, rows) if len(rows) >= _STRETCHES_FROM else None
        values = self.difference if values is None else values
        first, second = (values < 0).any(), (values > 0).any()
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

    Args:
        y: The outcomes.
        first: The first forecast's predictions.
        second: The second forecast's predictions.
        functional: A name such as "quantile:0.9", or a function V(z, y).
        weights: Case weights.

    Returns:
        The `.verdict`, the thresholds at which each forecast wins, and whether that is `.exact`.

    >>> dominance([0, 1], [0.2, 0.8], [0.4, 0.6], "mean").verdict
    'first'
    """
    functional = as_functional(functional)
    rows = check_rows(y, {"first": first, "second": second}, weights=weights)
    check_functional(functional, rows, "first", "second")
    return Dominance(functional, rows.detached())


def dominance_of(
    functional: IdentificationFunction, rows: Rows, first: Array, second: Array
) -> Dominance:
    """The comparison of checked predictions, which must not change while it is in use."""
    columns = {"first": first, "second": second}
    return Dominance(functional, attrs.evolve(rows, columns=columns))


def _cross_plainly(functional: IdentificationFunction, rows: Rows) -> bool:
    """Whether each forecast wins at one of a few thresholds, which settles most comparisons."""
    if (pieces := bind(functional, rows.y).pieces) is None:
        return False
    first, second = rows["first"], rows["second"]
    # Curves cross most often in the tails, so each forecast's extremes count too.
    size = min(int(len(rows) ** 0.5) // 4, 32)
    extremes = [end for z in (first, second) for end in (np.nextafter(z.min(), np.inf), z.max())]
    samples = [spread_sample(z[:: len(z) // 4096 + 1], size) for z in (first, second)]
    thresholds = np.unique(np.concatenate([extremes, *samples]))
    sums = curve_at(pieces, first, second, rows.weights, thresholds)
    margin = _margin(pieces, rows, nearest_to_zero(first, second), thresholds)
    return bool(sums.min() < -margin and sums.max() > margin)


def _margin(pieces: Pieces, rows: Rows, centre: float, thresholds: Array) -> float:
    """The sums of `curve_at` are not compensated, so their rounding may grow with the rows."""
    return len(rows) * _Rounding.of(pieces, rows, centre).most(thresholds)


def _telling_values(functional: IdentificationFunction, rows: Rows) -> Array | None:
    """Values with the signs of the whole difference, for which only unsettled rows are sorted."""
    first, second, pieces = rows["first"], rows["second"], bind(functional, rows.y).pieces
    if pieces is None:
        return None
    stretches, centre = Stretches.over(first, second), nearest_to_zero(first, second)
    sums = np.append(0, curve_at(pieces, first, second, rows.weights, stretches.marks))
    slack = stretches.slack(pieces, first, second, rows.weights)
    # The slack holds two more sums of the same kind.
    settled = np.abs(sums) > slack + 4 * _margin(pieces, rows, centre, stretches.marks)
    if not len(some := stretches.reaching(~settled, first, second)):
        return np.asarray(sums[settled])
    thresholds, exact = _at_all_knots(pieces.take(some), rows.take(some), centre)
    return np.append(sums[settled], exact[~settled[stretches.of(thresholds)]])


def _at_all_knots(pieces: Pieces, rows: Rows, centre: float) -> tuple[Array, Array]:
    first, second = rows["first"], rows["second"]
    knots, sums = curve_difference(pieces, first, second, rows.weights, centre).on_both_sides()
    rounding = _Rounding.of(pieces, rows, centre)
    thresholds, most = _both_sides(knots), rounding.most(knots)
    doubtful = np.flatnonzero((sums != 0) & (sums >= -most) & (sums <= most))
    if len(doubtful):
        allowed = rounding.between(first, second, thresholds[doubtful])
        sums[doubtful[np.abs(sums[doubtful]) <= allowed]] = 0
    return thresholds, sums


@attrs.frozen(eq=False)
class _Rounding:
    """A row's w·V(η, y) may be off by fixed + sloped·extent(η)."""

    fixed: Array
    sloped: Array
    centre: float

    @classmethod
    def of(cls, pieces: Pieces, rows: Rows, centre: float) -> "_Rounding":
        steepest = np.broadcast_to(sum(pieces.slopes), len(rows))
        fixed = sum(np.abs(v) for v in pieces.values) + steepest * _extent(pieces.anchor, centre)
        return cls(_ROUNDING * rows.weighted(fixed), _ROUNDING * rows.weighted(steepest), centre)

    def most(self, thresholds: Array) -> float:
        """A bound for the sum over all rows, at any of these sorted thresholds."""
        reach = _extent(np.append(thresholds[:1], thresholds[-1:]), self.centre).max(initial=0)
        return float(self.fixed.sum() + self.sloped.sum() * reach)

    def between(self, first: Array, second: Array, thresholds: Array) -> Array:
        """A bound at each threshold, from the rows whose predictions lie on either side of it."""
        low, high = np.minimum(first, second), np.maximum(first, second)
        fixed, sloped = (interval_sum(low, high, v)(thresholds) for v in (self.fixed, self.sloped))
        return fixed + sloped * _extent(thresholds, self.centre)


def _extent(points: Array, centre: float) -> Array:
    """The size at which arithmetic rounds, and a little of that at which the data did."""
    return np.abs(points - centre) + np.abs(points) / 16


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
    turns = bind(functional, y).roots if has_columns(y) else y
    marks = spread_sample(np.unique([first, second, np.clip(turns, low, high)]), size)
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
    thresholds = np.repeat(knots, 2)
    np.nextafter(knots, np.inf, out=thresholds[1::2])
    return thresholds
