"""Recalibration: the increasing function of z that is best under every consistent loss."""

from functools import cached_property
from typing import TYPE_CHECKING, overload

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Links, Rows, as_vector, check_rows
from tcal._engine import LossLike, SortedRows, as_loss, check_functional, functional_of
from tcal._maps import SmoothMap, map_for
from tcal._numerics import ends_of_ties
from tcal.core import (
    Array,
    IdentificationFunction,
    Indices,
    name_of,
)
from tcal.plotting import draw_reliability, limits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BARS = 40


@attrs.frozen(eq=False, repr=False)
class Recalibration:
    """The exact isotonic fit, a curve through (`knots`, `values`) that is linear between them.

    That fit is too noisy for new predictions, and its ends are extremes such as 0 and 1. So a call
    on new predictions gives them the smooth map of `tcal.repair` instead.
    """

    functional: IdentificationFunction
    knots: Array
    values: Array
    fitted: Array
    """The lower solution, in row order."""
    _sorted: SortedRows
    _kept: Indices | None
    _all_predictions: Array | None
    _loss: LossLike

    @property
    def lower(self) -> Array:
        return self.fitted

    @cached_property
    def upper(self) -> Array:
        """The upper solution, in row order. It differs where the functional is an interval."""
        fit = self._sorted.isotonic(self.functional, upper=True)
        upper = _in_row_order(self._sorted, fit, self._kept, self._all_predictions)
        return np.maximum(upper, self.fitted)

    @property
    def histogram(self) -> tuple[Array, Array]:
        """The predictions' shares of the weight, and the edges of the bars that `.plot()` draws."""
        return histogram_of(self._sorted)

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """Draw the curve and where the predictions lie. `reliability` adds a band."""
        return draw_reliability(ax, (self.knots, self.values), None, self.histogram, label)

    @overload
    def __call__(self, z: float) -> float: ...
    @overload
    def __call__(self, z: ArrayLike) -> Array: ...
    def __call__(self, z: ArrayLike) -> Array | float:
        return self._map.applied(z)

    @cached_property
    def _map(self) -> SmoothMap:
        ordered = self._sorted
        rows = Rows(ordered.y, {"z": ordered.z}, ordered.weights, Links(), None, len(ordered.z))
        return map_for(rows, as_loss(self._loss))

    def __repr__(self) -> str:
        return (
            f"Recalibration for {name_of(self.functional)}: {len(np.unique(self.values))} levels, "
            f"mapping [{self.knots[0]:.5g}, {self.knots[-1]:.5g}] "
            f"to [{self.values[0]:.5g}, {self.values[-1]:.5g}]"
        )


def recalibrate(
    y: ArrayLike, z: ArrayLike, functional: LossLike, *, weights: ArrayLike | None = None
) -> Recalibration:
    """The isotonic regression of y on z for the functional. Tied predictions get one value.

    Args:
        y: The outcomes.
        z: The predictions.
        functional: A name such as "quantile:0.9", a function V(z, y), or a loss.
        weights: Case weights.

    Returns:
        The fit. `.fitted` holds it for these rows, and a call on new predictions maps them as
        `repair` does.

    >>> recalibrate([4, 4, 4, 0], [1, 1, 1, 2], "mean").fitted
    array([3., 3., 3., 3.])
    """
    loss, functional = functional, functional_of(functional)
    rows = check_rows(y, {"z": z}, weights=weights)
    check_functional(functional, rows, "z")
    ordered = SortedRows.of(rows, rows["z"])
    fit = ordered.isotonic(functional)
    everything = None if rows.kept is None else as_vector("z", z).copy()
    fitted = _in_row_order(ordered, fit, rows.kept, everything)
    return Recalibration(
        functional, *corners(ordered.z, fit), fitted, ordered, rows.kept, everything, loss
    )


def corners(z: Array, fit: Array) -> tuple[Array, Array]:
    """The first and last prediction of each level of a sorted fit, with the level."""
    corner = ends_of_ties(fit)
    corner[1:] |= corner[:-1].copy()
    corner[0] = True
    z, fit = z[corner], fit[corner]
    distinct = ends_of_ties(z)
    return z[distinct], fit[distinct]


def _in_row_order(
    ordered: SortedRows, fit: Array, kept: Indices | None, everything: Array | None
) -> Array:
    """Rows of weight zero took no part, and get the curve's value at their prediction."""
    if everything is None:
        return ordered.unsorted(fit)
    fitted = _interpolate(everything, *corners(ordered.z, fit))
    fitted[kept] = ordered.unsorted(fit)
    return fitted


def _interpolate(z: Array, knots: Array, values: Array) -> Array:
    if np.isfinite(values[[0, -1]]).all():
        return np.asarray(np.interp(z, knots, values))
    # No line reaches an infinite level, so the curve steps instead.
    return np.asarray(values[np.maximum(np.searchsorted(knots, z, side="right") - 1, 0)])


def histogram_of(rows: SortedRows) -> tuple[Array, Array]:
    """The predictions' shares of the weight, and the edges of their bars."""
    edges = np.linspace(*limits(rows.z[:: len(rows.z) // 5000 + 1]), _BARS + 1)
    passed = np.searchsorted(rows.z, edges)
    if rows.weights is None:
        return np.diff(passed) / len(rows.z), edges
    return np.diff(np.append(0, np.cumsum(rows.weights))[passed]) / rows.weights.sum(), edges
