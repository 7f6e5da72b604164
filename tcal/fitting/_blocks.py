"""Coordinates that keep a design's structure.

Whitening would fill in the dummies, and would turn a penalty's axes. So sparse columns are only
rescaled, and under a penalty the dense ones are only centred and rescaled.
"""

from typing import Any

import numpy as np

from tcal._numerics import DenseDesign, SparseDesign, full_columns, is_sparse, split, unseen_by
from tcal.core import Array, Bounds, Design, Indices, InverseLink, Mask, Matrix
from tcal.fitting._predictor import LinearPredictor, power_of_two, standardised

_ENTRY = 1e-7
"""The share of its largest entry below which one of a null direction is rounding."""


def standardised_by_blocks(
    design: Matrix,
    link: InverseLink | None,
    bounds: Bounds,
    shares: Array | None,
    unit: float,
    penalised: Mask | None,
) -> LinearPredictor:
    """Dense columns first. Without a penalty, a sparse column that repeats others is dropped."""
    from scipy import sparse

    if isinstance(design, np.ndarray):
        full, numbers, dummies = np.ones(design.shape[1], dtype=bool), design, None
    else:
        whole = sparse.csc_array(design, dtype=float)
        parts = split(whole, full := full_columns(whole))
        numbers, dummies = parts.numbers.matrix(), parts.dummies
    box = bounds[0][full], bounds[1][full]
    if penalised is None and full.any():
        first = standardised(numbers, link, box, shares, unit)
    else:
        spared = np.zeros(full.sum(), dtype=bool) if penalised is None else ~penalised[full]
        first = _rescaled(numbers, link, box, shares, unit, spared)
    if dummies is None:
        return first

    squares = (dummies**2).T @ (
        np.full(len(numbers), 1 / len(numbers)) if shares is None else shares
    )
    factors = power_of_two(unit / np.sqrt(np.where(squares > 0, squares, 1)))
    dummies.data *= factors[dummies.indices]
    order = sparse.eye_array(len(full), format="csr")[np.argsort(~full, kind="stable")]
    to_params = order.T @ sparse.block_diag([first.to_params, sparse.diags_array(factors)])
    from_params = sparse.block_diag([first.from_params, sparse.diags_array(1 / factors)]) @ order
    unseen = np.zeros((len(first.unseen), len(full)))
    unseen[:, full] = first.unseen
    lower, upper = (
        np.append(own, end[~full] / factors) for own, end in zip(first.bounds, bounds, strict=True)
    )
    dense = DenseDesign(first.design.dense().T)
    joined, kept = SparseDesign(dense, dummies), np.arange(len(lower))
    to_params, from_params = sparse.csr_array(to_params), sparse.csr_array(from_params)
    if penalised is None:
        width = dense.shape[1]
        dropped, recipes = _repeats(joined, np.isinf(lower) & np.isinf(upper))
        if len(dropped):
            kept = np.setdiff1d(kept, dropped)
            unseen = np.vstack([unseen, (to_params @ recipes.T).T])
            # What a start gives to a dropped column goes to those that it repeats.
            from_params = (
                from_params[kept] - sparse.csr_array(recipes[:, kept].T) @ from_params[dropped]
            )
            joined = SparseDesign(
                DenseDesign(dense.columns[kept[kept < width]]),
                dummies[:, kept[kept >= width] - width],
            )
            to_params = to_params[:, kept]
    box = lower[kept], upper[kept]
    return LinearPredictor(joined, link, box, to_params, from_params, unseen, np.ones(len(kept)))


def as_given(design: Matrix, link: InverseLink | None, bounds: Bounds) -> LinearPredictor:
    """In the model's own parameters."""
    from scipy.sparse import eye_array

    identity: Any = eye_array(size := len(bounds[0]), format="csr")
    stored: Design = (
        SparseDesign.of(design) if is_sparse(design) else DenseDesign(np.asarray(design).T)
    )
    return LinearPredictor(stored, link, bounds, identity, identity, np.empty((0, size)))


def _rescaled(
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
    shifts: Any = sparse.csr_array((size, size))
    if level.any():
        first = int(np.argmax(level))
        centres = np.where(lowest == highest, highest, np.average(columns, 1, shares))
        centres[first] = 0
        columns -= centres[:, None]
        lowest, highest = lowest - centres, highest - centres
        places = np.full(size, first), np.arange(size)
        shifts = sparse.csr_array((centres / highest[first], places), shape=(size, size))
    # Dividing by the largest entry first keeps the squares finite.
    largest = power_of_two(np.maximum(-lowest, highest))
    columns /= largest[:, None]
    squares = np.average(columns * columns, 1, shares)
    factors = power_of_two(unit / np.sqrt(np.where(squares > 0, squares, 1)))
    columns *= factors[:, None]
    factors /= largest
    identity = sparse.eye_array(size)
    return LinearPredictor(
        DenseDesign(columns),
        link,
        (bounds[0] / factors, bounds[1] / factors),
        sparse.csr_array((identity - shifts) @ sparse.diags_array(factors)),
        sparse.csr_array(sparse.diags_array(1 / factors) @ (identity + shifts)),
        np.empty((0, size)),
        np.ones(size),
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
