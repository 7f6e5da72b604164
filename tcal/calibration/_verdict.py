"""The test of calibration: E[V(z, Y) | z] ≤ 0 ≤ E[V(z+, Y) | z]."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, Links, Partitions, Rows, check_rows, resolution_for
from tcal._engine import LossLike, SortedRows, check_functional, functional_of
from tcal._inference import (
    CELLS,
    OUT_OF_SAMPLE,
    Cells,
    Evidence,
    even_edges,
    merged_edges,
    ordered_contrasts,
)
from tcal.calibration._estimation import Estimation
from tcal.calibration._partitioned_sums import partitioned_tally
from tcal.calibration._scan import Scan, conclude, scan
from tcal.calibration._tally import Curve
from tcal.calibration._witness import Witness, find_witness
from tcal.core import (
    EPSILON,
    Array,
    IdentificationFunction,
    Indices,
    InputError,
    Seed,
    name_of,
)
from tcal.plotting import draw_cumulative

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Direction: TypeAlias = Literal["too high", "too low"]

ORDERED_FLOOR = 0.1
_CURVE_POINTS = 512
_NOTABLE = 0.05


@attrs.frozen(eq=False, repr=False)
class CalibrationTest:
    """A small `pvalue` refutes calibration. `statistic` is the largest standardised sum of V.

    The evidence is strongest that the predictions within `range` are `direction`. Both are None
    if no range leans either way, and mean little unless the p-value is small.
    """

    functional: IdentificationFunction
    statistic: float
    pvalue: float
    direction: Direction | None
    range: tuple[float, float] | None
    assumptions: str
    rows: int
    resolution: int | None
    """The number of bins that a Dask collection's predictions were put in, and else None."""
    shares: Array
    """The share of rows, from zero to one, at each point of the curve that `.plot()` draws."""
    predictions: Array
    cumulative: Array
    """Σ w·V(z, y) over the rows up to each of `predictions`, divided by the total weight."""
    cumulative_right: Array
    """The same for V(z+, y)."""
    _sorted: SortedRows | None
    _span: tuple[int, int]

    @cached_property
    def witness(self) -> Witness | None:
        """A threshold in `range`, and a shift of all predictions that lowers its loss.

        None if there is none, and for Dask collections, as the search needs the rows in memory.
        """
        if self.direction is None or self._sorted is None:
            return None
        too_high = self.direction == "too high"
        return find_witness(self.functional, self._sorted, *self._span, too_high)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the cumulative sum of V. It stays near zero for a calibrated forecast."""
        marked = None
        if self.direction and self.pvalue <= _NOTABLE:
            start, stop = (end / self.rows for end in self._span)
            marked = (start, stop, f"predictions {self.direction}")
        curves = (self.cumulative, self.cumulative_right)
        title = f"Calibration test: p = {self.pvalue:.2g}"
        return draw_cumulative(ax, self.shares, self.predictions, curves, marked, title)

    def __repr__(self) -> str:
        lines = [
            f"Calibration test for {name_of(self.functional)}: p = {self.pvalue:.3g} "
            f"(statistic {self.statistic:.3g}, {self.rows} rows)"
        ]
        if self.range is None or self.pvalue > _NOTABLE:
            lines.append("No evidence of miscalibration at the 5% level.")
        else:
            low, high = self.range
            place = f"of {low:.5g}" if low == high else f"from {low:.5g} to {high:.5g}"
            lines.append(f"Predictions {place} are {self.direction}.")
            if (witness := self.witness) is not None:
                lines.append(
                    f"Shifting all by {witness.shift:+.4g} lowers the elementary loss at "
                    f"η = {witness.threshold:.5g} by {witness.drop:.3g} on these rows."
                )
        if self.resolution is not None:
            lines.append(f"From at most {self.resolution} bins of z, which give no witness.")
        return "\n  ".join([*lines, f"Assumes that {self.assumptions}."])


def calibration_test(
    y: ArrayLike,
    z: ArrayLike,
    functional: LossLike,
    *,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
    resolution: int | None = None,
) -> CalibrationTest:
    """Test that z is the functional of Y given z, for predictions made without these outcomes.

    It allows for any heteroscedasticity, for skew and for discrete outcomes. For a model fitted
    to the same rows, use `Fit.calibration_test()`. Dask collections take two passes, which put the
    predictions in `resolution` bins.

    >>> calibration_test([0] * 80 + [1] * 20, [0] * 100, "median").pvalue
    1.0
    >>> calibration_test([0] * 80 + [1] * 20, [0.5] * 100, "mean").direction
    'too high'
    """
    functional = functional_of(functional)
    if bins := resolution_for(resolution, y, z, weights, default=_CURVE_POINTS):
        if dependence is not None:
            raise InputError("dependence= needs all rows in memory. Call .compute() on y and z.")
        tally, curve = partitioned_tally(functional, Partitions.of(y, z, weights), bins)
        edges = merged_edges(curve.edges, CELLS)
        tally = tally.merged(np.searchsorted(curve.edges, edges[:-1]))
        found = conclude(
            tally, *ordered_contrasts(np.diff(edges)), least_floor=ORDERED_FLOOR, rng=rng
        )
        assumptions = f"{Links().description}, and {OUT_OF_SAMPLE}"
        return _result(functional, found, edges, curve, assumptions, None, bins)
    rows = check_rows(y, {"z": z}, weights=weights, dependence=dependence)
    check_functional(functional, rows, "z")
    return calibration_test_of(functional, rows, rows["z"], rng=rng)


def calibration_test_of(
    functional: IdentificationFunction,
    rows: Rows,
    z: Array,
    *,
    jacobian: Array | None = None,
    density: Array | None = None,
    rng: Seed = None,
) -> CalibrationTest:
    """The test of checked predictions.

    If their parameters were estimated on these rows, pass the `jacobian` ∇m, one row each, and
    the `density` h(m) of the loss's measure (None for a constant one).
    """
    ordered = SortedRows.of(rows, z)
    cells = Cells(ordered.order, even_edges(ordered.z, CELLS))
    estimation, slack = None, 0.0
    origin = OUT_OF_SAMPLE
    if jacobian is not None:
        estimation = Estimation.of(functional, ordered, cells, jacobian, density)
        # A fit that passes through outcomes does so only to within rounding.
        slack = 1e-10 * float(np.ptp(rows.y)) + 8 * EPSILON * float(np.abs(z).max())
        origin = f"{estimation.absorbed.shape[1]} parameters were estimated on these rows"
    evidence = Evidence.of(functional, ordered.y, ordered.z, ordered.weights, slack=slack)
    found = scan(
        evidence,
        cells,
        *ordered_contrasts(cells.sizes),
        rows,
        least_floor=ORDERED_FLOOR,
        estimation=estimation,
        rng=rng,
    )

    fine = Cells(ordered.order, np.union1d(even_edges(ordered.z, _CURVE_POINTS), cells.edges))
    factor = evidence.unit / rows.total_weight
    curve = Curve(
        fine.edges,
        ordered.z[fine.edges[:-1]],
        ordered.z[fine.edges[1:] - 1],
        fine.sums(evidence.left) * factor,
        fine.sums(evidence.right) * factor,
    )
    assumptions = f"{rows.dependence.description}, and {origin}"
    return _result(functional, found, cells.edges, curve, assumptions, ordered)


def _result(
    functional: IdentificationFunction,
    found: Scan,
    tested: Indices,
    curve: Curve,
    assumptions: str,
    ordered: SortedRows | None,
    resolution: int | None = None,
) -> CalibrationTest:
    left, right = (np.append(0, np.cumsum(sums)) for sums in (curve.left, curve.right))
    direction, start, stop = _failure(found.contrast, tested, curve.edges, left, right)
    return CalibrationTest(
        functional,
        found.statistic,
        found.pvalue,
        direction,
        None if direction is None else (float(curve.lowest[start]), float(curve.highest[stop - 1])),
        assumptions,
        int(curve.edges[-1]),
        resolution,
        curve.edges / curve.edges[-1],
        np.append(curve.lowest[0], curve.highest),
        left,
        right,
        ordered,
        (int(curve.edges[start]), int(curve.edges[stop])),
    )


def _failure(
    contrast: Array, coarse: Indices, edges: Indices, left: Array, right: Array
) -> tuple[Direction | None, int, int]:
    """The bins over which the cumulative sum moves furthest, near where the contrast points."""
    best: tuple[Direction | None, int, int] = (None, 0, 0)
    furthest = 0.0
    sides: tuple[tuple[Direction, Array, Array], ...] = (
        ("too high", contrast, left),
        ("too low", -contrast, -right),
    )
    for direction, coefficients, curve in sides:
        if not len(cells := np.flatnonzero(coefficients > 0)):
            continue
        near = coarse[np.clip([cells[0] - 1, cells[-1] + 2], 0, len(coarse) - 1)]
        first, last = np.searchsorted(edges, near).tolist()
        curve, rows = curve[first : last + 1], edges[first : last + 1]
        start, stop = _largest_rise(curve)
        if (rise := curve[stop] - curve[start]) > furthest:
            # Ends that rise at less than half the mean rate are more likely noise.
            start, stop = _largest_rise(curve - rows * (rise / (rows[stop] - rows[start]) / 2))
            furthest, best = rise, (direction, first + start, first + stop)
    return best


def _largest_rise(curve: Array) -> tuple[int, int]:
    stop = int(np.argmax(curve - np.minimum.accumulate(curve)))
    return stop - int(np.argmin(curve[stop::-1])), stop
