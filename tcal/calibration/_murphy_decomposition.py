"""The decomposition's parts, threshold by threshold."""

from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import check_rows
from tcal._engine import SortedRows, bind, check_functional, functional_value
from tcal.core import Array, FunctionalLike, as_functional, name_of
from tcal.losses import MurphyCurve, murphy_of
from tcal.plotting import draw_parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@attrs.frozen(eq=False, repr=False)
class MurphyDecomposition:
    """score = miscalibration − discrimination + uncertainty, at every threshold.

    Call each part on thresholds. The area under it, against a loss's measure, is that part of the
    loss's decomposition. `thresholds` and `values` are what `.plot()` draws.
    """

    score: MurphyCurve
    recalibrated: MurphyCurve
    uncertainty: MurphyCurve

    def miscalibration(self, thresholds: ArrayLike) -> Array:
        return np.maximum(self.score(thresholds) - self.recalibrated(thresholds), 0)

    def discrimination(self, thresholds: ArrayLike) -> Array:
        return np.maximum(self.uncertainty(thresholds) - self.recalibrated(thresholds), 0)

    @property
    def thresholds(self) -> Array:
        return self.score.thresholds

    @cached_property
    def values(self) -> dict[str, Array]:
        parts = ("score", "miscalibration", "discrimination", "uncertainty")
        return {part: getattr(self, part)(self.thresholds) for part in parts}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the four parts."""
        return draw_parts(ax, self.thresholds, self.values)

    def __repr__(self) -> str:
        lines = [f"Murphy decomposition for {name_of(self.score.functional)}"]
        for part, values in self.values.items():
            peak = np.argmax(values)
            lines.append(
                f"{part} peaks at about {values[peak]:.4g}, near η = {self.thresholds[peak]:.5g}"
            )
        return "\n  ".join(lines)


def murphy_decomposition(
    y: ArrayLike, z: ArrayLike, functional: FunctionalLike, *, weights: ArrayLike | None = None
) -> MurphyDecomposition:
    """Decompose every elementary loss at once, as one recalibration is best for them all.

    Args:
        y: The outcomes.
        z: The predictions.
        functional: A name such as "quantile:0.9", or a function V(z, y).
        weights: Case weights.

    Returns:
        The score and each of its parts as a curve over thresholds.

    >>> murphy_decomposition([0, 1], [0.4, 0.6], "mean").miscalibration([0.2, 0.5])
    array([0.1, 0. ])
    """
    functional = as_functional(functional)
    rows = check_rows(y, {"z": z}, weights=weights)
    check_functional(functional, rows, "z")
    ordered = SortedRows.of(rows, rows["z"])
    level = functional_value(bind(functional, rows.y), rows.weights)
    forecasts = rows["z"], ordered.unsorted(ordered.isotonic(functional)), np.full(len(rows), level)
    return MurphyDecomposition(*(murphy_of(functional, rows, each) for each in forecasts))
