"""What the errors of means and of coefficients share: corrections of residuals, and pooled skew."""

import attrs
import numpy as np

from tcal._inference._cells import Cells
from tcal.core import Array, PerRow

FITTED_EXACTLY = 1e-9
"""A row or cluster whose leverage is this close to one has no residual left."""


def leverage_factor(leverage: PerRow) -> Array:
    """1/√(1 − h), which restores the spread that fitting takes from a residual (HC2 and CR2)."""
    left = np.asarray(1 - leverage)
    if left.min(initial=1) <= FITTED_EXACTLY:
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
        def sums(rows: slice, _: slice, part: Cells) -> list[Array]:
            own = residuals[rows]
            events = [] if weights is None else power_sums(own * weights[rows], part)
            return power_sums(own, part) + events

        return cls.from_sums(*Cells.whole(len(residuals)).table(sums).reshape(-1, 4).tolist())

    @classmethod
    def from_sums(cls, sums: list[float], events: list[float] | None = None) -> "PooledSkew":
        """From the `power_sums` of the residuals, and with weights from those of w·residual."""
        exposures = False
        if events is not None and _concentration(events) < _concentration(sums):
            sums, exposures = events, True
        second, third, _, sixth = sums
        if not third:
            return cls(0.0, exposures, 0.0)
        return cls(third / second, exposures, max(1 - 2 * sixth**0.5 / abs(third), 0))


def power_sums(values: Array, cells: Cells) -> list[Array]:
    """Each cell's sums of the powers 2, 3, 4 and 6."""
    squares = values * values
    cubes = squares * values
    pairs = (values, values), (squares, values), (squares, squares), (cubes, cubes)
    return [cells.dots(*pair) for pair in pairs]


def _concentration(sums: list[float]) -> float:
    second, _, fourth, _ = sums
    return fourth / second / second if second else np.inf
