"""Windows of thresholds, as ranges of the rows in the order of their predictions.

A window must be narrow enough not to average away a point where the model touches the truth, and
as wide as that allows, for power. So each place takes the widest window centred on it whose bias,
judged from the two windows beside it, stays below about two thirds of a standard error. Places
are cells of equal rank, which grow outwards to hold whole groups of tied predictions.

Each further rule has a name, and a case in tests/pareto/test_window_rules.py that fails without it.
"""

from functools import lru_cache

import attrs
import numpy as np

from tcal._inference import around_ties
from tcal.core import Array, Indices, Mask
from tcal.pareto._trend import Parts, Trend, bends_of

_GROWTH = 2 ** (1 / 3)
_WIDEST = 1 / 3
_WIDE = 1 / 5
_STARTS_PER_WIDTH = 4
# For a parabola, the second difference of three windows is 9.8 times the middle one's bias, each
# in its own standard errors. At an end, the outer two differ by 2.8 times the first one's bias.
_MOST_BEND = 6.5
_MOST_DRIFT = 2.5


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
        below, above = around_ties(ordered, cells, tolerance)
        positions = np.union1d(below, above)
        return cls(positions, np.searchsorted(positions, below), np.searchsorted(positions, above))

    def around(self, edges: Indices) -> tuple[Indices, Indices]:
        """The ranges of segments that hold the cells from each row of `edges` to the next."""
        return self.below[edges[:-1]], self.above[edges[1:]]

    @property
    def outer_rows(self) -> Indices:
        """The first and the last row of one segment after another."""
        return np.column_stack([self.positions[:-1], self.positions[1:] - 1]).ravel()


@attrs.frozen(eq=False)
class Layout:
    """The windows on offer over one set of segments, which many parameters may share."""

    offer: Ladder
    cuts: Cuts

    def matches(self, other: "Layout") -> bool:
        mine, theirs = ((c.positions, c.below, c.above) for c in (self.cuts, other.cuts))
        return self.offer is other.offer and all(map(np.array_equal, mine, theirs))

    def choose(self, trends: list[Trend]) -> tuple[Indices, Indices, Indices, Mask]:
        """Each window's parameter, its first segment, one past its last, and whether it is steep.

        A parameter's last window holds all rows. `trends` holds that of V and, if V is not linear,
        that of the plain residual. A steep window lies at an end of the data up to which both
        clearly keep their slope.
        """
        offer, cuts = self.offer, self.cuts
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            biased = self._too_bent(trends)
            left, right = (self._at_end(trends, biased, end) for end in (0, -1))
        windows = offer.choices.take(
            _widest(biased).T * offer.cells + np.arange(offer.cells), mode="clip"
        )
        span = len(cuts.positions)
        keys = (cuts.below[offer.starts] * span + cuts.above[offer.ends]).take(windows)
        whole = span * span
        keys[keys == span - 1] = whole
        keys = np.sort(np.column_stack([keys, np.full(len(keys), whole)]))
        distinct = np.ones(keys.shape, dtype=bool)
        distinct[:, 1:] = keys[:, 1:] != keys[:, :-1]
        owners, keys = np.nonzero(distinct)[0], keys[distinct]
        keys[keys == whole] = span - 1
        first, last = np.divmod(keys, span)
        steep = ((first == 0) & left[owners]) | ((last == span - 1) & right[owners])
        return owners, first, last, steep

    def _parts(self, trends: list[Trend], edges: Indices) -> list[Parts]:
        return [trend.between(*self.cuts.around(edges)) for trend in trends]

    def _too_bent(self, trends: list[Trend]) -> Mask:
        """By width and cell. Wide windows have neighbours too far off to trust, so ask more."""
        offer = self.offer
        bends, *of_residual = bends_of(trends, *self.cuts.around(offer.parts))
        if of_residual:
            # The residual's say and the crossing rule.
            # A bounded V bends at a steep crossing and flattens around a tangent. The residual
            # does neither, so at a crossing it has the last word unless it is much noisier.
            suspects = np.flatnonzero((bends > _MOST_BEND / 2).any(axis=1))
            of_v, plain = self._parts(trends, offer.parts[:, suspects])
            clearer = plain.contrast(1, 0, -1) > 0.7 * of_v.contrast(1, 0, -1)
            bends[suspects] = np.where(of_v.crosses_zero & clearer, 0, bends[suspects])
            bends = np.maximum(bends, of_residual[0])
        bent: Mask = (bends > _MOST_BEND).take(offer.choices, axis=0)
        # The wide rule: a wave can cancel over wide neighbours, but shows two widths down.
        wide = max(int(np.searchsorted(offer.widths, _WIDE / 3, side="right")), 2)
        bent[wide:] |= (bends > _MOST_BEND / 2).take(offer.choices[wide - 2 : -2], axis=0)
        # The wiggle rule: a cubic has no bend at its centre. Its bias in standard errors grows as
        # the width to the power 3.5, from the third difference of the four quarters.
        quarters = self._parts(trends, np.arange(5)[:, None] * offer.cells // 4)
        wiggle = np.max([each.contrast(1, -3, 3, -1) for each in quarters], axis=0)
        widest = int(np.searchsorted(offer.widths, _WIDE, side="right"))
        bent[widest:] |= wiggle * (4 * offer.widths[widest:, None, None]) ** 3.5 > _MOST_BEND
        return bent

    def _at_end(self, trends: list[Trend], biased: Mask, end: int) -> Mask:
        """Whether the trends keep their slope up to one end. Adds its drift to `biased`."""
        offer, inwards = self.offer, 1 if end == 0 else -1
        parts = self._parts(trends, offer.parts[:, offer.choices[:, end]])
        keeps = np.all([each.keeps_slope(inwards) for each in parts], axis=0)
        steep: Mask = keeps[_widest(biased[:, [end]])[0], np.arange(keeps.shape[1])]
        # The drift rule: at an end a window cannot be centred, so a slope biases it too.
        drifts = np.max([each.contrast(1, 0, -1) for each in parts], axis=0)
        near = slice(offer.cells // 2) if end == 0 else slice(offer.cells - offer.cells // 2, None)
        biased[:, near] |= offer.offsets[:, near, None] > _MOST_DRIFT / drifts[:, None]
        return steep


def _widest(biased: Mask) -> Indices:
    """For each cell and parameter, the last width before the first that is `biased`."""
    countdown = np.arange(len(biased), 0, -1, dtype=np.uint8)[:, None, None]
    first = len(biased) - (biased * countdown).max(axis=0).astype(np.intp)
    return np.asarray(np.maximum(first - 1, 0))
