"""Betting against calibration.

If X = ±w·V has no positive mean given the past, and λ ≥ 0 is chosen before the outcome so that
λ·X ≥ −1, then ∏(1 + λ·X) is a non-negative supermartingale. So is a mixture over bets and starting
times, and by Ville's inequality it ever reaches 1/α with a chance of at most α.

A bet of size θ on the instrument g stakes λ = |g|/(σ/θ + |g|·b) on the side that g's sign names.
σ is the scale of X, and b the most that X can lose. Without a bound, b is the largest size seen,
enlarged while there are few, and λ·X is cut off at ±1. Only that cut makes such a side inexact.
Skewed outcomes hide much of their mean beyond the worst loss seen, so X is lowered to allow for it.
"""

from typing import Self

import attrs
import numpy as np

from tcal._storage import Record
from tcal.core import Array, Mask
from tcal.monitoring._bounds import Bounds
from tcal.monitoring._plan import INSTRUMENTS, RECENT, Plan
from tcal.monitoring._scores import Scores
from tcal.monitoring._window import running, windowed

_SUMS = ("rows", "variance", "w", "w*z", "w*z^2")
_PEAKS = ("w", "size", "gain if too high", "gain if too low")
# Giving up wealth never harms validity, and these keep a round's product finite.
_MOST_GROWTH, _MOST_CAPITAL = 1e3, 1e100
_FARTHEST_PREDICTION = 3.0


@attrs.frozen(eq=False)
class Play:
    """The `evidence` after each row, and whether its prediction was among the `larger` ones."""

    evidence: Array
    larger: Mask
    _wealth: Array

    def leader(self, plan: Plan, row: int) -> str:
        """The instrument whose bets hold most after this row."""
        ends = np.cumsum([len(bets.sizes) for bets in plan.bets])
        held = [each.sum() for each in np.split(self._wealth[:, row], ends[:-1])]
        return plan.bets[int(np.argmax(held))].instrument


@attrs.frozen(eq=False)
class Bettor:
    """Each bet's `capital` when the round began and its `growth` since, and what sets stakes."""

    rows: int
    informative: float
    era: int
    capital: Array
    growth: Array
    sums: Array
    peaks: Array
    recent: Array

    @classmethod
    def fresh(cls, plan: Plan) -> Self:
        capital = (1 - plan.reserve) * plan.shares
        sums, peaks = np.zeros((2, len(_SUMS))), np.zeros((2, len(_PEAKS)))
        return cls(0, 0.0, 0, capital, np.ones(len(capital)), sums, peaks, np.zeros(RECENT))

    def after(self, plan: Plan, bounds: Bounds, scores: Scores) -> tuple["Bettor", Play]:
        counts = running(np.add, np.array(self.informative), scores.informative)
        eras = np.concatenate([[self.era], (counts[:-1] / plan.memory).astype(int)])
        turns = np.flatnonzero(eras[1:] != eras[:-1])
        sums, held_sums = windowed(np.add, self.sums, _summands(bounds, scores), turns)
        extremes = np.vstack([scores.weights, scores.sizes, scores.gains])
        peaks, held_peaks = windowed(np.maximum, self.peaks, extremes, turns)
        errors = np.concatenate([self.recent, scores.errors])

        with np.errstate(all="ignore"):
            # A two-valued V's variance is known beforehand, so the row's own counts.
            seen, variance = sums[:2, 1:] if bounds.two_valued else sums[:2, :-1]
            scale = np.sqrt(variance / np.maximum(seen, 1))
            instruments = _instruments(scores.z, sums[2:, 1:], errors, scale)
            gains, risks = _terms(plan, bounds, scores, peaks, sums[0, :-1], counts[:-1])
            factors = _factors(plan, bounds, instruments, gains, risks, scale)
        wealth, evidence, capital, growth = self._compounded(plan, factors)
        moved = Bettor(
            self.rows + len(scores),
            float(counts[-1]),
            int(eras[-1]),
            capital,
            growth,
            held_sums,
            held_peaks,
            errors[-RECENT:].copy(),
        )
        return moved, Play(evidence, instruments["too extreme"] > 0, wealth)

    def _compounded(self, plan: Plan, factors: Array) -> tuple[Array, Array, Array, Array]:
        """Each bet's wealth and the evidence after every row; and the new capital and growth."""
        (count, length), width = factors.shape, plan.round_rows
        first, played = divmod(self.rows, width)
        rounds = (played + length) // width + 1
        # Padded with ones to whole rounds, after the growth that the first has had.
        grown = np.ones((count, rounds * width))
        grown[:, played : played + length] = factors
        grown[:, 0] *= self.growth
        by_round = grown.reshape(count, rounds, width)
        np.multiply.accumulate(by_round, axis=2, out=by_round)
        ends = by_round[:, :, -1].T.copy()

        unspent = plan.unspent(first + np.arange(rounds, dtype=float))
        capital = np.vstack([self.capital, np.outer(unspent[:-1] - unspent[1:], plan.shares)])
        for opening, growth, following in zip(capital, ends, capital[1:], strict=False):
            following += np.minimum(opening * growth, _MOST_CAPITAL)
        by_round *= capital.T[:, :, None]
        evidence = (by_round.sum(axis=0) + unspent[:, None]).ravel()
        own = slice(played, played + length)
        return grown[:, own], evidence[own], capital[-1].copy(), ends[-1].copy()

    def stored(self) -> dict[str, object]:
        return {
            "rows": self.rows,
            "informative": self.informative,
            "era": self.era,
            "capital": self.capital,
            "growth": self.growth,
            "sums": dict(zip(_SUMS, self.sums.T, strict=True)),
            "peaks": dict(zip(_PEAKS, self.peaks.T, strict=True)),
            "recent": self.recent,
        }

    @classmethod
    def restored(cls, stored: Record, plan: Plan) -> Self:
        def eras(key: str, names: tuple[str, ...]) -> Array:
            return np.column_stack([stored.record(key).numbers(name, (2,)) for name in names])

        return cls(
            stored.integer("rows"),
            stored.number("informative", finite=True),
            stored.integer("era"),
            stored.numbers("capital", plan.shares.shape, finite=True),
            stored.numbers("growth", plan.shares.shape, finite=True),
            eras("sums", _SUMS),
            eras("peaks", _PEAKS),
            stored.numbers("recent", (RECENT,), finite=True),
        )


def _summands(bounds: Bounds, scores: Scores) -> Array:
    w, z = scores.weights, scores.z
    if bounds.two_valued:
        variance = w * w * np.nan_to_num(scores.losses, posinf=0).prod(axis=0)
    else:
        variance = scores.errors * scores.errors
    return np.stack([np.ones(len(w)), variance, w, w * z, w * z * z])


def _instruments(z: Array, moments: Array, errors: Array, scale: Array) -> dict[str, Array]:
    """Numbers known before each outcome, with a scale of about one."""
    mean, square = moments[1:] / moments[0]
    spread = np.sqrt(square - mean * mean)
    rank = np.where(spread > 1e-7 * np.abs(mean), (z - mean) / spread, 0)
    rank = rank.clip(-_FARTHEST_PREDICTION, _FARTHEST_PREDICTION)
    last, recent = errors[RECENT - 1 : -1], errors[:-1]
    for doubling in range(RECENT.bit_length() - 1):
        recent = recent[2**doubling :] + recent[: -(2**doubling)]
    unit = np.where(scale > 0, 1 / scale, 0)
    ones = np.ones(len(z))
    numbers = (ones, -ones, rank, -rank, unit * last, unit * recent / RECENT**0.5)
    return dict(zip(INSTRUMENTS, numbers, strict=True))


def _terms(
    plan: Plan, bounds: Bounds, scores: Scores, peaks: Array, seen: Array, informative: Array
) -> tuple[Array, Array]:
    """X and b on each side. X is zero in the rows that the side sits out."""
    # With one b for light and heavy rows, stakes are proportional to the weights.
    heaviest, before = peaks[0, 1:], peaks[:, :-1]
    gains, risks = scores.gains.copy(), heaviest * scores.losses
    guess = before[1] * np.maximum(heaviest / before[0], 1) * (1 + plan.caution / informative)
    for side, bounded in enumerate(bounds.bounded):
        if not bounded:
            risks[side] = np.where(informative > 0, guess, np.inf)
            # One side's best gain is the other's worst loss. Equal tails lose equally to the cut.
            gains[side] -= plan.unseen * np.maximum(before[3 - side] - before[2 + side], 0) / seen
        elif not bounds.two_valued:
            # Until the side has won once, σ may miss rare events and be far too small.
            risks[side, before[2 + side] <= 0] = np.inf
    plays = np.isfinite(risks)
    return np.where(plays, gains, 0), np.where(plays, risks, 0)


def _factors(
    plan: Plan,
    bounds: Bounds,
    instruments: dict[str, Array],
    gains: Array,
    risks: Array,
    scale: Array,
) -> Array:
    """1 + λ·X for each bet and row."""
    factors = np.empty((len(plan.shares), len(scale)))
    ceilings = [_MOST_GROWTH if bounded else 2.0 for bounded in bounds.bounded]
    scale, start = np.maximum(scale, 1e-300), 0
    for bets in plan.bets:
        instrument = instruments[bets.instrument]
        high, strength = instrument > 0, np.abs(instrument)
        own = factors[start : (start := start + len(bets.sizes))]
        np.multiply.outer(1 / bets.sizes, scale, out=own)
        own += strength * np.where(high, *risks)
        np.divide(strength * np.where(high, *gains), own, out=own)
        own += 1
        np.fmax(own, 0, out=own)
        np.minimum(own, np.where(high, *ceilings), out=own)
    return factors
