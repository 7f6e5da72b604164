"""The continuous ranked probability score, and its parts.

The CRPS is twice the integral of the pinball loss over the levels. Its parts are the integrals of
those of `decompose`: the quantile-based decomposition of Arnold, Walz, Ziegel and Gneiting.
"""

from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Grid, Rows, check_rows
from tcal._engine import Loss
from tcal._results import Table, Tabular
from tcal.calibration import decompose_of
from tcal.core import Array, InputError, Measure
from tcal.distributional._crps_rows import of_climatology
from tcal.distributional._forecasts import DistributionLike
from tcal.distributional._scored import CRPSLoss, Scored
from tcal.plotting import draw_parts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARTS = ("score", "miscalibration", "discrimination", "uncertainty")
_EDGES = np.sin(np.linspace(0, np.pi / 2, 49)) ** 2
"""Cells of levels. They narrow towards 0 and 1, where a measure on high thresholds puts all."""
_LEVELS = (_EDGES[:-1] + _EDGES[1:]) / 2


def crps(
    y: ArrayLike,
    forecast: DistributionLike,
    measure: Measure | None = None,
    fair: bool = False,
    member: Hashable | None = None,
    *,
    weights: ArrayLike | None = None,
) -> "CRPS":
    """The mean of ∫ (F(η) − 1{y ≤ η})² dH(η), with F each row's forecast. Lower is better.

    Args:
        y: The outcomes.
        forecast: A SciPy distribution, or an ensemble with one column a member. A member may be
            missing (NaN) in some rows. One column alone is a point forecast.
        measure: H, which weights the thresholds, as in `Uniform(5, np.inf)`. By default all count
            alike.
        fair: Whether to estimate the score of the law from which the members were drawn, so that
            ensembles of different sizes compare.
        member: The dimension of a DataArray that runs over the members.
        weights: Case weights.

    Returns:
        The `.score` and the values `.per_row`. The score's parts are found on first use.

    >>> result = crps([1, 4], [[0, 2], [1, 3]])
    >>> result.score, result.per_row
    (1.0, array([0.5, 1.5]))
    """
    loss = CRPSLoss(measure, fair, member)
    y = loss.outcomes_for(y, [forecast])
    scored = loss.scored(y, "forecast", forecast)
    rows = check_rows(scored.y if weights is None else y, weights=weights)
    kept = scored if rows.kept is None else scored.take(rows.kept)
    return CRPS(kept, attrs.evolve(rows, y=kept.y), scored.per_row.copy(), Grid.of(y, rows.given))


def crps_of(scored: Scored, rows: Rows) -> "CRPS":
    """The result for checked rows."""
    return CRPS(scored, rows, scored.per_row, Grid.of(None, len(rows)))


@attrs.frozen(eq=False, repr=False, slots=False)
class CRPS(Tabular):
    """score = miscalibration − discrimination + uncertainty, none of them negative.

    `per_row` has each row's score, also where its weight is zero.
    """

    _scored: Scored
    _rows: Rows
    per_row: Array
    _grid: Grid

    @cached_property
    def score(self) -> float:
        return self._rows.mean(self._scored.per_row)

    @property
    def miscalibration(self) -> float:
        """What recalibrating every quantile would gain on these rows."""
        return self.score - self._recalibrated

    @property
    def discrimination(self) -> float:
        """What the recalibrated forecast gains over the distribution of all outcomes."""
        return self.uncertainty - self._recalibrated

    @cached_property
    def uncertainty(self) -> float:
        """The score of the distribution of all outcomes."""
        value = of_climatology(self._rows.y, self._rows.weights, self._scored.loss.measure)
        if not np.isfinite(value):
            raise InputError(
                "Even the distribution of all outcomes has an infinite score, so the CRPS has no "
                "parts. Choose a measure with less mass."
            )
        return value

    def __float__(self) -> float:
        return self.score

    def to_xarray(self) -> Any:
        """`per_row` as a DataArray, with the dimensions and coordinates of the outcomes."""
        return self._grid.holding("crps", self.per_row)

    def table(self) -> Table:
        return Table({part: [getattr(self, part)] for part in _PARTS}, self._title)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The pinball loss and its parts against the level. Twice each area is the CRPS's part."""
        return draw_parts(ax, _LEVELS, self._by_level)

    def __repr__(self) -> str:
        # The parts take far longer than the score, so printing does not ask for them.
        return f"{self._title}: {self.score:.6g}. .table() adds its parts."

    _repr_html_ = None  # type: ignore[assignment]

    @property
    def _title(self) -> str:
        return f"Mean {self._scored.loss} of {len(self._rows):,} rows"

    @cached_property
    def _by_level(self) -> dict[str, Array]:
        scored, table = self._scored, np.empty((len(_PARTS), len(_LEVELS)))
        for k, level in enumerate(_LEVELS.tolist()):
            loss = Loss(f"quantile:{level!r}", scored.loss.measure)
            parts = decompose_of(loss, self._rows, scored.quantiles(level))
            table[:, k] = [getattr(parts, part) for part in _PARTS]
        return dict(zip(_PARTS, table, strict=True))

    @cached_property
    def _recalibrated(self) -> float:
        """The uncertainty is exact, so the cells of levels give only the share that remains."""
        if not self.uncertainty:
            return 0.0
        gained, total = (self._by_level[part] @ np.diff(_EDGES) for part in _PARTS[2:])
        return min(self.uncertainty * max(float(1 - gained / total), 0.0), self.score)
