"""The law of a quadratic form in correlated normal variables: a weighted sum of χ² variables."""

import numpy as np

from tcal._numerics import symmetric_root
from tcal.core import Array


def quadratic_test(
    sums: Array, covariance: Array, forms: list[tuple[float, Array]]
) -> tuple[float, float]:
    """The statistic, in multiples of its mean under the null, and its p-value.

    It adds the quadratic `forms`, each with its share, in units of its own standard deviation.
    """
    if not (unit := float(covariance.diagonal().max(initial=0))) > 1e-24:
        return 0.0, 1.0
    root = symmetric_root(covariance / unit)
    form = sum(share * each / np.linalg.norm(root @ each @ root) for share, each in forms)
    weights = np.maximum(np.linalg.eigvalsh(root @ form @ root), 0)
    statistic = float(sums @ form @ sums / unit / weights.sum())
    return statistic, weighted_chi2_tail(weights / weights.sum(), statistic)


def weighted_chi2_tail(weights: Array, value: float) -> float:
    """P(Σ weights·χ²₁ ≥ value), by the saddlepoint approximation in Barndorff-Nielsen's form."""
    from scipy.optimize import brentq
    from scipy.special import ndtr

    if value < 1e-9 * weights.sum():
        return 1.0
    if abs(value / weights.sum() - 1) < 1e-3:  # the formula is 0/0 at the mean
        value = 1.001 * weights.sum()
    highest = (1 - weights.max() / (2 * value)) / (2 * weights.max())
    tilt = brentq(
        lambda s: (weights / (1 - 2 * s * weights)).sum() - value, -len(weights) / value, highest
    )
    cumulant = -0.5 * np.log1p(-2 * tilt * weights).sum()
    root = np.sign(tilt) * np.sqrt(2 * (tilt * value - cumulant))
    scaled = tilt * np.sqrt(2 * np.square(weights / (1 - 2 * tilt * weights)).sum())
    return float(ndtr(-root - np.log(scaled / root) / root))
