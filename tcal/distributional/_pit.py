"""The probability integral transform, and the quantile calibration curve that is its CDF.

PIT = P(Y < y) + U·P(Y = y), with U uniform, is uniform when y is a draw from the forecast.
"""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tcal._data import Dependence, Rows, as_floats
from tcal._inference import dependence_of, drawn_pvalue
from tcal._numerics import chunks, sort_with_order, symmetric_root
from tcal._results import p_is
from tcal.core import Array, Seed, as_count, as_number
from tcal.distributional._crps_rows import member_counts
from tcal.distributional._forecasts import (
    DistributionLike,
    Forecast,
    check_forecast,
    private_generator,
    require_numbers,
)
from tcal.plotting import draw_pit_histogram, draw_quantile_calibration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CELLS = 12
_DRAWS = 4000
_OVERSHOOT = 0.5826
"""How far, in standard deviations of a step, a Brownian path peaks above its grid (Siegmund)."""


def pit(y: ArrayLike, distribution: DistributionLike, *, rng: Seed = None) -> Array:
    """P(Y < y) + U·P(Y = y) under each row's forecast, with U uniform on [0, 1].

    For an ensemble of m members it is the randomised rank of y among all m + 1 values, on [0, 1].

    Args:
        y: The outcomes.
        distribution: A SciPy distribution, or an ensemble with one column a member.
        rng: A seed for U.

    Returns:
        One value a row. They are uniform if the forecast is calibrated.

    >>> from scipy import stats
    >>> pit([0, 1], stats.norm([0, 0], [1, 2])).round(3)
    array([0.5  , 0.691])
    """
    rows, forecast = check_forecast(y, distribution)
    return _transform(rows.y, forecast, rng)


@attrs.frozen(eq=False, repr=False)
class QuantileCalibration:
    """The share of PIT values at or below each level. Call it on levels.

    The curve steps up to `coverage[i]` at `levels[i]`, the sorted PIT values. That of a calibrated
    forecast stays within `half_width` of the diagonal, at all levels at once, with probability
    about `confidence`. `statistic` is the largest distance, which is reached at `worst_level`.
    """

    levels: Array
    coverage: Array
    half_width: float
    confidence: float
    statistic: float
    worst_level: float
    pvalue: float
    assumptions: str

    @property
    def lower(self) -> Array:
        """The band's lower edge at `levels`."""
        return np.maximum(self.levels - self.half_width, 0)

    @property
    def upper(self) -> Array:
        """The band's upper edge at `levels`."""
        return np.minimum(self.levels + self.half_width, 1)

    def __call__(self, levels: ArrayLike) -> Array:
        passed = np.searchsorted(self.levels, as_floats("levels", levels), side="right")
        return np.where(passed > 0, self.coverage[passed - 1], 0.0)

    def histogram(self, bins: int = 10) -> Array:
        """The density of the PIT values in equal bins. It is near 1 for a calibrated forecast."""
        edges = np.linspace(0, 1, as_count("bins", bins) + 1)
        return np.diff(self(edges[1:]), prepend=0) * bins

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """The curve, in the band around the diagonal."""
        band = self.half_width, self.confidence
        return draw_quantile_calibration(ax, self.levels, self.coverage, *band, label)

    def plot_histogram(self, ax: "Axes | None" = None, *, bins: int = 10) -> "Axes":
        """The PIT histogram: a U shows forecasts that are too narrow, and a hump too wide."""
        return draw_pit_histogram(ax, self.histogram(bins))

    def __repr__(self) -> str:
        return (
            f"Quantile calibration of {len(self.levels):,} rows: {p_is(self.pvalue)}\n"
            f"Coverage is furthest from its level at {self.worst_level:.3g}, by "
            f"{self.statistic:.3g}; the {100 * self.confidence:g}% band allows "
            f"{self.half_width:.3g}.\nAssumes that {self.assumptions}."
        )


def quantile_calibration(
    y: ArrayLike,
    distribution: DistributionLike,
    *,
    confidence: float = 0.95,
    weights: ArrayLike | None = None,
    dependence: Dependence | None = None,
    rng: Seed = None,
) -> QuantileCalibration:
    """The CDF of the PIT values, with a simultaneous (Kolmogorov) band around the diagonal.

    Args:
        y: The outcomes.
        distribution: A SciPy distribution, or an ensemble with one column a member.
        confidence: The level of the band.
        weights: Case weights.
        dependence: `Serial(...)` or `Clustered(...)`. Without it, rows are independent.
        rng: A seed for the random draws, which are otherwise the same each time.

    Returns:
        The curve, to call at any levels, with its band and the `.pvalue` of uniformity.

    >>> from scipy import stats
    >>> y = np.random.default_rng(0).normal(0, 2, 200)
    >>> quantile_calibration(y, stats.norm(0, 1)).pvalue < 0.01  # too narrow a forecast
    True
    """
    confidence = as_number("confidence", confidence, 0, 1)
    rows, forecast = check_forecast(y, distribution, weights=weights, dependence=dependence)
    return quantile_calibration_of(rows, forecast, confidence, rng)


def quantile_calibration_of(
    rows: Rows, forecast: Forecast, confidence: float, rng: Seed
) -> QuantileCalibration:
    """For checked forecasts. An ensemble's missing members come last in their row."""
    from scipy.special import kolmogi, kolmogorov

    values = _transform(rows.y, forecast, rng)
    levels, coverage, effective_rows = _empirical_cdf(values, rows.weights)
    distances = coverage - levels
    np.maximum(distances[1:], levels[1:] - coverage[:-1], out=distances[1:])
    distances[0] = max(distances[0], levels[0])
    worst = np.argmax(distances)
    statistic = float(distances[worst])

    # Stephens' correction carries Kolmogorov's limit down to a handful of rows.
    root = np.sqrt(effective_rows)
    root += 0.12 + 0.11 / root
    half_width, pvalue = kolmogi(1 - confidence) / root, kolmogorov(statistic * root)
    if not rows.dependence.independent:
        # Estimated covariances can come out too small, so dependence only ever widens the band.
        peaks = _dependent_peaks(values, rows, private_generator(rng, rows.y))
        half_width = max(half_width, np.quantile(peaks, confidence))
        pvalue = max(pvalue, drawn_pvalue(int(np.sum(peaks >= statistic)), len(peaks)))
    return QuantileCalibration(
        levels,
        coverage,
        min(float(half_width), 1.0),
        confidence,
        statistic,
        float(levels[worst]),
        float(pvalue),
        rows.dependence.description,
    )


def _transform(y: Array, forecast: Forecast, rng: Seed) -> Array:
    if isinstance(forecast, np.ndarray):
        below, at_most = _rank_limits(y, forecast)
    else:
        below, at_most = map(require_numbers, forecast.cdf_limits(y))
        if not forecast.is_discrete:
            return at_most
    return below + private_generator(rng, y).random(len(y)) * (at_most - below)


def _rank_limits(y: Array, members: Array) -> tuple[Array, Array]:
    size = members.shape[1]
    below, at_most = np.empty(len(y)), np.empty(len(y))
    for rows in chunks(len(y), 2**16 // size):
        # A matrix product counts along short rows several times faster than a sum does.
        below[rows] = (members[rows] < y[rows, None]) @ np.ones(size, np.float32)
        at_most[rows] = (members[rows] <= y[rows, None]) @ np.ones(size, np.float32)
    places = member_counts(members) + 1
    return below / places, (at_most + 1) / places


def _empirical_cdf(values: Array, weights: Array | None) -> tuple[Array, Array, float]:
    if weights is None:
        return np.sort(values), np.arange(1, len(values) + 1) / len(values), len(values)
    levels, order = sort_with_order(values)
    passed = np.cumsum(weights[order])
    return levels, passed / passed[-1], float(passed[-1] ** 2 / (weights @ weights))


def _dependent_peaks(values: Array, rows: Rows, generator: np.random.Generator) -> Array:
    """Draws of the curve's largest distance from the diagonal, from its covariance on a grid."""
    grid = np.arange(1, _CELLS) / _CELLS
    scores = np.array([rows.weighted((values <= t) - t) for t in grid]).T
    covariance = dependence_of(rows, values).covariance(scores)
    size = max(float(covariance.diagonal().max()), 1e-300)
    root = symmetric_root(covariance / size) * (np.sqrt(size) / rows.total_weight)
    paths = generator.standard_normal((_DRAWS, len(grid))) @ root
    step = np.diff(paths, axis=1, prepend=0, append=0).std()
    peaks: Array = np.abs(paths).max(axis=1) + _OVERSHOOT * step
    return peaks
