"""Windows of thresholds, as ranges of the rows in the order of their predictions.

A window must be narrow enough not to average away a point where the model touches the truth, and
as wide as that allows, for power. So each place takes the widest window centred on it whose bias,
judged from the two windows beside it, stays below about two thirds of a standard error. Places
are cells of equal rank, which grow outwards to hold whole groups of tied predictions.
"""

from functools import lru_cache

import attrs
import numpy as np

from tcal.core._arrays import ends_of_ties
from tcal.core._types import Array, Indices, Mask

_GROWTH = 2 ** (1 / 3)
_WIDEST = 1 / 3
_WIDE = 1 / 5
_STARTS_PER_WIDTH = 4
# For a parabola, the second difference of three windows is 9.8 times the middle one's bias, each
# in its own standard errors. At an end, the outer two differ by 2.8 times the first one's bias.
_MOST_BEND = 6.5
_MOST_DRIFT = 2.5
_CLEAR = 2.5


@attrs.frozen(eq=False)
class Ladder:
    """Every window on offer, as a range of cells, and for each cell one window of each width.

    `parts` holds the four edges of the three equal ranges that measure a window's bias. `offsets`
    holds the distance from a cell to the middle of its window, in half-widths, where an end of
    the data forces one. `widths` are shares of all rows, one a row of `choices`.
    """

    cells: int
    starts: Indices
    ends: Indices
    parts: Indices
    choices: Indices
    offsets: Array
    widths: Array

    def widest(self, biased: Mask, cells: Indices) -> Indices:
        """For these cells, the last window before the first that is `biased`."""
        first = len(biased) - np.logical_or.accumulate(biased).sum(axis=0)
        windows: Indices = self.choices[np.maximum(first - 1, 0), cells]
        return windows


@lru_cache(maxsize=8)
def ladder(rows: int, fewest: int) -> Ladder:
    """The windows for so many rows, each with at least `fewest` of them if there are so many."""
    cells = int(max(min(10 * rows ** (1 / 3), rows // 5), 1))
    narrowest = min(-(-fewest * cells // rows), cells)
    widest = max(int(cells * _WIDEST), narrowest)
    steps = int(np.ceil(np.log(widest / narrowest) / np.log(_GROWTH))) + 1
    widths = np.unique(np.geomspace(narrowest, widest, steps).round().astype(int))
    places = np.arange(cells) + 0.5
    starts, ends, parts, choices, offsets = [], [], [], [], []
    count = 0
    for width in widths:
        room = cells - width
        stride = max(width / _STARTS_PER_WIDTH, 1)
        start = np.unique(np.linspace(0, room, int(np.ceil(room / stride)) + 1).round().astype(int))
        ideal = places - width / 2
        choices.append(count + np.searchsorted((start[1:] + start[:-1]) / 2, ideal))
        offsets.append(np.abs(ideal - np.clip(ideal, 0, room)) * 2 / width)
        part = min(width, cells // 3)
        parts.append(np.clip(start - part, 0, cells - 3 * part) + part * np.arange(4)[:, None])
        starts.append(start)
        ends.append(start + width)
        count += len(start)
    return Ladder(
        cells,
        np.concatenate(starts),
        np.concatenate(ends),
        np.hstack(parts),
        np.array(choices),
        np.array(offsets),
        widths / cells,
    )


@attrs.frozen(eq=False)
class Cuts:
    """Positions that split the sorted rows into segments without parting tied predictions.

    The cells a, …, b − 1 lie within the segments below[a], …, above[b] − 1.
    """

    positions: Indices
    below: Indices
    above: Indices

    @classmethod
    def of(cls, ordered: Array, cells: int, tolerance: float) -> "Cuts":
        edges = np.arange(1, cells) * len(ordered) // cells
        before, after = ordered[edges - 1], ordered[edges]
        below = np.concatenate(([0], edges, [len(ordered)]))
        if not len(tied := np.flatnonzero(after - before <= tolerance)):
            return cls(below, np.arange(cells + 1), np.arange(cells + 1))
        above = below.copy()
        below[tied + 1] = np.searchsorted(ordered, after[tied] - tolerance)
        above[tied + 1] = np.searchsorted(ordered, before[tied] + tolerance, side="right")
        positions = np.union1d(below, above)
        return cls(positions, np.searchsorted(positions, below), np.searchsorted(positions, above))


def sums_between(segments: Array, first: Indices, last: Indices) -> Array:
    """Sums over ranges of the last axis. Differences of running sums would lose the small ones."""
    padded = np.concatenate([segments, segments[..., :1]], axis=-1)
    return np.add.reduceat(padded, np.column_stack([first, last]).ravel(), axis=-1)[..., ::2]


@attrs.frozen(eq=False)
class Trend:
    """Running sums over the segments: of weight, of a noise variance, and of some signals.

    The first signal is a residual, and the means of all should be nearly linear across a window.
    """

    totals: Array

    @classmethod
    def of(cls, mass: Array, noise: Array, signals: Array) -> "Trend":
        stacked = np.vstack([mass, noise, signals])
        totals = np.zeros((len(stacked), len(mass) + 1))
        np.cumsum(stacked, axis=1, out=totals[:, 1:])
        return cls(totals)

    def between(self, cuts: Cuts, edges: Indices) -> "_Parts":
        sums = self.totals.take(cuts.above, axis=1).take(edges[1:], axis=1, mode="clip")
        sums -= self.totals.take(cuts.below, axis=1).take(edges[:-1], axis=1, mode="clip")
        inverse = 1 / sums[0]
        sums[1:] *= inverse
        return _Parts(sums[2:], np.abs(sums[1]) * inverse)


@attrs.frozen(eq=False)
class _Parts:
    """The signals' means, by signal, part and window, and the variance of one signal's."""

    means: Array
    variances: Array

    def contrast(self, *factors: float) -> Array:
        """Its length in standard errors, less the one that each further signal adds as noise."""
        weights = np.array(factors, dtype=float)
        sums = weights @ self.means
        squared = np.einsum("ij,ij->j", sums, sums) / (weights**2 @ self.variances)
        return np.asarray(np.sqrt(np.fmax(squared - (len(self.means) - 1), 0)))

    @property
    def crosses_zero(self) -> Mask:
        scores = self.means[0, ::2] / np.sqrt(self.variances[::2])
        return np.asarray((scores.min(axis=0) < -_CLEAR) & (scores.max(axis=0) > _CLEAR))

    def keeps_slope(self, window: int, inwards: int) -> bool:
        """Whether the parabola through three means has, at the outer end, much of their slope."""
        means, variances = self.means[0, ::inwards, window], self.variances[::inwards, window]
        at_end, average = np.array([-2, 3, -1]), (means[2] - means[0]) / 2
        slope = at_end @ means * np.sign(average)
        return bool(slope > _CLEAR * np.sqrt(at_end**2 @ variances) + abs(average) / 2)


def choose_windows(offer: Ladder, cuts: Cuts, trends: list[Trend]) -> tuple[Indices, Indices, Mask]:
    """The first and one past the last segment of each window; the last window holds all rows.

    `trends` holds that of V and, if V is not linear, that of the plain residual. The mask marks
    the windows at an end of the data up to which both clearly keep their slope.
    """
    ends = np.array([0, offer.cells - 1])
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [trend.between(cuts, offer.parts) for trend in trends]
        bends = np.array([each.contrast(1, -2, 1) for each in parts])
        drifts = np.array([each.contrast(1, 0, -1) for each in parts])
        if len(parts) > 1:
            # A bounded V bends at a steep crossing and flattens around a tangent. The residual
            # does neither, so at a crossing it has the last word unless it is much noisier.
            bends[0, parts[0].crosses_zero & (drifts[1] > 0.7 * drifts[0])] = 0
        quarters = np.arange(5)[:, None] * offer.cells // 4
        wiggle = max(trend.between(cuts, quarters).contrast(1, -3, 3, -1)[0] for trend in trends)
        bent = _too_bent(offer, bends.max(axis=0).take(offer.choices), wiggle)
        drifting = drifts.max(axis=0).take(offer.choices) * offer.offsets > _MOST_DRIFT
        left, right = offer.widest(bent[:, ends], ends)
        steep_left = all(each.keeps_slope(left, 1) for each in parts)
        steep_right = all(each.keeps_slope(right, -1) for each in parts)
    chosen = offer.widest(bent | drifting, np.arange(offer.cells))
    span = len(cuts.positions)
    keys = np.sort(cuts.below[offer.starts[chosen]] * span + cuts.above[offer.ends[chosen]])
    first, last = np.divmod(
        np.append(keys[ends_of_ties(keys * 1.0) & (keys != span - 1)], span - 1), span
    )
    return first, last, ((first == 0) & steep_left) | ((last == span - 1) & steep_right)


def _too_bent(offer: Ladder, bends: Array, wiggle: float) -> Mask:
    """By width and cell. Wide windows have neighbours too far off to trust, so more is asked."""
    bent = bends > _MOST_BEND
    bent[2:] |= (bends[:-2] > _MOST_BEND / 2) & (offer.widths[2:, None] > _WIDE / 3)
    bent[(offer.widths > _WIDE) & (wiggle * (4 * offer.widths) ** 3.5 > _MOST_BEND)] = True
    return bent
