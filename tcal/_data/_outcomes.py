"""The values that outcomes can take: what users declare, and what is inferred without."""

from numbers import Real
from typing import Literal, TypeAlias

import attrs
import numpy as np

from tcal._data._records import has_columns
from tcal.core import REAL_LINE, Array, InputError, Interval, Mask

GLANCE = 32
"""Rows to look at first, which most often refute a guess at no cost."""


@attrs.frozen
class Outcomes:
    """Outcomes lie in `range`, and only at its two ends if they are `two_valued`."""

    range: Interval = REAL_LINE
    two_valued: bool = False
    declared: bool = False

    @classmethod
    def inferred(cls, y: Array) -> "Outcomes":
        """Two values if y has no others, and otherwise any number.

        Apart from 0 and 1, a value must occur twice: one claim does not fix the size of the next.
        """
        if has_columns(y) or len(set(y[:GLANCE].tolist())) > 2:
            return cls()
        low, high = float(y.min()), float(y.max())
        lows, highs = np.count_nonzero(y == low), np.count_nonzero(y == high)
        if low < high and lows + highs < len(y):
            return cls()
        if {low, high} <= {0, 1}:
            return cls(Interval(0.0, 1.0), two_valued=True)
        return cls(Interval(low, high), True) if low < high and min(lows, highs) > 1 else cls()

    @classmethod
    def signed(cls, y: Array) -> "Outcomes":
        """As `inferred`, and non-negative if y is. Repairs keep to that; tests do not."""
        found = cls.inferred(y)
        return cls(Interval(0.0)) if not found.two_valued and y.min() >= 0 else found

    def excludes(self, y: Array) -> Mask:
        if self.two_valued:
            return np.asarray((y != self.range.lower) & (y != self.range.upper))
        return self.range.excludes(y)

    def __str__(self) -> str:
        lower, upper = self.range.lower, self.range.upper
        if self.two_valued:
            return f"{lower:g} or {upper:g}"
        if self.range == REAL_LINE:
            return "any number"
        if np.isfinite([lower, upper]).all():
            return f"between {lower:g} and {upper:g}"
        return f"at least {lower:g}" if upper == np.inf else f"at most {upper:g}"

    @property
    def assumption(self) -> str:
        """In words, and empty where nothing is assumed."""
        if self.range == REAL_LINE:
            return ""
        source = "declared" if self.declared else "inferred; outcomes= overrides it"
        return f"outcomes are {self} ({source})"


OutcomesLike: TypeAlias = (
    Literal["binary", "non-negative", "real"]
    | tuple[float | None, float | None]
    | Interval
    | Outcomes
)
_NAMED = {
    "binary": Outcomes(Interval(0.0, 1.0), two_valued=True, declared=True),
    "non-negative": Outcomes(Interval(0.0), declared=True),
    "real": Outcomes(declared=True),
}


def as_outcomes(outcomes: object) -> Outcomes:
    match outcomes:
        case Outcomes():
            return outcomes
        case str() if outcomes in _NAMED:
            return _NAMED[outcomes]
        case Interval():
            return Outcomes(outcomes, declared=True)
        case (Real() | None as lower, Real() | None as upper):
            ends = -np.inf if lower is None else lower, np.inf if upper is None else upper
            return Outcomes(Interval(*map(float, ends)), declared=True)
    raise InputError(
        "outcomes must be 'binary', 'non-negative', 'real' or a pair (lowest, highest), "
        f"but is {outcomes!r}."
    )
