"""The bets that a monitor places. A saved monitor keeps its own, in later releases too."""

from typing import Self

import attrs
import numpy as np

from tcal._storage import Record
from tcal.core import Array

INSTRUMENTS = ("too high", "too low", "too extreme", "too timid", "as last row", "as recent rows")
"""What a bet expects of the next prediction. `Bettor` gives each its number for every row."""
RECENT = 16
_LONGEST_ROUND = 64
_COUNTS = ("reserve_rows", "round_rows", "memory", "caution")


@attrs.frozen(eq=False)
class Bets:
    """One bet for each of `sizes`: the error it suits, in standard deviations of one row."""

    instrument: str
    sizes: Array
    shares: Array


@attrs.frozen(eq=False)
class Plan:
    """How a capital of one is spread over bets and starting times.

    `reserve` is held back at first. Some of it joins the bets every `round_rows` rows, so that
    reserve/√(1 + rows/`reserve_rows`) is left. Scales come from the last `memory` to 2·`memory`
    informative rows. Where V has no bound, stakes reach half their size after `caution` such rows,
    and the rows remembered are charged for `unseen` times their worst loss less their best gain.
    """

    bets: tuple[Bets, ...]
    reserve: float = 0.6
    reserve_rows: int = 500
    round_rows: int = 32
    memory: int = 1024
    caution: int = 50
    unseen: float = 4.0

    @classmethod
    def standard(cls) -> Self:
        # With sizes a factor 2.5 apart, one of them grows at 80% of the best rate.
        sizes = np.array([2, 0.8, 0.32, 0.128, 0.05, 0.02, 0.008, 0.003])
        worth = np.array([2, 4, 4, 4, 3, 1, 1, 1])
        shift, slope, runs = (0.3, slice(8)), (0.1, slice(1, 7)), (0.1, slice(1, 5))
        parts = zip(INSTRUMENTS, (shift, shift, slope, slope, runs, runs), strict=True)
        return cls(
            tuple(
                Bets(name, sizes[some], share * worth[some] / worth[some].sum())
                for name, (share, some) in parts
            )
        )

    @property
    def shares(self) -> Array:
        return np.concatenate([bets.shares for bets in self.bets])

    def unspent(self, rounds: Array) -> Array:
        """The reserve that is left during these rounds, counted from 0."""
        return self.reserve / np.sqrt(1 + rounds * self.round_rows / self.reserve_rows)

    def stored(self) -> dict[str, object]:
        return {
            "bets": [
                {"instrument": bets.instrument, "sizes": bets.sizes, "shares": bets.shares}
                for bets in self.bets
            ],
            **{key: getattr(self, key) for key in ("reserve", *_COUNTS, "unseen")},
        }

    @classmethod
    def restored(cls, stored: Record) -> Self:
        bets = []
        for each in stored.records("bets"):
            sizes = each.numbers("sizes", finite=True)
            shares = each.numbers("shares", sizes.shape, finite=True)
            each.require((sizes > 0).all() and (shares > 0).all(), "sizes", "must be positive")
            bets.append(Bets(each.text("instrument", INSTRUMENTS), sizes, shares))
        counts = {key: stored.integer(key, 1) for key in _COUNTS}
        reserve, unseen = (stored.number(key, finite=True) for key in ("reserve", "unseen"))
        plan = cls(tuple(bets), reserve=reserve, unseen=unseen, **counts)
        stored.require(bets and np.isclose(plan.shares.sum(), 1), "bets", "must share one unit")
        stored.require(0 <= plan.reserve < 1, "reserve", "must be a share")
        stored.require(plan.round_rows <= _LONGEST_ROUND, "round_rows", "is too large")
        return plan
