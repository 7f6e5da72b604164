"""Adaptive integration of one function a row, all rows at once."""

from collections.abc import Callable
from itertools import count
from typing import TypeAlias

import numpy as np

from tcal._numerics._arrays import chunks, ranges, spread_sample
from tcal.core import EPSILON, Array, Indices, InputError, PerRow

Integrand: TypeAlias = Callable[[Array, Indices], Array]
"""Takes points of shape (nodes, cells) and the row of each cell."""
Weight: TypeAlias = Callable[[Array], Array]

TOLERANCE = 1e-10
_DEGREE = 12
_CELLS_A_ROW = 256  # a row that needs more at once is noise, and refining it would never end
_DEEPEST = 200
_ROWS_AT_ONCE = 2048
_SCAN_POINTS = 4096
_MOST_TURNS = 512

# Clenshaw–Curtis. The rule includes the ends, so a jump cannot hide beside them.
_ABSCISSAE = -np.cos(np.pi * np.arange(_DEGREE + 1) / _DEGREE)
_NODES = (_ABSCISSAE[:, None] + 1) / 2
_TO_CHEBYSHEV = np.linalg.inv(np.cos(np.outer(np.arccos(_ABSCISSAE), np.arange(_DEGREE + 1))))
_WEIGHTS = (1 / (1 - np.arange(0, _DEGREE + 1, 2) ** 2)) @ _TO_CHEBYSHEV[::2]
_RULE = np.vstack([_WEIGHTS, _TO_CHEBYSHEV[-3:]])


def integrate(
    integrand: Integrand, lower: Array, upper: Array, breaks: Array, density: Weight | None = None
) -> Array:
    """∫ integrand·density over each row's interval, split at `breaks`. Neither is negative."""
    totals = np.zeros(len(lower))
    edges = np.concatenate([[-np.inf], breaks, [np.inf]])
    nonempty = np.flatnonzero(lower < upper)
    for part in chunks(len(nonempty), _ROWS_AT_ONCE):
        rows = nonempty[part]
        first = np.searchsorted(breaks, lower[rows], side="right")
        counts = np.searchsorted(breaks, upper[rows]) - first + 1
        cell, owner = ranges(first, counts), np.repeat(np.arange(len(rows)), counts)
        a = np.maximum(edges[cell], lower[rows][owner])
        b = np.minimum(edges[cell + 1], upper[rows][owner])
        with np.errstate(all="ignore"):
            totals[rows] = _refine(integrand, density, rows, owner, a, b)
    return totals


def turning_points(density: Weight, ends: Array) -> Array:
    """Where a density turns within the range of `ends`.

    It is monotone between these points, so a rule that includes its ends cannot miss a bump.
    """
    sample = spread_sample(ends[np.isfinite(ends)], _SCAN_POINTS)
    if len(sample) < 2:
        return sample[:0]
    by_rank = np.interp(np.linspace(0, len(sample) - 1, _SCAN_POINTS), range(len(sample)), sample)
    grid = np.union1d(by_rank, np.linspace(sample[0], sample[-1], _SCAN_POINTS))
    with np.errstate(all="ignore"):
        steps = np.diff(density(grid))
    moving = np.flatnonzero(np.abs(steps) > 0)
    turns = moving[1:][np.diff(np.sign(steps[moving])) != 0]
    return np.asarray(grid[turns[:: len(turns) // _MOST_TURNS + 1]])


def require_density(eta: Array, heights: Array) -> None:
    if (bad := ~(heights >= 0) & np.isfinite(eta)).any():
        raise InputError(
            f"A density must not be negative or NaN, but is {heights[bad][0]:g} at "
            f"η = {np.asarray(eta)[bad][0]:g}. Correct it, or give the measure a domain."
        )


def weighted(integrand: Integrand, density: Weight | None) -> Integrand:
    if density is None:
        return integrand
    return lambda points, rows: integrand(points, rows) * _on_grid(density, points)


def _on_grid(density: Weight, points: Array) -> Array:
    return density(points.ravel()).reshape(points.shape)


def _refine(
    integrand: Integrand, density: Weight | None, rows: Indices, owner: Indices, a: Array, b: Array
) -> Array:
    product = weighted(integrand, density)
    totals = np.zeros(len(rows))
    for end, other in ((a, b), (b, a)):
        totals += np.bincount(owner, _trim_pole(product, rows[owner], end, other), len(rows))
    for depth in count():
        if not len(owner):
            break
        width = b - a
        points = a + _NODES * width
        # The ends move inwards by a float, since only the open interval counts.
        points[0], points[-1] = np.nextafter(a, b), np.nextafter(b, a)
        values = integrand(points, rows[owner])
        hidden: PerRow = 0.0
        if density is not None:
            # Where the integrand vanishes at an end, a jump of the density beside it would not
            # show in their product. It could hide in the gap up to the first node.
            heights = _on_grid(density, points)
            require_density(points, heights)
            hidden = np.abs(_RULE[-1] @ heights) * np.maximum(values[1], values[-2])
            hidden *= np.minimum(values[0], values[-1]) < np.minimum(values[1], values[-2]) / 2
            values = values * heights
        estimate, *trailing = _RULE @ values
        estimate = np.where(np.isfinite(estimate), estimate * width, np.inf)
        error = (sum(map(np.abs, trailing)) + hidden) * width
        row_size = (totals + np.bincount(owner, estimate, len(rows)))[owner]
        rounding = 2 * EPSILON * np.maximum(-a, b) * np.abs(values[-1] - values[0])
        rough = error > TOLERANCE * row_size + 4 * rounding
        rough &= np.bincount(owner, rough)[owner] <= _CELLS_A_ROW
        rough &= (points[0] < points[-1]) & (depth < _DEEPEST)
        totals += np.bincount(owner, np.where(rough, 0, estimate), len(rows))
        a, b, owner = a[rough], b[rough], owner[rough]
        middle = a + (b - a) / 2
        a, b, owner = np.append(a, middle), np.append(middle, b), np.tile(owner, 2)
    return totals


def _trim_pole(integrand: Integrand, rows: Indices, end: Array, other: Array) -> Array:
    """Move each `end` where the integrand has a pole inwards, and return the part cut off.

    That part follows from the pole's order, which also tells whether the integral is infinite.
    """
    cut_off = np.zeros(len(end))
    poles = np.flatnonzero(~np.isfinite(integrand(end[None], rows)[0]))
    if len(poles):
        step = (other - end)[poles] * 2.0**-32
        least = 2**20 * np.spacing(np.abs(end[poles]))
        step = np.copysign(np.minimum(np.maximum(np.abs(step), least), np.abs(step) * 2**30), step)
        far, near = integrand(end[poles] + np.outer([1, 0.5], step), rows[poles])
        order = np.log2(near / far)
        finite = np.where(order < 1 - 1e-4, far * np.abs(step) / (1 - order), np.inf)
        cut_off[poles] = np.where(far == 0, 0, finite)
        end[poles] += step
    return cut_off
