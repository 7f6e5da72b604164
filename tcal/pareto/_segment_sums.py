"""The passes over the rows: sums over the short segments of which all windows are made."""

from collections.abc import Callable

import attrs
import numpy as np

from tcal.core._types import Array
from tcal.pareto._scores import rescaled
from tcal.pareto._windows import Cuts, Trend


@attrs.frozen(eq=False)
class SegmentSums:
    """Sums with one entry a segment, along the last axis. `terms` is w·V, row by row."""

    terms: Array
    trend: Trend
    energy: Array
    gradients: Array
    covariances: Array
    ties: Array | None
    tied_mass: Array | None

    @classmethod
    def of(
        cls,
        values: Array,
        jumps: Array | None,
        weights: Array | None,
        slopes: Array,
        total: Callable[[Array], Array],
        cuts: Cuts,
    ) -> "SegmentSums":
        terms = values if weights is None else weights * values
        squares = terms * terms
        energy, gradients = total(squares), total(slopes * terms)
        mass, level, noise = _moments(terms, energy, weights, total, cuts)
        centres = total(slopes if weights is None else slopes * weights)
        trend = Trend.of(mass, noise, np.vstack([level, gradients - centres * (level / mass)]))
        ties = tied_mass = None
        if jumps is not None:
            halves = jumps / 2 if weights is None else weights * jumps / 2
            ties, tied_mass = _outer_sums(slopes, halves, total), total(halves)
            squares, energy = (np.abs(terms) + halves) ** 2, energy + tied_mass
        covariances = _outer_sums(slopes, squares, total)
        return cls(terms, trend, energy, gradients, covariances, ties, tied_mass)


def _moments(
    terms: Array, energy: Array, weights: Array | None, total: Callable[[Array], Array], cuts: Cuts
) -> tuple[Array, Array, Array]:
    """Each segment's weight, its sum of the weighted terms, and the variance of that sum."""
    counts, level = np.diff(cuts.positions).astype(float), total(terms)
    if weights is None:
        mass, noise = counts, energy - level**2 / counts
    else:
        mass = total(weights)
        mean = level / mass
        noise = energy - mean * (2 * total(terms * weights) - mean * total(weights**2))
    return mass, level, noise * counts / np.maximum(counts - 1, 1)


def plain_trend(
    residuals: Array, weights: Array | None, total: Callable[[Array], Array], cuts: Cuts
) -> Trend:
    terms, _ = rescaled(residuals if weights is None else residuals * weights, None)
    mass, level, noise = _moments(terms, total(terms * terms), weights, total, cuts)
    return Trend.of(mass, noise, level)


def _outer_sums(slopes: Array, factors: Array, total: Callable[[Array], Array]) -> Array:
    """Σ factor·∇m∇mᵀ, one row of the matrix at a time to keep memory linear."""
    sums = np.empty((len(slopes), len(slopes), len(total(factors))))
    for row, slope in enumerate(slopes):
        sums[row, row:] = sums[row:, row] = total(slopes[row:] * (slope * factors))
    return sums
