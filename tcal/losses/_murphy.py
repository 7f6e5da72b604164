"""The Murphy curve: the mean elementary loss S_η as a function of the threshold η."""

from functools import cached_property
from typing import TYPE_CHECKING, overload

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Partitions, Rows, as_floats, check_rows, is_partitioned
from tcal._engine import check_functional
from tcal._numerics import spread_sample
from tcal.core import Array, FunctionalLike, IdentificationFunction, as_functional, name_of
from tcal.losses._curves import PartitionedCurve, RowCurve
from tcal.plotting import draw_murphy, limits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN_EXACT = 2000
_DRAWN_OPAQUE = 100


@attrs.frozen(eq=False, repr=False)
class MurphyCurve:
    """Call it on thresholds. `.thresholds` and `.values` are the points that `.plot()` draws."""

    functional: IdentificationFunction
    _source: RowCurve | PartitionedCurve

    @property
    def exact(self) -> bool:
        """Whether the whole curve is known. Values at given thresholds are exact either way."""
        return self._source.exact

    @overload
    def __call__(self, thresholds: float) -> float: ...
    @overload
    def __call__(self, thresholds: ArrayLike) -> Array: ...
    def __call__(self, thresholds: ArrayLike) -> Array | float:
        eta = as_floats("thresholds", thresholds)
        values = self._source.means(eta).reshape(eta.shape)
        return values if eta.ndim else float(values)

    def right_limit(self, thresholds: ArrayLike) -> Array:
        """The curve just above each threshold; it jumps at predictions."""
        return self(np.nextafter(as_floats("thresholds", thresholds), np.inf))

    @cached_property
    def knots(self) -> Array | None:
        """The thresholds between which an exact curve is linear, or None."""
        return self._source.knots()

    @cached_property
    def thresholds(self) -> Array:
        """Both sides of the jumps and bends, and an even grid over where the predictions are."""
        size = _DRAWN_EXACT if self.exact else _DRAWN_OPAQUE
        landmarks = self._source.landmarks()
        low, high = limits(landmarks)
        if not self.exact:  # nothing says that V is defined beyond the data
            low, high = max(low, landmarks.min()), min(high, landmarks.max())
        marks = landmarks if self.knots is None else self.knots
        marks = spread_sample(marks[(marks >= low) & (marks <= high)], size)
        return np.unique([*marks, *np.nextafter(marks, np.inf), *np.linspace(low, high, size)])

    @cached_property
    def values(self) -> Array:
        return self(self.thresholds)

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """Draw the curve. Pass the same axes to compare several."""
        return draw_murphy(ax, self.thresholds, self.values, label)

    def __repr__(self) -> str:
        if isinstance(self._source, PartitionedCurve):  # printing should not start a computation
            return f"Murphy curve for {name_of(self.functional)} over Dask partitions"
        peak = np.argmax(self.values)
        return (
            f"Murphy curve for {name_of(self.functional)}: about {self.values[peak]:.5g} at its "
            f"highest, near η = {self.thresholds[peak]:.5g}"
        )


def murphy(
    y: ArrayLike, z: ArrayLike, functional: FunctionalLike, *, weights: ArrayLike | None = None
) -> MurphyCurve:
    """The curve η ↦ mean S_η(z, y). Every consistent loss is a weighted area under it.

    Args:
        y: The outcomes.
        z: The predictions.
        functional: A name such as "quantile:0.9", or a function V(z, y).
        weights: Case weights.

    Returns:
        The curve, to call at any thresholds or to `.plot()`.

    >>> murphy([1], [0], "quantile:0.9")([0, 1, 2])
    array([0. , 0.9, 0. ])
    """
    functional = as_functional(functional)
    if is_partitioned(y, z, weights):
        return MurphyCurve(functional, PartitionedCurve(functional, Partitions.of(y, z, weights)))
    rows = check_rows(y, {"z": z}, weights=weights)
    check_functional(functional, rows, "z")
    return murphy_of(functional, rows, rows["z"])


def murphy_of(functional: IdentificationFunction, rows: Rows, z: Array) -> MurphyCurve:
    """The curve of checked predictions."""
    return MurphyCurve(
        functional, RowCurve(functional, attrs.evolve(rows, columns={"z": z}).detached())
    )
