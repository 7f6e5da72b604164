"""What the rows say about calibration: w·V, and how much it would vary if calibration held.

Σ(wV)² is too small exactly when the sample lacks the rare large values that balance V, which is
when the sum looks most significant. So a test also needs the variance under the null.
"""

from collections.abc import Hashable

import attrs
import numpy as np

from tcal._engine import bind, call_unchecked
from tcal._inference._skew import skew_size
from tcal.core import (
    Array,
    IdentificationFunction,
    Indices,
    InputError,
    PerRow,
    name_of,
    take,
)

GLANCE = 32


@attrs.frozen(eq=False)
class Evidence:
    """w·V(z, y) and w·V(z+, y), divided by `unit` so that their powers cannot overflow."""

    left: Array
    right: Array
    """The same object as `left` where V has no jumps."""
    unit: float
    weights: Array | None
    pair: tuple[PerRow, PerRow] | None
    """Each row's negative and positive value, where V can take no others."""
    null_variance: Array | None
    """Each row's variance under calibration, which the `pair` fixes."""
    step: tuple[float, float] | None
    """The two values of V itself, where all rows share them, as for a quantile."""
    kind: Hashable
    """Equal for sets of rows whose `pair` has the same grounds, and None without one."""
    unseen: float
    """Where all of w·V has one sign, the likely size and sign of the values that are missing."""

    @classmethod
    def of(
        cls,
        functional: IdentificationFunction,
        y: Array,
        z: Array,
        weights: Array | None,
        *,
        slack: float = 0.0,
    ) -> "Evidence":
        """Outcomes within `slack` of their prediction count as tied with it."""
        bound = bind(functional, y)
        left, right = bound.limits(z, slack)
        lowest, highest = float(left.min()), float(right.max())
        if not np.isfinite(highest - lowest):
            raise InputError(
                f"The functional {name_of(functional)} is infinite at some of these predictions, "
                "so its mean cannot be tested. Rescale y if it overflows."
            )
        null_variance, unseen = None, 0.0
        opposite = _opposite(functional, y, z, left) if lowest >= 0 or highest <= 0 else None
        pair: tuple[PerRow, PerRow] | None
        pair, kind = _two_outcomes(functional, y, z, left)
        step = None if pair else _two_values(left, right, opposite)
        pair, kind = pair or step, kind or step
        if pair is not None:
            lowest, highest = float(np.min(pair[0])), float(np.max(pair[1]))
        unit = max(-lowest, highest, 1e-300)
        factor: PerRow = 1 / unit if weights is None else weights / unit
        if pair is not None:
            pair = (pair[0] * factor, pair[1] * factor)
            null_variance = np.broadcast_to(-pair[0] * pair[1], len(y))
        elif opposite is not None and opposite.any():
            missing = opposite * factor
            unseen = float(missing @ missing / missing.sum())
        scaled = left * factor
        other = scaled if right is left else right * factor
        return cls(scaled, other, unit, weights, pair, null_variance, step, kind, unseen)

    def in_order(self, order: Indices) -> "Evidence":
        left = self.left.take(order)
        pair = self.pair and (take(self.pair[0], order), take(self.pair[1], order))
        return attrs.evolve(
            self,
            left=left,
            right=left if self.right is self.left else self.right.take(order),
            weights=None if self.weights is None else self.weights.take(order),
            pair=pair,
            null_variance=pair and np.broadcast_to(-pair[0] * pair[1], len(order)),
        )

    def skew_size(self, scores: Array) -> float:
        """The variance that rare values would bring with each unit they add to Σ scores."""
        if self.pair is None or self.null_variance is None:
            return self.unseen or skew_size(scores, self.weights)
        third = self.null_variance * (self.pair[0] + self.pair[1])
        return 2 / 3 * float(third.sum() / (self.null_variance.sum() or 1))


def _two_outcomes(
    functional: IdentificationFunction, y: Array, z: Array, values: Array
) -> tuple[tuple[Array, Array] | None, Hashable]:
    """V's negative and positive value in each row, if the outcome is an event or its absence."""

    def is_probability_error(rows: slice) -> bool:
        p, v = z[rows], values[rows]
        return bool((((v == p) | (v == p - 1)) & (p >= 0) & (p <= 1)).all())

    if is_probability_error(slice(GLANCE)) and is_probability_error(slice(None)):
        return (z - 1, z), "probability"
    if len(np.unique(y[:GLANCE])) > 2:
        return None, None
    low, high = float(y.min()), float(y.max())
    if low == high and low in (0, 1):
        low, high = 0.0, 1.0
    if low == high or not ((y == low) | (y == high)).all():
        return None, None
    first, second = (call_unchecked(functional, z, np.full(len(z), end)) for end in (low, high))
    negative, positive = np.minimum(first, second), np.maximum(first, second)
    straddles = (negative <= 0) & (positive >= 0) & np.isfinite(positive - negative)
    return ((negative, positive), ("outcomes", low, high)) if straddles.all() else (None, None)


def _two_values(left: Array, right: Array, opposite: Array | None) -> tuple[float, float] | None:
    """V's negative and positive value, if all rows share them, as for a quantile."""
    if len(np.unique(left[:GLANCE])) > 2:
        return None
    seen = [left] + [right] * (right is not left) + ([] if opposite is None else [opposite])
    low, high = min(map(np.min, seen)), max(map(np.max, seen))
    if low < 0 < high and all(((each == low) | (each == high)).all() for each in seen):
        return float(low), float(high)
    return None


def _opposite(functional: IdentificationFunction, y: Array, z: Array, values: Array) -> Array:
    """V at each outcome's mirror image in its prediction, where that has the other sign."""
    try:
        mirrored = call_unchecked(functional, z, 2 * z - y)
    except ValueError:  # a functional may refuse outcomes that cannot occur
        return np.zeros(len(y))
    return np.where(np.isfinite(mirrored) & (np.sign(mirrored) == -np.sign(values)), mirrored, 0.0)
