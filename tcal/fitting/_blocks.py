"""Coordinates that keep a design's structure.

Whitening would fill in the dummies, and would turn a penalty's axes. So sparse columns are only
rescaled, and under a penalty the dense ones are only centred and rescaled.
"""

from typing import Any

import numpy as np

from tcal._numerics import DenseDesign, SparseDesign, unseen_by
from tcal.core import Array, Bounds, Design, Indices, InverseLink, Mask, Matrix
from tcal.fitting._predictor import LinearPredictor, power_of_two

_ENTRY = 1e-7
"""The share of its largest entry below which one of a null direction is rounding."""


def with_dummies(
    first: LinearPredictor,
    stored: SparseDesign,
    places: Indices,
    bounds: Bounds,
    shares: Array | None,
    unit: float,
    *,
    drop: bool,
) -> LinearPredictor:
    """The predictor of the dense columns, followed by the sparse ones of `stored`.

    `places` gives each column's parameter. With `drop`, a column that repeats others is left out.
    """
    from scipy import sparse

    rows, (known, width) = stored.shape[0], first.to_params.shape
    squares = stored.sparse_squares(np.full(rows, 1 / rows) if shares is None else shares)
    factors = power_of_two(unit / np.sqrt(np.where(squares > 0, squares, 1)))
    patterns = stored.patterns.copy()
    patterns.data *= factors[patterns.indices]
    design = SparseDesign(DenseDesign(first.design.dense().T), patterns, stored.cells)
    to_params = _beside(first.to_params, factors, places)
    from_params = _beside(first.from_params.T, 1 / factors, places).T
    unseen = np.zeros((len(first.unseen), len(places)))
    unseen[:, places[:known]] = first.unseen
    lower, upper = (
        np.append(own, end[places[known:]] / factors)
        for own, end in zip(first.bounds, bounds, strict=True)
    )
    kept = np.arange(len(lower))
    if drop and len((repeats := _repeats(design, np.isinf(lower) & np.isinf(upper)))[0]):
        (dropped, recipes), from_params = repeats, from_params.tocsr()
        kept = np.setdiff1d(kept, dropped)
        unseen = np.vstack([unseen, (to_params @ recipes.T).T])
        # What a start gives to a dropped column goes to those that it repeats.
        passed_on = sparse.csr_array(recipes[:, kept].T) @ from_params[dropped]
        to_params, from_params = to_params[:, kept], from_params[kept] - passed_on
        numbers = DenseDesign(design.numbers.columns[kept[kept < width]])
        design = SparseDesign(numbers, patterns[:, kept[kept >= width] - width], stored.cells)
    box, scale = (lower[kept], upper[kept]), np.ones(len(kept))
    return LinearPredictor(design, first.link, box, to_params, from_params, unseen, scale)


def unchanged(design: Design, link: InverseLink | None, bounds: Bounds) -> LinearPredictor:
    from scipy.sparse import eye_array

    identity: Any = eye_array(size := len(bounds[0]), format="csr")
    return LinearPredictor(design, link, bounds, identity, identity, np.empty((0, size)))


def _beside(block: Matrix, diagonal: Array, places: Indices) -> Any:
    """The block and then the diagonal, with their rows moved to `places`."""
    from scipy.sparse import coo_array, csr_array

    own, along = coo_array(block), np.arange(len(diagonal))
    rows = places[np.append(own.row, block.shape[0] + along)]
    columns = np.append(own.col, block.shape[1] + along)
    shape = len(places), block.shape[1] + len(diagonal)
    return csr_array((np.append(own.data, diagonal), (rows, columns)), shape=shape)


def rescaled(
    design: Array,
    link: InverseLink | None,
    bounds: Bounds,
    shares: Array | None,
    unit: float,
    spared: Mask,
) -> LinearPredictor:
    """Each coordinate is a multiple of its parameter, but for a free intercept's."""
    from scipy import sparse

    columns, size = np.array(design.T, order="C"), design.shape[1]
    lowest, highest = columns.min(axis=1), columns.max(axis=1)
    level = spared & np.isinf(bounds).all(axis=0) & (lowest == highest) & (highest != 0)
    first, shifts = 0, np.zeros(size)
    weights = np.full(len(design), 1 / len(design)) if shares is None else shares
    if level.any():
        first = int(np.argmax(level))
        centres = np.where(lowest == highest, highest, columns @ weights)
        centres[first] = 0
        columns -= centres[:, None]
        shifts, lowest, highest = centres / highest[first], lowest - centres, highest - centres
    # Dividing by the largest entry first keeps the squares finite.
    largest = power_of_two(np.maximum(-lowest, highest))
    columns *= 1 / largest[:, None]
    squares = np.einsum("ij,ij,j->i", columns, columns, weights)
    factors = power_of_two(unit / np.sqrt(np.where(squares > 0, squares, 1)))
    columns *= factors[:, None]
    factors /= largest
    each, own = np.arange(size), factors[first : first + 1]
    places = np.append(each, np.full(size, first)), np.tile(each, 2)
    to_params, from_params = (
        sparse.csr_array((np.append(*entries), places), shape=(size, size))
        for entries in ((factors, -shifts * factors), (1 / factors, shifts / own))
    )
    box = bounds[0] / factors, bounds[1] / factors
    return LinearPredictor(
        DenseDesign(columns), link, box, to_params, from_params, np.empty((0, size)), np.ones(size)
    )


def _repeats(design: SparseDesign, free: Mask) -> tuple[Indices, Array]:
    """The free columns that earlier ones reproduce, each with a null direction that is 1 there."""
    bounded = np.flatnonzero(~free)
    if len(bounded):
        design = design.with_axes(bounded, np.sqrt(design.squares(0)[bounded]) + 1)
    directions = unseen_by(design, _ENTRY)
    directions /= np.abs(directions).max(axis=1, keepdims=True, initial=0)
    directions[np.abs(directions) < _ENTRY] = 0
    dropped = np.full(len(directions), -1)
    for column in np.flatnonzero(directions.any(axis=0))[::-1]:
        sizes = np.where(dropped < 0, np.abs(directions[:, column]), 0)
        if sizes[pivot := np.argmax(sizes)] > _ENTRY:
            recipe, others = (
                directions[pivot] / directions[pivot, column],
                directions[:, column] != 0,
            )
            directions[others] -= np.outer(directions[others, column], recipe)
            directions[pivot], dropped[pivot] = recipe, column
    directions[np.abs(directions) < 1e-3 * _ENTRY] = 0
    return dropped[dropped >= 0], directions[dropped >= 0]
