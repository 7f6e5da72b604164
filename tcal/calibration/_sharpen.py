"""From a box on the search's coarse grid to the best guess at where the error lies.

A box with the normal score Z has the likelihood ratio exp(Z²/2), and its share of the level serves
as its prior. One feature at a time, the box takes the bins that are more likely inside than not,
which misplaces fewer rows than the edges of the highest score do.
"""

import math

import attrs
import numpy as np

from tcal.calibration._binned import FINEST, Binned, subset_costs
from tcal.calibration._search import (
    Box,
    Search,
    Tally,
    each_once,
    first_levels,
    orders_of_levels,
    rows_in,
    running_sums,
)
from tcal.core import Array, Indices, Mask

_MOST_CONDITIONS = 3
_MOST_ROUNDS = 4
_ODDS_AGAINST = 3.0
"""That the box has one more condition, on whichever feature."""


def sharpened(search: Search, tally: Tally, box: Box, side: int) -> Box:
    """`side` is 1 where predictions are too high, and otherwise −1."""
    features, box = search.features, dict(box)
    price = math.log(_ODDS_AGAINST * max(len(features), 1))

    def best_of(which: list[int]) -> tuple[float, int, Mask]:
        others = {k: chosen for k, chosen in box.items() if k not in which}
        held = np.flatnonzero(rows_in(others, features, len(tally.columns[0])))
        left, right, variance, own = each_once(lambda column: column.take(held), tally.columns)
        within = attrs.evolve(tally, columns=(left, right, variance, own))
        options = ((k, *_best_bins(features[k], within, held, side)) for k in which)
        return max(((gain, k, chosen) for k, gain, chosen in options), key=lambda each: each[0])

    for _ in range(_MOST_ROUNDS):
        before = dict(box)
        for which in list(box):
            gain, _, box[which] = best_of([which])
            if gain < price:
                del box[which]
        if len(box) < _MOST_CONDITIONS and (rest := sorted({*range(len(features))} - {*box})):
            gain, which, chosen = best_of(rest)
            if gain > price:
                box[which] = chosen
        if box.keys() == before.keys() and all((box[k] == before[k]).all() for k in box):
            break
    return box


def _best_bins(feature: Binned, tally: Tally, held: Indices, side: int) -> tuple[float, Mask]:
    """The logarithm of the Bayes factor for a condition on this feature, and its bins."""
    tables = tally.tables(feature.codes.take(held).astype(np.intp), len(feature))

    def evidence(sums: list[Array]) -> Array:
        return np.maximum(side * tally.rough(*sums), 0) / 2

    without = float(evidence(each_once(lambda table: table.sum(keepdims=True), tables))[0])
    if feature.ordered:
        choices = feature.choices(2 * FINEST + 1)
        sums = each_once(lambda table: choices.members @ table.astype(np.float32), tables)
        posterior = evidence(sums) - choices.costs()
        weights = np.exp(posterior - posterior.max())
        inside = weights.astype(np.float32) @ choices.members / weights.sum()
        # The set that agrees best with those chances, which is theirs if they form a range.
        chosen = choices.fine(int((choices.members @ (inside - 0.5).astype(np.float32)).argmax()))
    else:
        order = orders_of_levels(tally.rough(*tables))[int(side > 0)]
        sums = each_once(lambda table: running_sums(order, table), tables)
        posterior = evidence(sums) - subset_costs(len(feature))
        weights = np.exp(posterior - posterior.max())
        chosen = first_levels(order, int(posterior.argmax()) + 1)
    return float(posterior.max() + np.log(weights.sum())) - without, chosen
