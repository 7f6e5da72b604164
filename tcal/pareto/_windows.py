"""Windows of thresholds, as ranges of the rows in the order of their predictions.

A window must be narrow enough not to average away a point where the model touches the truth, and
as wide as that allows, for power. So each place takes the widest window centred on it whose bias,
judged from the two windows beside it, stays below about two thirds of a standard error. Places
are cells of equal rank, which grow outwards to hold whole groups of tied predictions.
"""

from functools import lru_cache

import attrs
import numpy as np

from tcal.core._types import Array, Indices, Mask

_GROWTH = 2 ** (1 / 3)
_WIDEST = 1 / 3
_WIDE = 1 / 5
_STARTS_PER_WIDTH = 4
# For a parabola, the second difference of three windows is 9.8 times the middle one's bias, each
# in its own standard errors. At an end, the outer two differ by 2.8 times the first one's bias.
_MOST_BEND = 6.5
_MOST_DRIFT = 2.5
_CLEAR_SLOPE = 2.5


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
        first = np.where(biased.any(axis=0), biased.argmax(axis=0), len(biased))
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


def choose_windows(
    offer: Ladder, cuts: Cuts, mass: Array, signals: Array, noise: Array
) -> tuple[Indices, Indices, Mask]:
    """The first and one past the last segment of each window; the last window holds all rows.

    Each segment has a weight `mass`, sums `signals` whose means should be nearly linear across a
    window, and the variance `noise` of one such sum. The first signal is V. The mask marks the
    windows at an end of the data up to which the mean of V clearly keeps its slope.
    """
    totals = np.zeros((len(signals) + 2, len(mass) + 1))
    np.cumsum(np.vstack([mass, noise, signals]), axis=1, out=totals[:, 1:])
    ends = np.array([0, offer.cells - 1])
    with np.errstate(invalid="ignore", divide="ignore"):
        means, variances = _part_means(totals, cuts, offer.parts)
        bent = (_contrast(means, variances, [1, -2, 1]) > _MOST_BEND)[offer.choices]
        # Wide windows have no neighbours to show an inflection, so the whole range must.
        quarters = _part_means(totals, cuts, np.arange(5)[:, None] * offer.cells // 4)
        wiggle = _contrast(*quarters, [1, -3, 3, -1]) * (4 * offer.widths) ** 3.5
        bent[(offer.widths > _WIDE) & (wiggle > _MOST_BEND)] = True
        drifting = _contrast(means, variances, [1, 0, -1])[offer.choices] * offer.offsets
        left, right = offer.widest(bent[:, ends], ends)
        steep_left = _keeps_slope(means[0, :, left], variances[:, left])
        steep_right = _keeps_slope(means[0, ::-1, right], variances[::-1, right])
    chosen = offer.widest(bent | (drifting > _MOST_DRIFT), np.arange(offer.cells))
    span = len(cuts.positions)
    keys = np.unique(cuts.below[offer.starts[chosen]] * span + cuts.above[offer.ends[chosen]])
    first, last = np.divmod(np.append(keys[keys != span - 1], span - 1), span)
    return first, last, ((first == 0) & steep_left) | ((last == span - 1) & steep_right)


def _part_means(totals: Array, cuts: Cuts, edges: Indices) -> tuple[Array, Array]:
    """The signals' means between consecutive edges, and the variance of one."""
    sums = totals.take(cuts.above[edges[1:]], axis=1)
    sums -= totals.take(cuts.below[edges[:-1]], axis=1)
    return sums[2:] / sums[0], np.maximum(sums[1], 0) / sums[0] ** 2


def _contrast(means: Array, variances: Array, factors: list[int]) -> Array:
    """Its length in standard errors, less the one that each further signal adds as noise."""
    weights = np.array(factors, dtype=float)
    squared = np.square(weights @ means).sum(axis=0) / (weights**2 @ variances)
    lengths: Array = np.sqrt(squared - (len(means) - 1))
    return lengths


def _keeps_slope(means: Array, variances: Array) -> bool:
    """Whether the parabola through three means has, at the outer end, clearly their own slope."""
    at_end = np.array([-2, 3, -1])
    average = (means[2] - means[0]) / 2
    slope = at_end @ means * np.sign(average)
    return bool(slope > _CLEAR_SLOPE * np.sqrt(at_end**2 @ variances) + abs(average) / 2)
