"""What the errors of means and of coefficients share: corrections of residuals, and pooled skew."""

import attrs
import numpy as np

from tcal._numerics import chunks
from tcal.core import Array, PerRow

FITTED_EXACTLY = 1e-9
"""A row or cluster whose leverage is this close to one has no residual left."""


def leverage_factor(leverage: PerRow) -> Array:
    """1/√(1 − h), which restores the spread that fitting takes from a residual (HC2 and CR2)."""
    left = np.asarray(1 - leverage)
    left[left <= FITTED_EXACTLY] = np.inf
    return np.asarray(np.reciprocal(np.sqrt(left, out=left), out=left))


def case_weight_factor(leverage: Array, borrowed: Array) -> Array:
    """What `leverage_factor` lacks if a heavy row is as noisy as a light one.

    The residual then keeps the share 1 − 2h + Σⱼ Hᵢⱼ² of its variance, and `borrowed` is that sum.
    With equal weights it is h, and the factor is one.
    """
    left = np.maximum(1 - leverage, FITTED_EXACTLY)
    kept = left - leverage
    kept += borrowed
    kept /= left
    # Rounding may spoil the sum, which is at least (1 − h)².
    np.sqrt(np.maximum(kept, left, out=kept), out=kept)
    return np.asarray(np.reciprocal(kept, out=kept))


@attrs.frozen
class PooledSkew:
    """The third moment over the second in all rows, which a few rows cannot show by themselves.

    A case weight scales a residual, so the `size` is that of the residuals. An exposure counts the
    events behind a rate, so it is that of w·residual, the size of an event. The wrong choice
    mixes scales, so the one whose variance rests on more rows is taken.
    """

    size: float
    exposures: bool
    sure: float
    """The share of the third moment that is left after two of its standard errors."""

    @classmethod
    def of(cls, residuals: Array, weights: Array | None) -> "PooledSkew":
        sums, exposures = power_sums(residuals), False
        if weights is not None:
            events = power_sums(residuals, weights)
            if exposures := _concentration(events) < _concentration(sums):
                sums = events
        second, third, _, sixth = sums
        if not third:
            return cls(0.0, exposures, 0.0)
        return cls(third / second, exposures, max(1 - 2 * sixth**0.5 / abs(third), 0))


def power_sums(values: Array, factors: Array | None = None) -> list[float]:
    """The sums of the powers 2, 3, 4 and 6, in chunks that stay in the cache."""
    sums = np.zeros(4)
    for rows in chunks(len(values)):
        part = values[rows] if factors is None else values[rows] * factors[rows]
        squares = part * part
        cubes = squares * part
        sums += np.array([part @ part, squares @ part, squares @ squares, cubes @ cubes])
    return [float(each) for each in sums]


def _concentration(sums: list[float]) -> float:
    second, _, fourth, _ = sums
    return fourth / second / second if second else np.inf
