"""From a box on the search's coarse grid to the best guess at where the error lies.

A box with the normal score Z has the likelihood ratio exp(Z²/2), and its share of the level serves
as its prior. One feature at a time, the box takes the bins that are more likely inside than not,
which misplaces fewer rows than the edges of the highest score do.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from tcal.calibration._binned import Binned
from tcal.calibration._choices import subset_costs
from tcal.calibration._search import (
    Box,
    Tally,
    each_once,
    first_levels,
    orders_of_levels,
    rows_in,
    running_sums,
    sums_of,
)
from tcal.core import Array, Indices, Mask

_ODDS = (2.0, 0.5, 0.1)
"""For a first condition against none, for a second against one, and for a third against two."""
_MOST_ROUNDS = 4


def sharpened(features: Sequence[Binned], tally: Tally, box: Box, side: int) -> Box:
    """`side` is 1 where predictions are too high, and otherwise −1."""

    @cache
    def completed(conditions: frozenset[tuple[int, bytes]]) -> Box:
        """With the best condition on one more feature, if that is more likely than none."""
        fixed = {k: np.frombuffer(chosen, bool) for k, chosen in sorted(conditions)}
        if len(fixed) in (len(_ODDS), len(features)):
            return fixed
        held = np.flatnonzero(rows_in(fixed, features, len(tally.columns[0])))
        within = tally.take(held)
        free = [k for k in range(len(features)) if k not in fixed]
        gains, bins = zip(*(_best_bins(features[k], within, held, side) for k in free), strict=True)
        best = int(np.argmax(gains))
        odds = _ODDS[len(fixed)] * (len(fixed) + 1) / len(free)
        return fixed | {free[best]: bins[best]} if gains[best] + math.log(odds) > 0 else fixed

    def key(box: Box, without: int = -1) -> frozenset[tuple[int, bytes]]:
        return frozenset((k, chosen.tobytes()) for k, chosen in box.items() if k != without)

    for _ in range(_MOST_ROUNDS):
        before = key(box)
        for which in list(box):
            box = completed(key(box, which))
        if key(box := completed(key(box))) == before:
            break
    return box


def _best_bins(feature: Binned, tally: Tally, held: Indices, side: int) -> tuple[float, Mask]:
    """The logarithm of the Bayes factor for a condition on this feature, and its bins."""
    tables = sums_of(tally.columns, feature.codes.take(held).astype(np.intp), len(feature))

    def evidence(sums: list[Array]) -> Array:
        return np.maximum(side * tally.rough(*sums), 0) / 2

    without = float(evidence(each_once(lambda table: table.sum(keepdims=True), tables))[0])
    if feature.ordered:
        ranges, costs = feature.ranges
        posterior = evidence(each_once(ranges.sums, tables)) - costs
        weights = np.exp(posterior - posterior.max())
        inside = ranges.covering(weights) / weights.sum()
        # The range that agrees best with those chances, which is theirs if they form a range.
        chosen = ranges.members(int(ranges.sums(inside - 0.5).argmax()))
    else:
        order = orders_of_levels(tally.rough(*tables))[int(side > 0)]
        sums = each_once(lambda table: running_sums(order, table), tables)
        posterior = evidence(sums) - subset_costs(len(feature))
        weights = np.exp(posterior - posterior.max())
        chosen = first_levels(order, int(posterior.argmax()) + 1)
    return float(posterior.max() + np.log(weights.sum())) - without, chosen
