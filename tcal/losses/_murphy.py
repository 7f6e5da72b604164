"""The Murphy curve: the mean elementary loss S_η as a function of the threshold η."""

from functools import cached_property
from typing import TYPE_CHECKING, overload

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal.core._arrays import CACHE_ROWS, chunks, spread_sample
from tcal.core._capability import has
from tcal.core._functional import (
    BoundV,
    FunctionalLike,
    HasPieces,
    IdentificationFunction,
    bind,
    domain_of,
    identify,
    name_of,
)
from tcal.core._input import Rows, as_floats, check_rows
from tcal.core._loss import check_functional
from tcal.core._pieces import Pieces
from tcal.core._resolve import as_functional
from tcal.core._types import Array
from tcal.losses._buckets import MOST_THRESHOLDS, curve_at
from tcal.losses._segments import SegmentSum, curve_difference
from tcal.plotting._canvas import limits
from tcal.plotting._murphy import draw_murphy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN_EXACT = 2000
_DRAWN_OPAQUE = 100


@attrs.frozen(eq=False, repr=False)
class MurphyCurve:
    """Call it on thresholds. `.thresholds` and `.values` are the points that `.plot()` draws."""

    functional: IdentificationFunction
    _rows: Rows

    @property
    def exact(self) -> bool:
        """Whether the whole curve is known. Values at given thresholds are exact either way."""
        return has(self.functional, HasPieces)

    @overload
    def __call__(self, thresholds: float) -> float: ...
    @overload
    def __call__(self, thresholds: ArrayLike) -> Array: ...
    def __call__(self, thresholds: ArrayLike) -> Array | float:
        eta = as_floats("thresholds", thresholds)
        rows, bound = self._rows, self._bound
        if not isinstance(bound, Pieces):
            sums = elementary_sums(self.functional, rows, rows["z"], eta.ravel())
        elif eta.ndim and 0 < eta.size <= MOST_THRESHOLDS and eta.size**2 <= 4 * len(rows):
            distinct, places = np.unique(eta.ravel(), return_inverse=True)
            sums = curve_at(bound, rows["z"], bound.roots(), rows.weights, distinct)[places]
        else:
            sums = self._whole(eta.ravel())
        values = np.maximum(sums, 0).reshape(eta.shape) / self._total_weight
        return values if eta.ndim else float(values)

    def right_limit(self, thresholds: ArrayLike) -> Array:
        """The curve just above each threshold; it jumps at predictions."""
        return self(np.nextafter(as_floats("thresholds", thresholds), np.inf))

    @cached_property
    def knots(self) -> Array | None:
        """The thresholds between which an exact curve is linear, or None."""
        return self._whole.knots() if self.exact else None

    @cached_property
    def thresholds(self) -> Array:
        """Both sides of the jumps and bends, and an even grid over where the predictions are."""
        size = _DRAWN_EXACT if self.exact else _DRAWN_OPAQUE
        landmarks = _landmarks(self._rows["z"], self._bound)
        low, high = limits(landmarks)
        marks = landmarks if self.knots is None else self.knots
        marks = spread_sample(marks[(marks >= low) & (marks <= high)], size)
        return np.unique([*marks, *np.nextafter(marks, np.inf), *np.linspace(low, high, size)])

    @cached_property
    def values(self) -> Array:
        return self(self.thresholds)

    @cached_property
    def _bound(self) -> BoundV:
        return bind(self.functional, self._rows.y)

    @cached_property
    def _total_weight(self) -> float:
        return self._rows.total_weight

    @cached_property
    def _whole(self) -> SegmentSum:
        bound, rows = self._bound, self._rows
        assert isinstance(bound, Pieces)
        return curve_difference(bound, rows["z"], bound.roots(), rows.weights)

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """Draw the curve. Pass the same axes to compare several."""
        return draw_murphy(ax, self.thresholds, self.values, label)

    def __repr__(self) -> str:
        peak = np.argmax(self.values)
        return (
            f"Murphy curve for {name_of(self.functional)}: about {self.values[peak]:.5g} at its "
            f"highest, near η = {self.thresholds[peak]:.5g}"
        )


def murphy(
    y: ArrayLike, z: ArrayLike, functional: FunctionalLike, *, weights: ArrayLike | None = None
) -> MurphyCurve:
    """The curve η ↦ mean S_η(z, y). Every consistent loss is a weighted area under it.

    >>> murphy([1], [0], "quantile:0.9")([0, 1, 2])
    array([0. , 0.9, 0. ])
    """
    functional = as_functional(functional)
    rows = check_rows(y, {"z": z}, weights=weights)
    check_functional(functional, rows, "z")
    return murphy_of(functional, rows, rows["z"])


def murphy_of(functional: IdentificationFunction, rows: Rows, z: Array) -> MurphyCurve:
    """The curve of checked predictions."""
    return MurphyCurve(functional, attrs.evolve(rows, columns={"z": z}).detached())


def elementary_sums(
    functional: IdentificationFunction, rows: Rows, z: Array, thresholds: Array
) -> Array:
    """Σ w·S_η(z, y) at each threshold, from V alone and in bounded memory."""
    sums = np.zeros(len(thresholds))
    inside = np.flatnonzero(~domain_of(functional).excludes(thresholds))
    for part in chunks(len(rows)):
        y, predictions = rows.y[part], z[part]
        for some in chunks(len(inside), CACHE_ROWS // len(y)):
            eta = thresholds[inside[some], None]
            losses = (eta <= predictions) - 0.5
            losses *= identify(functional, eta, y)
            np.maximum(losses, 0, out=losses)
            weighted = losses.sum(axis=1) if rows.weights is None else losses @ rows.weights[part]
            sums[inside[some]] += 2 * weighted
    return sums


def _landmarks(z: Array, bound: BoundV) -> Array:
    """A sample of the predictions, and the middle of the outcomes: what a plot must cover."""
    some = slice(None, None, len(z) // 5000 + 1)
    z, roots = z[some], bound.take(some).anchor
    if (wrong := z != roots).any():  # a perfect prediction adds nothing to the curve
        z, roots = z[wrong], roots[wrong]
    middle = spread_sample(roots[np.isfinite(roots)], 11)
    middle = middle[1:-1] if len(middle) == 11 else middle
    # Each counts several times, so that it is not taken for an outlier among the predictions.
    return np.concatenate([z, np.repeat(middle, len(z) // 100 + 1)])
