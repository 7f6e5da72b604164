"""Folds that keep dependent rows together."""

import numpy as np

from tcal._data import Rows
from tcal._inference import dependence_of
from tcal._numerics import as_generator, ends_of_ties, sort_with_order, unsorted
from tcal.core import Array, Indices, Seed


def folds_of(rows: Rows, scores: Array, count: int, rng: Seed) -> Indices:
    """Each row's fold, numbered from 0 without gaps. Few blocks give fewer than `count`."""
    generator = as_generator(rng)
    if rows.dependence.independent:
        # Dealt in the order of the values, so that the order of the rows does not matter.
        ordered, order = sort_with_order(rows["z"])
        if not ends_of_ties(ordered).all():
            order = np.lexsort((rows.weighted(scores), rows["z"]))
        return unsorted(generator.permutation(len(rows)) % count, order)
    blocks = dependence_of(rows, rows.weighted(scores)).blocks()
    count = min(count, number := int(blocks.max()) + 1)
    if rows.dependence.serial is not None:
        return blocks * count // number  # stretches of time, which touch only at their ends
    return np.asarray((generator.permutation(number) % count)[blocks])
