"""On which sides V is bounded. That is settled before any row is seen."""

from typing import Self

import attrs
import numpy as np

from tcal._data import Outcomes
from tcal._engine import call_or_nan, value_range
from tcal._storage import Record
from tcal.calibration import Direction
from tcal.core import (
    REAL_LINE,
    Array,
    HasValueRange,
    IdentificationFunction,
    Interval,
    domain_of,
    has,
)

SIDES: tuple[Direction, Direction] = ("too high", "too low")
"""A bet on the first loses where V is negative, and one on the second where it is positive."""
_KINDS = ("declared", "found", "none")
_FLAGS = ("from_outcomes", "two_valued", "mirrors")


@attrs.frozen
class Bounds:
    """For each side, whether the most that a bet can lose is "declared", "found" or "none".

    A bound is found where V levels off for far outcomes. Bets use it, but nothing vouches for it.
    `from_outcomes` says that V's extremes lie at the ends of the outcomes, and `two_valued` that V
    takes no other values. `mirrors` says that V lacks a bound, and is zero where z equals y.
    """

    kinds: tuple[str, str]
    from_outcomes: bool
    two_valued: bool
    mirrors: bool

    @classmethod
    def of(cls, functional: IdentificationFunction, outcomes: Outcomes) -> Self:
        within, domain = outcomes.range, domain_of(functional)
        z = _points(within, 0.7)
        z = z[~domain.excludes(z)] if not domain.excludes(z).all() else _points(domain, 0.7)
        ends = np.array([within.lower, within.upper])
        y = np.union1d(ends[np.isfinite(ends)], [] if outcomes.two_valued else _points(within, 0.9))
        values = call_or_nan(functional, z[:, None], y)
        with np.errstate(invalid="ignore"):
            steps = np.diff(values)
        # A V of several columns may run on a long vector by mistake, but not on one number.
        defined = not np.isnan(np.append(values, call_or_nan(functional, z[:1], y[:1]))).any()
        falls, rises = (defined and not (sign * steps > 0).any() for sign in (1, -1))
        from_outcomes = falls or rises or (defined and outcomes.two_valued)

        declared = np.isfinite(_losses(functional, z, None)).all(axis=1)
        found = declared
        if from_outcomes:
            found = np.isfinite(_losses(functional, z, within)).all(axis=1)
            declared = declared | (found & np.isfinite(ends[::-1] if falls else ends))
        high, low = np.select([declared, found], _KINDS[:2], _KINDS[2]).tolist()
        two_valued = defined and found.all() and np.count_nonzero(steps, axis=1).max(initial=0) <= 1
        on_target = call_or_nan(functional, z, z)
        mirrors = not found.all() and (on_target == 0).any() and not (np.abs(on_target) > 0).any()
        return cls((high, low), from_outcomes, bool(two_valued), bool(mirrors))

    @property
    def bounded(self) -> list[bool]:
        return [kind != "none" for kind in self.kinds]

    def losses(self, functional: IdentificationFunction, z: Array, outcomes: Outcomes) -> Array:
        """The greatest −V and the greatest V that each prediction can meet."""
        if not any(self.bounded):
            return np.full((2, len(z)), np.inf)
        return _losses(functional, z, outcomes.range if self.from_outcomes else None)

    def stored(self) -> dict[str, object]:
        flags = {name: getattr(self, name) for name in _FLAGS}
        return {**dict(zip(SIDES, self.kinds, strict=True)), **flags}

    @classmethod
    def restored(cls, stored: Record) -> Self:
        high, low = (stored.text(side, _KINDS) for side in SIDES)
        return cls((high, low), *map(stored.flag, _FLAGS))


def _losses(functional: IdentificationFunction, z: Array, outcomes: Interval | None) -> Array:
    losses = np.full((2, len(z)), np.inf)
    if outcomes is not None or has(functional, HasValueRange):
        low, high = value_range(functional, z, outcomes or REAL_LINE)
        losses[0], losses[1] = -low, high
    return losses


def _points(within: Interval, ratio: float) -> Array:
    """Points of every size inside the interval, ever closer to zero and to its ends."""
    distances = ratio ** np.arange(28 / np.log(ratio), -14 / np.log(ratio), 4)
    origins = np.array([0, within.lower, within.upper])
    origins = origins[np.isfinite(origins)]
    points = np.unique(origins[:, None] + np.concatenate([-distances, distances]))
    inside: Array = points[(points > within.lower) & (points < within.upper)]
    return inside if len(inside) else origins[-1:]
