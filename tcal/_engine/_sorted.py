"""Rows in the order of their predictions."""

import attrs
import numpy as np

from tcal._data import Rows, has_columns
from tcal._engine._bound import bind
from tcal._engine._isotonic import functional_value, isotonic
from tcal._numerics import ends_of_ties, sort_with_order, unsorted
from tcal.core import Array, IdentificationFunction, Indices, Mask


@attrs.frozen(eq=False)
class SortedRows:
    """Copies of the checked rows in the order of the predictions z."""

    y: Array
    z: Array
    weights: Array | None
    order: Indices
    ends: Mask
    """True at the last row of each group of tied predictions."""

    @classmethod
    def of(cls, rows: Rows, z: Array) -> "SortedRows":
        # These live and die together, and one buffer takes fewer fresh pages than several.
        buffer = np.empty((3 + (rows.weights is not None), len(z)))
        ordered, order = sort_with_order(z, buffer[1:3])
        if (weights := rows.weights) is not None:
            weights = weights.take(order, out=buffer[3], mode="clip")
        return cls(
            rows.y.take(order, out=None if has_columns(rows.y) else buffer[0], mode="clip"),
            ordered,
            weights,
            order,
            ends_of_ties(ordered),
        )

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))

    def isotonic(self, functional: IdentificationFunction, *, upper: bool = False) -> Array:
        return isotonic(bind(functional, self.y), self.weights, self.ends, upper=upper)

    def recalibrated(self, functional: IdentificationFunction) -> Array:
        """The `isotonic` fit, made finite so that it can be scored.

        Rows at either end may have no best prediction, as where a ratio's denominator is zero. They
        get the farthest of the predictions, the other fitted values and the best constant.
        """
        fit = self.isotonic(functional)
        if not (np.isinf(fit[0]) or np.isinf(fit[-1])):
            return fit
        level = functional_value(bind(functional, self.y), self.weights)
        marks = np.concatenate([fit[np.isfinite(fit)], self.z[[0, -1]], [level]])
        return np.clip(fit, marks.min(), marks.max())

    def unsorted(self, values: Array) -> Array:
        return unsorted(values, self.order)
