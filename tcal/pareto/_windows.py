"""Windows of thresholds, as ranges of the rows in the order of their predictions.

A window must be narrow enough not to average away a point where the model touches the truth, and
as wide as that allows, for power. So each place takes the widest window centred on it whose bias,
judged from the two windows beside it, stays below about two thirds of a standard error. Places
are cells of equal rank, which grow outwards to hold whole groups of tied predictions.
"""

from functools import lru_cache

import attrs
import numpy as np

from tcal.core._types import Array, Indices

_GROWTH = 2 ** (1 / 3)
_WIDEST = 1 / 5
_STARTS_PER_WIDTH = 4
# For a parabola, the second difference of three windows is 9.8 times the middle one's bias, each
# in its own standard errors. At an edge, the difference of two is 1.4 times the bias.
_MOST_BEND = 6.5
_MOST_EDGE_DRIFT = 2.5


@attrs.frozen(eq=False)
class Ladder:
    """Every window on offer, as a range of cells, and for each cell one window of each width.

    `parts` holds the four edges of the three equal ranges that measure a window's bias. `offsets`
    holds the distance from a cell to the middle of its window, in half-widths, where an end of
    the data forces one.
    """

    cells: int
    starts: Indices
    ends: Indices
    parts: Indices
    choices: Indices
    offsets: Array

    def choose(self, bend: Array, drift: Array) -> Indices:
        """For each cell, the last window before the first that is too biased."""
        biased = (bend > _MOST_BEND)[self.choices]
        biased |= drift[self.choices] * self.offsets > _MOST_EDGE_DRIFT
        first = np.where(biased.any(axis=0), biased.argmax(axis=0), len(biased))
        return np.unique(self.choices[np.maximum(first - 1, 0), np.arange(self.cells)])


@lru_cache(maxsize=8)
def ladder(rows: int, fewest: int) -> Ladder:
    """The windows for so many rows, each with at least `fewest` of them if there are so many."""
    cells = int(max(min(10 * rows ** (1 / 3), rows // 5), 1))
    narrowest = min(-(-fewest * cells // rows), cells)
    widest = max(int(cells * _WIDEST), narrowest)
    steps = int(np.ceil(np.log(widest / narrowest) / np.log(_GROWTH))) + 1
    places = np.arange(cells) + 0.5
    starts, ends, parts, choices, offsets = [], [], [], [], []
    count = 0
    for width in np.unique(np.geomspace(narrowest, widest, steps).round().astype(int)):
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
        below = np.searchsorted(ordered, ordered[edges] - tolerance)
        above = np.searchsorted(ordered, ordered[edges - 1] + tolerance, side="right")
        below, above = (np.concatenate(([0], each, [len(ordered)])) for each in (below, above))
        positions = np.union1d(below, above)
        return cls(positions, np.searchsorted(positions, below), np.searchsorted(positions, above))


def sums_between(segments: Array, first: Indices, last: Indices) -> Array:
    """Sums over ranges of the last axis. Differences of running sums would lose the small ones."""
    padded = np.concatenate([segments, segments[..., :1]], axis=-1)
    return np.add.reduceat(padded, np.column_stack([first, last]).ravel(), axis=-1)[..., ::2]


def choose_windows(
    offer: Ladder, cuts: Cuts, mass: Array, signals: Array, noise: Array
) -> tuple[Indices, Indices]:
    """The first and one past the last segment of each window; the last window holds all rows.

    Each segment has a weight `mass`, sums `signals` whose means should be nearly linear across a
    window, and the variance `noise` of one such sum.
    """
    totals = np.zeros((len(signals) + 2, len(mass) + 1))
    np.cumsum(np.vstack([mass, noise, signals]), axis=1, out=totals[:, 1:])
    sums = totals.take(cuts.above[offer.parts[1:]], axis=1)
    sums -= totals.take(cuts.below[offer.parts[:-1]], axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        left, middle, right = np.maximum(sums[1], 0) / sums[0] ** 2
        means = sums[2:] / sums[0]
        second = np.square(means[:, 0] - 2 * means[:, 1] + means[:, 2]).sum(axis=0)
        first = np.square(means[:, 2] - means[:, 0]).sum(axis=0)
        # All signals but the first are usually pure noise, which adds about one each.
        bend = np.sqrt(second / (left + 4 * middle + right) - (len(signals) - 1))
        drift = np.sqrt(first / (left + right) - (len(signals) - 1))
    chosen = offer.choose(bend, np.minimum(drift, 1e100))
    span = len(cuts.positions)
    keys = np.unique(cuts.below[offer.starts[chosen]] * span + cuts.above[offer.ends[chosen]])
    starts, ends = np.divmod(np.append(keys[keys != span - 1], span - 1), span)
    return starts, ends
