"""What an alarm found: since when, which way and by about how much."""

import math
from typing import Literal, Self, TypeAlias, cast, get_args

import attrs
import numpy as np

from tcal._results import rounded
from tcal._storage import Record
from tcal.calibration import Direction
from tcal.core import Array
from tcal.monitoring._bounds import SIDES
from tcal.monitoring._ledger import Stretch

Cause: TypeAlias = Literal["shift", "too extreme", "too timid", "clusters"]


@attrs.frozen
class Finding:
    """From about row `since` to the `alarm`, both counted from 1, predictions were `direction`.

    `cause` is "shift"; "too extreme" or "too timid" for a wrong slope, where the rest describes the
    larger or the smaller predictions, whichever erred more; or "clusters", where errors followed
    like errors, as they also do after a sudden large shift. Taking `error` from the predictions
    would have brought V's mean from `mean` to zero; it is NaN if too large to measure. These rows
    raised the alarm, so later ones will tend to show less.
    """

    alarm: int
    cause: Cause
    direction: Direction
    since: int
    error: float = attrs.field(eq=repr)
    mean: float = attrs.field(eq=repr)

    def __str__(self) -> str:
        size = f" by about {rounded(abs(self.error))}" if 0 < abs(self.error) < np.inf else ""
        fault = f"{self.direction}{size} since about row {self.since:,}"
        if self.cause == "shift":
            return f"predictions are {fault}"
        if self.cause == "clusters":
            return f"errors come in runs; in the latest, predictions are {fault}"
        larger = (self.cause == "too extreme") == (self.direction == "too high")
        return f"predictions are {self.cause}; the {'larger' if larger else 'smaller'} are {fault}"

    @classmethod
    def of(cls, alarm: int, instrument: str, stretch: Stretch) -> Self:
        """Read from the stretch, up to the alarm, in which the leading bets' fault is clearest."""
        with np.errstate(all="ignore"):
            if instrument in ("too extreme", "too timid"):
                return cls._of_slope(alarm, cast("Cause", instrument), stretch)
            gains = np.stack([stretch.left, -stretch.right])
            sides = [SIDES.index(instrument)] if instrument in SIDES else [0, 1]
            best, mark = _clearest(gains[sides], stretch)
            side = sides[best]
            total = (stretch.left, stretch.right)[side][mark]
            return cls(
                alarm,
                "shift" if instrument in SIDES else "clusters",
                SIDES[side],
                int(stretch.marks[mark]) + 1,
                _root(stretch, mark, total),
                float(total / stretch.weight[mark]),
            )

    @classmethod
    def _of_slope(cls, alarm: int, cause: Cause, stretch: Stretch) -> Self:
        sign = 1 if cause == "too extreme" else -1
        smaller = np.maximum(stretch.left, 0) + np.minimum(stretch.right, 0) - stretch.larger_errors
        _, mark = _clearest(sign * (stretch.larger_errors - smaller)[None], stretch)
        larger, weight = stretch.larger_errors[mark], stretch.larger_weight[mark]
        if sign * larger >= -sign * smaller[mark]:
            mean = larger / weight
        else:
            sign, mean = -sign, smaller[mark] / (stretch.weight[mark] - weight)
        # The shifted totals are of all rows, so they give only the rate at which V changes.
        nearest = np.argsort(np.abs(stretch.shifts))[:4]
        rate = -np.polyfit(stretch.shifts[nearest], stretch.shifted[nearest, mark], 1)[0]
        error = mean * stretch.unit[mark] / rate if rate > 0 else math.nan
        since = int(stretch.marks[mark]) + 1
        return cls(alarm, cause, SIDES[sign < 0], since, float(error), float(mean))

    def stored(self) -> dict[str, object]:
        return attrs.asdict(self)

    @classmethod
    def restored(cls, stored: Record) -> Self:
        return cls(
            stored.integer("alarm", 1),
            cast("Cause", stored.text("cause", get_args(Cause))),
            cast("Direction", stored.text("direction", SIDES)),
            stored.integer("since", 1),
            stored.number("error"),
            stored.number("mean"),
        )


def _clearest(gains: Array, stretch: Stretch) -> tuple[int, int]:
    """The row of `gains` and the mark with the largest normal likelihood ratio against mean zero.

    The variance counts one row more than was seen, or else a single rare event would be clearest.
    """
    explained = gains * gains / (stretch.squares * (stretch.rows + 1))
    ratios = -stretch.rows * np.log1p(-explained) * np.sign(gains)
    return divmod(int(np.argmax(np.where(np.isfinite(ratios), ratios, -np.inf))), len(stretch.rows))


def _root(stretch: Stretch, mark: int, total: float) -> float:
    """The shift at which the total of w·V, which is `total` without one, has fallen to zero."""
    sign = np.sign(total)
    if not sign:
        return 0.0
    order = np.flatnonzero(sign * stretch.shifts > 0)[:: int(sign)]
    shifts = np.append(0, np.abs(stretch.shifts[order]))
    totals = sign * np.append(total, stretch.shifted[order, mark])
    rates = -np.diff(totals) / np.diff(shifts)
    last = int(np.argmax(totals <= 0)) if (totals <= 0).any() else -1
    if last < 0 and not (rates[-1] > 0 and np.isclose(rates[-1], rates[-2], rtol=0.1, atol=0)):
        return math.nan
    root = shifts[last] + totals[last] / rates[last - 1 if last > 0 else -1]
    return float(sign * root * stretch.unit[mark] / stretch.weight[mark])
