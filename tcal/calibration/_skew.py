"""Allowing for skew in a standardised sum.

A skewed sample that lacks its rare large values has a wrong mean and too small a variance at
once. If the true sum is δ above the observed one, the variance is about κ·δ above the estimate,
with κ the third cumulant over the second. Two thirds of that remove the first error term of the
normal limit (as in Hall's transformation). Variances are only ever raised.
"""

import numpy as np

from tcal.core._dependence import IndependentRows, RowDependence
from tcal.core._types import Array, PerRow


def skew_size(scores: Array, weights: Array | None = None) -> float:
    """⅔·κ for scores that already carry their weights."""
    size = _cumulant_ratio(scores)
    if weights is not None:
        # The rare values may so far have missed the heavy rows.
        typical = float(weights @ weights / weights.sum())
        size = max(size, _cumulant_ratio(scores / weights) * typical, key=abs)
    return 2 / 3 * size


def unit_skew_size(scores: Array, dependence: RowDependence) -> float:
    """⅔·κ for the sums of dependent rows, such as clusters. The scores are in row order."""
    if isinstance(dependence, IndependentRows):
        return 0.0
    spread = dependence.gather(np.ones(len(scores))).sum() / len(scores)
    return skew_size(spread * dependence.gather(scores))


def reach(critical: PerRow, variance: PerRow, growth: PerRow) -> Array:
    """The distance δ ≥ 0 at which δ² = critical²·(variance + growth⁺·δ)."""
    half = critical**2 * np.maximum(growth, 0) / 2
    return np.asarray(half + np.sqrt(half**2 + critical**2 * variance))


def ratio(numerator: Array, denominator: Array) -> Array:
    """The quotient, or zero where the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))


def _cumulant_ratio(values: Array) -> float:
    """Enlarged where a few values carry it, as it is then most often too small."""
    centred = values - values.mean()
    squares = centred * centred
    if not ((second := float(squares.sum())) ** 2):
        return 0.0
    return float(squares @ centred) / second * (1 + 2 * float(squares @ squares) / second**2)
