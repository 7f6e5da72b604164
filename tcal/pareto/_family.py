"""The fits under all losses that weigh no threshold more than Γ times another.

A parameter is nearly a ratio of two linear functions of the tilt's heights, so its extremes lie at
corners of the box [1, Γ]^K. Corners are fitted on the rungs Γ = 2, 4, 8, …, each from the rung
below. An end at one rung is the most extreme on it or below, and between rungs it follows a
monotone cubic. So ranges and limits nest exactly, whatever trade-offs are asked for.
"""

from functools import cached_property
from itertools import count, product
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from tcal._numerics import ratio
from tcal.core import Array, InputError, Mask, as_count, as_number
from tcal.fitting import Refit, Tilting

Corner: TypeAlias = tuple[bool, ...]
"""Which knots have the height Γ."""

MOST_TRADEOFF = 1024.0
_ALL_CORNERS_UP_TO = 5
_MOST_KNOTS = 50
_SIGNS = np.array([[-1.0], [1.0]])


def check_family(tradeoff: object, knots: object) -> tuple[float, int]:
    if (value := as_number("tradeoff", tradeoff, 0)) < 1 or value > MOST_TRADEOFF:
        raise InputError(
            f"tradeoff is the most by which a loss may weigh one threshold over another. It must "
            f"be from 1 to {MOST_TRADEOFF:,g}, but is {tradeoff!r}."
        )
    return value, as_count("knots", knots, 2, _MOST_KNOTS)


def first_corners(knots: int) -> list[Corner]:
    """All that tilt at all, or with many knots the steps up and down."""
    if knots <= _ALL_CORNERS_UP_TO:
        return list(product((False, True), repeat=knots))[1:-1]
    steps = np.tri(knots, dtype=bool)[:-1]
    return [tuple(each) for each in np.vstack([steps, ~steps]).tolist()]


class Ends(NamedTuple):
    """Each field has two rows: minus the low end of each parameter, and its high end."""

    reach: Array
    limit: Array
    speed: Array
    """The derivative of `reach` in log Γ."""


@attrs.frozen(eq=False, slots=False)
class Family:
    tilting: Tilting
    confidence: float
    _fits: dict[tuple[Corner, float], Refit] = attrs.field(factory=dict, init=False)
    _rungs: dict[int, tuple[list[Corner], Ends]] = attrs.field(factory=dict, init=False)

    def at(self, tradeoff: float) -> tuple[Array, Array]:
        """The estimated range and its confidence limits: two rows each, the low end first."""
        rung, place = divmod(float(np.log2(tradeoff)), 1)
        low = self._rung(int(rung))[1]
        if not place:
            return _SIGNS * low.reach, _SIGNS * low.limit
        high = self._rung(int(rung) + 1)[1]
        rise = (high.reach - low.reach) / np.log(2)
        # Slopes of up to three times the chord's keep the cubic monotone (Fritsch and Carlson).
        first, last = (np.where(rise > 0, ratio(e.speed, rise).clip(0, 3), 1) for e in (low, high))
        share = place**2 * (3 - 2 * place) + place * (1 - place) * (first - place * (first + last))
        with np.errstate(invalid="ignore"):
            growth = np.where(np.isinf(high.limit), np.inf, share * (high.limit - low.limit))
        return _SIGNS * (low.reach + share * rise * np.log(2)), _SIGNS * (low.limit + growth)

    def members(self, tradeoff: float) -> list[Refit]:
        """The plain fit, and the refits at all corners tried, up to this trade-off."""
        found = [self.tilting.plain]
        for rung in range(1, int(np.ceil(np.log2(tradeoff))) + 1):
            found += [self._fit(each, min(2.0**rung, tradeoff)) for each in self._rung(rung)[0]]
        return found

    def breakdown(self) -> Array:
        """The trade-off at which each parameter's limits reach zero."""

        def excluded(tradeoff: float) -> Mask:
            lower, upper = self.at(tradeoff)[1]
            return np.asarray((lower > 0) | (upper < 0))

        found = np.where(excluded(1.0), np.inf, np.where(np.isnan(self._margins[0]), np.nan, 1))
        for rung in count(1):
            if 2.0**rung > MOST_TRADEOFF or not np.isinf(found).any():
                break
            for index in np.flatnonzero(np.isinf(found) & ~excluded(2.0**rung)):
                low, high = 2.0 ** (rung - 1), 2.0**rung
                while high - low > 1e-6 * low:
                    middle = (low + high) / 2
                    low, high = (middle, high) if excluded(middle)[index] else (low, middle)
                found[index] = low
            for key in [key for key in self._fits if key[1] < 2.0**rung]:
                del self._fits[key]  # only the top rung is a start, and each refit is large
        return found

    def _rung(self, rung: int) -> tuple[list[Corner], Ends]:
        if rung not in self._rungs:
            self._rungs[rung] = self._climb(rung) if rung else self._ground()
        return self._rungs[rung]

    def _ground(self) -> tuple[list[Corner], Ends]:
        plain = self.tilting.plain
        speed = np.maximum(_SIGNS[:, :, None] * plain.pulls.T, 0).sum(axis=2)
        reach = _SIGNS * plain.params
        return [], Ends(reach, reach + self._margins, speed)

    def _climb(self, rung: int) -> tuple[list[Corner], Ends]:
        """Go from each extreme to the corner that its derivative points to, until none is new."""
        below, before = self._rung(rung - 1)
        tradeoff, size = 2.0**rung, len(self.tilting.knots)
        corners = dict.fromkeys([*first_corners(size), *below])
        while True:
            fits = [self.tilting.plain, *(self._fit(each, tradeoff) for each in corners)]
            reaches = _SIGNS * np.array([each.params for each in fits])[:, None]
            speeds = (
                _SIGNS * np.array([(e.heights > 1) * e.heights @ e.pulls for e in fits])[:, None]
            )
            best = reaches.argmax(axis=0)
            wanted = [
                tuple((_SIGNS[side, 0] * fits[each].pulls[:, index] > 0).tolist())
                for (side, index), each in np.ndenumerate(best)
            ]
            if not (
                new := [each for each in wanted if 0 < sum(each) < size and each not in corners]
            ):
                break
            corners |= dict.fromkeys(new)
        with np.errstate(invalid="ignore"):
            growth = np.array([ratio(each.errors, fits[0].errors) for each in fits])[:, None]
            limit = np.fmax(np.fmax.reduce(reaches + growth * self._margins), before.limit)
        reach, speed = (np.take_along_axis(each, best[None], 0)[0] for each in (reaches, speeds))
        ends = Ends(
            np.maximum(reach, before.reach), limit, np.where(reach > before.reach, speed, 0)
        )
        return list(corners), ends

    def _fit(self, corner: Corner, tradeoff: float) -> Refit:
        if tradeoff <= 1:
            return self.tilting.plain
        if (corner, tradeoff) not in self._fits:
            start = self._fit(corner, 2.0 ** (np.ceil(np.log2(tradeoff)) - 1))
            heights = np.where(corner, tradeoff, 1.0)
            self._fits[corner, tradeoff] = self.tilting.refit(heights, start)
        return self._fits[corner, tradeoff]

    @cached_property
    def _margins(self) -> Array:
        """Those of the plain interval. A refit's are larger by the ratio of the two sandwiches.

        So they inherit its corrections for leverage, skew and few clusters.
        """
        fit = self.tilting.fit
        return np.asarray(_SIGNS * (fit.confidence_intervals(self.confidence).T - fit.params))
