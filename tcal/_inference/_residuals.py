"""What the errors of means and of coefficients share: corrections of residuals, and pooled skew."""

import attrs
import numpy as np

from tcal._numerics import ratio
from tcal.core import Array, PerRow

FITTED_EXACTLY = 1e-9
"""A row or cluster whose leverage is this close to one has no residual left."""


def leverage_factor(leverage: PerRow) -> Array:
    """1/√(1 − h), which restores the spread that fitting takes from a residual (HC2 and CR2)."""
    left = np.asarray(1 - leverage)
    return np.where(left > FITTED_EXACTLY, np.maximum(left, FITTED_EXACTLY) ** -0.5, 0.0)


def case_weight_factor(leverage: Array, borrowed: Array) -> Array:
    """What `leverage_factor` lacks if a heavy row is as noisy as a light one.

    The residual then keeps the share 1 − 2h + Σⱼ Hᵢⱼ² of its variance, and `borrowed` is that sum.
    With equal weights it is h, and the factor is one.
    """
    left = np.maximum(1 - leverage, 0)
    return np.sqrt(ratio(left, np.maximum(left - leverage + borrowed, left * left)))


@attrs.frozen
class PooledSkew:
    """The third moment over the second in all rows, which a few rows cannot show by themselves.

    A case weight scales a residual, so the `size` is that of the residuals. An exposure counts the
    events behind a rate, so it is that of w·residual, the size of an event. The wrong one of the two
    mixes scales, so the one whose variance rests on more rows is taken.
    """

    size: float
    exposures: bool
    sure: float
    """The share of the third moment that is left after two of its standard errors."""

    @classmethod
    def of(cls, residuals: Array, weights: Array | None) -> "PooledSkew":
        squares, exposures = residuals * residuals, False
        if weights is not None:
            events = residuals * weights
            events_squared = events * events
            if exposures := _concentration(events_squared) < _concentration(squares):
                residuals, squares = events, events_squared
        second = float(squares.sum())
        cubes = np.multiply(squares, residuals, out=squares)
        if not (third := float(cubes.sum())):
            return cls(0.0, exposures, 0.0)
        return cls(third / second, exposures, max(1 - 2 * (cubes @ cubes) ** 0.5 / abs(third), 0))


def _concentration(squares: Array) -> float:
    total = float(squares.sum())
    return float(squares @ squares) / total / total if total else np.inf
