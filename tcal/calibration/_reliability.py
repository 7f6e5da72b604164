"""The reliability curve: the functional of Y given the prediction, by isotonic regression."""

from typing import TYPE_CHECKING, Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, Rows, check_rows, has_columns
from tcal._engine import LossLike, SortedRows, bind, check_functional, functional_of
from tcal._inference import Cells, edges_of_ties, out_of_sample, reach
from tcal._numerics import spread_sample
from tcal._results import percent
from tcal.calibration._deviations import deviations
from tcal.calibration._recalibrate import corners, histogram_of
from tcal.core import (
    Array,
    IdentificationFunction,
    InputError,
    Seed,
    as_count,
    as_number,
    domain_of,
    name_of,
)
from tcal.plotting import draw_reliability

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

Band: TypeAlias = Literal["consistency", "confidence"]

_POINTS = 200
_CELLS_A_KNOT = 8


@attrs.frozen(eq=False, repr=False)
class Reliability:
    """The curve through (`knots`, `values`). A calibrated forecast has it near the diagonal.

    At each of `predictions`, the curve is `fitted` and the band runs from `lower` to `upper`
    (None without a band). The band is pointwise and approximate, so expect to see it crossed here
    and there. `histogram` holds the predictions' shares of the weight, and the edges of its bars.
    """

    functional: IdentificationFunction
    knots: Array
    values: Array
    predictions: Array
    fitted: Array
    band: Band | None
    lower: Array | None
    upper: Array | None
    confidence: float
    histogram: tuple[Array, Array]
    assumptions: str

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """Draw the curve, its band and where the predictions lie."""
        band = None
        if self.lower is not None and self.upper is not None:
            name = f"{percent(self.confidence)} {self.band} band, pointwise"
            band = (self.predictions, self.lower, self.upper, name)
        return draw_reliability(ax, (self.knots, self.values), band, self.histogram, label)

    def __repr__(self) -> str:
        lines = [
            f"Reliability curve for {name_of(self.functional)}: predictions in "
            f"[{self.knots[0]:.5g}, {self.knots[-1]:.5g}] recalibrate to "
            f"[{self.values[0]:.5g}, {self.values[-1]:.5g}]"
        ]
        if self.lower is not None and self.upper is not None:
            name, inner = ("curve", self.fitted)
            if self.band == "confidence":
                name, inner = ("diagonal", self.predictions)
            outside = np.count_nonzero((inner < self.lower) | (inner > self.upper))
            lines += [
                f"The {name} is outside the approximate {percent(self.confidence)} pointwise "
                f"{self.band} band at {outside} of {len(inner)} points.",
                f"Assumes that {self.assumptions}.",
            ]
        return "\n  ".join(lines)


def reliability(
    y: ArrayLike,
    z: ArrayLike,
    functional: LossLike,
    *,
    band: Band | None = "consistency",
    confidence: float = 0.9,
    resamples: int = 500,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> Reliability:
    """The isotonic regression of y on z, with a pointwise band.

    A consistency band lies around the diagonal and shows where a calibrated forecast's curve would
    be. A confidence band lies around the curve and shows where the true one is.

    Args:
        y: The outcomes.
        z: The predictions.
        functional: A name such as "quantile:0.9", a function V(z, y), or a loss.
        band: "consistency", "confidence", or None for no band.
        confidence: The level of the band at each prediction.
        resamples: The number of draws behind the band.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        rng: A seed for the random draws, which are otherwise the same each time.
        executor: A `concurrent.futures` executor that shares out the work.

    Returns:
        The curve, and the band's `.lower` and `.upper` ends at its `.predictions`.

    >>> reliability([0, 1, 0, 1], [0.2, 0.4, 0.6, 0.8], "mean").fitted
    array([0. , 0.5, 0.5, 1. ])
    """
    functional = functional_of(functional)
    rows = check_rows(y, {"z": z}, weights=weights, dependence=dependence)
    check_functional(functional, rows, "z")
    return reliability_of(
        functional,
        rows,
        rows["z"],
        band=band,
        confidence=confidence,
        resamples=resamples,
        rng=rng,
        executor=executor,
    )


def reliability_of(
    functional: IdentificationFunction,
    rows: Rows,
    z: Array,
    *,
    band: Band | None = "consistency",
    confidence: float = 0.9,
    resamples: int = 500,
    rng: Seed = None,
    executor: "Executor | None" = None,
) -> Reliability:
    """The curve of checked predictions."""
    from scipy.optimize import isotonic_regression

    if band not in ("consistency", "confidence", None):
        raise InputError(f"band must be 'consistency', 'confidence' or None, but is {band!r}.")
    confidence = as_number("confidence", confidence, 0, 1)
    resamples = as_count("resamples", resamples, 2, 10**5)
    ordered = SortedRows.of(rows, z)
    fit = ordered.isotonic(functional)
    knots, values = corners(ordered.z, fit)
    count = max(_CELLS_A_KNOT * len(knots), _POINTS)
    cells = Cells(ordered.order, edges_of_ties(ordered.ends, ordered.z, count))
    shown = np.unique(np.linspace(0, len(cells) - 1, _POINTS).round().astype(np.intp))
    predictions, fitted = ordered.z[cells.middles[shown]], fit[cells.middles[shown]]

    lower = upper = None
    if band is not None:
        draws, growth = deviations(
            functional,
            ordered,
            fit,
            cells,
            shown,
            rows,
            calibrated=band == "consistency",
            resamples=resamples,
            rng=rng,
            executor=executor,
        )
        tails = [(1 - confidence) / 2, (1 + confidence) / 2]
        low, high = np.quantile(draws, tails, axis=0, method="weibull")
        if band == "consistency":
            lower = predictions - _widened(-low, growth)
            upper = predictions + _widened(high, -growth)
        else:
            lower, upper = fitted - _widened(high, -growth), fitted + _widened(-low, growth)
        # Every curve rises, so its limits should.
        possible = np.clip([lower, upper], *_possible(functional, ordered, predictions))
        lower, upper = (isotonic_regression(limit).x for limit in possible)
    return Reliability(
        functional,
        knots,
        values,
        predictions,
        fitted,
        band,
        lower,
        upper,
        confidence,
        histogram_of(ordered),
        out_of_sample(rows, functional),
    )


def _widened(distance: Array, growth: Array) -> Array:
    """A sample whose curve falls this far short of the true one understates the variance too."""
    distance = np.maximum(distance, 0)
    return distance * reach(1.0, growth * distance / 2)


def _possible(
    functional: IdentificationFunction, rows: SortedRows, predictions: Array
) -> tuple[float, float]:
    """No fit leaves the range of the rows' own best predictions, widened to hold the diagonal."""
    domain = domain_of(functional)
    outcomes = rows.y if has_columns(rows.y) else np.unique(spread_sample(rows.y, _POINTS))
    roots = np.append(bind(functional, outcomes).roots, predictions)
    return max(roots.min(), domain.lower), min(roots.max(), domain.upper)
