"""The search for boxes of rows, set by one feature or two, whose scores do not add up to zero.

The level is shared out among all boxes before the outcomes are seen. A box's p-value is its tail
area over its share, so it is valid however the box was picked. Tables of sums by bin, which give
every box at once, therefore need only propose a few boxes, and `Subsets` judges those.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations, islice
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._inference import Subsets, sum_by
from tcal.calibration._binned import Binned
from tcal.calibration._choices import Choices, subset_costs
from tcal.core import Array, Indices, Mask

Box: TypeAlias = dict[int, Mask]
"""The chosen bins of some features, by the features' positions."""

_SHARE_BY_FEATURES = (0.1, 0.3, 0.6)
"""Of the level: for all rows together, for boxes of one feature, and for boxes of two."""
_BINS_IN_PAIRS = 16
_TYPICAL_SCORE = (0.0, 3.5, 5.0)
"""About what a box of so many features needs. Below that, the costs stay at their value there."""
_PROPOSED, _PROPOSED_ROUGHLY = 5, 32
"""The tables know nothing of dependence or of a fit, which makes their order rougher."""
_TINY = 1e-20


class Finding(NamedTuple):
    box: Box
    score: float
    """A normal score, positive where the predictions are too high."""
    surprise: float
    """Minus the logarithm of the expected number of boxes that chance would make as strong."""

    @property
    def pvalue(self) -> float:
        return -math.expm1(-math.exp(min(-self.surprise, 700)))


def rows_in(box: Box, features: Sequence[Binned], count: int) -> Mask:
    inside = np.ones(count, bool)
    for which, chosen in box.items():
        codes, held = features[which].codes, np.flatnonzero(chosen).tolist()
        if held[-1] - held[0] < len(held):  # comparing is far quicker than looking up
            inside &= (held[0] <= codes) & (codes <= held[-1])
        else:
            inside &= chosen.take(codes)
    return inside


@attrs.frozen(eq=False)
class Tally:
    """What a table sums for a rough normal score: the scores' two limits, then their variances.

    Tables of two sets of rows add up. Columns that are one object are summed once.
    """

    columns: Sequence[Array]
    """Left and right limits, the working variance and the sandwich."""
    sizes: tuple[float, float]
    """The pooled size κ of the rare negative and of the rare positive scores."""
    rows: float | None
    """The effective number of rows, over which the variances add up to one. None if the sandwich
    is centred already."""

    @classmethod
    def of(cls, scores: Subsets) -> "Tally":
        variance, third = scores.spread.variance, scores.spread.third[0]
        sizes = -float(np.minimum(third, 0).sum()), float(np.maximum(third, 0).sum())
        own = variance if scores.spread.own is None else scores.residuals**2
        rows = 1 / max(float(variance @ variance), 1 / len(variance))
        return cls((scores.left, scores.right, variance, own), sizes, rows)

    @classmethod
    def around(cls, scores: Subsets, inside: Mask) -> "Tally":
        """With one sandwich, centred for these rows, by which boxes near them can be compared."""
        tally = cls.of(scores)
        if scores.spread.own is None:
            return tally
        return cls((*tally.columns[:3], scores.without([inside]).residuals ** 2), tally.sizes, None)

    def take(self, rows: Indices) -> "Tally":
        return attrs.evolve(self, columns=each_once(lambda each: each.take(rows), self.columns))

    def rough(self, left: Array, right: Array, variance: Array, own: Array) -> Array:
        """The signed square of the normal score, from sums of the columns."""
        sums = left if left is right else np.minimum(np.maximum(left, 0), right)
        growth = np.maximum(sums * (self.sizes[1] / 3), sums * (-self.sizes[0] / 3))
        squares = sums * sums
        scores = squares / (np.abs(variance) + growth + _TINY)
        if self.rows is None:
            np.minimum(scores, squares / (np.abs(own) + _TINY), out=scores)
        elif own is not variance:
            # Student's t for m rows has the normal score whose square is about −m·log(1 − R²).
            rows = np.maximum(variance * self.rows, 1)
            explained = np.minimum(squares / (rows * np.maximum(own - 2 * growth, _TINY)), 0.9999)
            np.minimum(scores, (1 - rows) * np.log(1 - explained), out=scores)
        return np.asarray(np.copysign(scores, sums))


def sums_of(columns: Sequence[Array], codes: Indices, count: int) -> list[Array]:
    return each_once(lambda column: sum_by(codes, column, count), columns)


def each_once(function: Callable[[Array], Any], arrays: Sequence[Array]) -> list[Array]:
    results = {key: function(array) for key, array in {id(a): a for a in arrays}.items()}
    return [results[id(array)] for array in arrays]


@attrs.frozen(eq=False)
class _Axis:
    """A feature's choices, with each row's coarse bin. Without them, any set of levels may be."""

    feature: int
    codes: NDArray[np.integer]
    choices: Choices | None
    costs: Array

    @property
    def bins(self) -> int:
        return len(self.costs) + 1 if self.choices is None else self.choices.bins


class _Proposal(NamedTuple):
    rough: float
    axes: tuple[_Axis, ...]
    places: tuple[int, ...]
    box: Box


@attrs.frozen(eq=False)
class Search:
    scores: Subsets
    features: Sequence[Binned]
    tally: Tally
    _tables: dict[tuple[_Axis, ...], list[Array]]
    _costs: Array
    """Of the choice of no feature, of one and of a pair."""

    @classmethod
    def of(cls, scores: Subsets, features: Sequence[Binned]) -> "Search":
        """Each of the `features` has two bins or more."""
        # A box of a few rows can show nothing, so a small sample gets a coarser grid.
        bins = min(max(math.isqrt(len(scores.left)) // 3, 2), _BINS_IN_PAIRS)
        alone = [(_axis(k, feature, 1, 2 * bins),) for k, feature in enumerate(features)]
        pairs = list(combinations((_axis(k, f, 2, bins) for k, f in enumerate(features)), 2))
        tally, counts = Tally.of(scores), np.array([1, len(alone), len(pairs)])
        tables = _tabulated(tally.columns, [*alone, *pairs])
        shares = np.array(_SHARE_BY_FEATURES) / (_SHARE_BY_FEATURES @ np.minimum(counts, 1))
        return cls(scores, features, tally, tables, np.log(np.maximum(counts, 1) / shares))

    def strongest(self, rest: Subsets | None = None) -> Finding:
        """With the `rest` of the scores that earlier boxes leave, a box must show in both."""
        proposals = sorted(self._proposals(rest), key=lambda proposal: -proposal.rough)
        most = _PROPOSED if self.scores.is_plain else _PROPOSED_ROUGHLY
        judged = [_Proposal(0, (), (), {}), *proposals[:most]]
        return max((self._judged(each, rest) for each in judged), key=lambda found: found.surprise)

    def _proposals(self, rest: Subsets | None) -> Iterator[_Proposal]:
        if rest is not None:
            changed = np.flatnonzero(explained := self.scores.left - rest.left)
            taken = _tabulated([explained[changed]], [*self._tables], changed)
        for axes, tables in self._tables.items():
            if rest is not None:
                tables = [*tables, *each_once(partial(np.add, -taken[axes][0]), tables[:2])]
            order = None
            if axes[0].choices is None:
                order = orders_of_levels(self._rough(tables))
                sums = each_once(partial(running_sums, order), tables)
            else:
                sums = each_once(partial(_of_sets, axes), tables)
            strengths = np.abs(self._rough(sums))
            strengths -= 2 * axes[-1].costs.astype(np.float32)
            if len(axes) == 2:
                strengths -= 2 * axes[0].costs.astype(np.float32)[:, None]
            best = tuple(map(int, np.unravel_index(strengths.argmax(), strengths.shape)))
            if order is None:
                box = {
                    axis.feature: axis.choices.fine(place)
                    for axis, place in zip(axes, best, strict=True)
                    if axis.choices is not None
                }
            else:
                box = {axes[0].feature: first_levels(order[best[0]], best[1] + 1)}
            rough = float(strengths[best]) - 2 * self._costs[len(axes)]
            yield _Proposal(rough, axes, best[-len(axes) :], box)

    def _rough(self, sums: Sequence[Array]) -> Array:
        left, right, variance, own, *rest = sums
        if rest:
            left, right = np.minimum(left, rest[0]), np.maximum(right, rest[1])
        return self.tally.rough(left, right, variance, own)

    def _judged(self, proposal: _Proposal, rest: Subsets | None) -> Finding:
        from scipy.special import log_ndtr

        inside = rows_in(proposal.box, self.features, len(self.scores.left))
        score = self.scores.score(inside)
        if rest is not None:
            score = float(np.median([0, score, rest.score(inside)]))
        if not score:
            return Finding(proposal.box, 0.0, -np.inf)
        cost = float(self._costs[len(proposal.axes)])
        height = max(abs(score), _TYPICAL_SCORE[len(proposal.axes)])
        for axis, place in zip(proposal.axes, proposal.places, strict=True):
            cost += (axis.costs if axis.choices is None else axis.choices.costs(height))[place]
        return Finding(proposal.box, score, -float(np.log(2) + log_ndtr(-abs(score)) + cost))


def _axis(which: int, feature: Binned, together: int, bins: int) -> _Axis:
    if together == 1 and not feature.ordered:
        return _Axis(which, feature.codes, None, subset_costs(len(feature)))
    choices = feature.choices(bins, tails=together == 1)
    codes = choices.merged.astype(np.uint8).take(feature.codes)
    return _Axis(which, codes, choices, choices.costs(_TYPICAL_SCORE[together]))


def _tabulated(
    columns: Sequence[Array], wanted: Sequence[tuple[_Axis, ...]], rows: Indices | None = None
) -> dict[tuple[_Axis, ...], list[Array]]:
    """The sums by bin of `columns`, which hold one value for each of the `rows`.

    One pass over the rows fills a table of three features, whose margins serve three pairs.
    """
    axes = [*dict.fromkeys(axis for each in wanted for axis in each)]
    codes = {axis: axis.codes if rows is None else axis.codes.take(rows) for axis in axes}
    tables, waiting = {}, set(wanted)
    for each in (each for each in wanted if each in waiting):
        room = min(len(columns[0]) // 4, 2**16) // math.prod(axis.bins for axis in each)
        thirds = (a for a in axes if a.bins <= room and all((b, a) in waiting for b in each))
        joint = (*each, *islice((axis for axis in thirds if axis not in each), 1))
        shape = [axis.bins for axis in joint]
        cells = codes[joint[0]]
        for axis in joint[1:]:
            cells = cells * np.uint16(axis.bins) + codes[axis]
        sums = sums_of(columns, cells.astype(np.intp), math.prod(shape))
        for part in combinations(joint, len(each)):
            others = tuple(k for k, axis in enumerate(joint) if axis not in part)
            tables[part] = each_once(partial(_margin, shape, others), sums)
            waiting.discard(part)
    return tables


def _margin(shape: Sequence[int], others: tuple[int, ...], sums: Array) -> NDArray[np.float32]:
    """Single precision is enough to propose a box."""
    return np.asarray(sums.reshape(shape).sum(axis=others), np.float32)


def _of_sets(axes: Sequence[_Axis], table: Array) -> Array:
    first, *second = (axis.choices.members for axis in axes if axis.choices is not None)
    return np.asarray(first @ table @ second[0].T if second else first @ table)


def orders_of_levels(scores: Array) -> Indices:
    """Two rows: the levels from the lowest score up, and from the highest down."""
    return np.argsort([scores, -scores], kind="stable")


def running_sums(order: Indices, table: Array) -> Array:
    """The sums over the first levels in `order`, short of all."""
    return np.cumsum(table[order], axis=-1)[..., :-1]


def first_levels(order: Indices, count: int) -> Mask:
    chosen = np.zeros(len(order), bool)
    chosen[order[:count]] = True
    return chosen
