"""The terms of the squared kernel calibration error, for each kind of forecast.

h(i, j) = exp(−W₂(i, j)/prediction_scale)·⟨residual i, residual j⟩. Under calibration each
residual has mean zero given everything that W₂ depends on.
"""

from collections.abc import Iterator

import attrs
import numpy as np

from tcal._numerics import chunks, spread_sample
from tcal.core import Array, Indices
from tcal.distributional._embedding import AtomResiduals, NormalResiduals, Residuals
from tcal.distributional._forecasts import Forecast, require_numbers
from tcal.distributional._scipy import Distributions, Normals

_REACH = 5.5
"""Quadrature covers the quantiles within this many normal scores of the median."""
_NARROW = 1e-3
"""An atom that fills less of a cell is weighted as in a continuous law. So is one that SciPy's
CDF puts elsewhere than its quantile function, as for huge counts: its quotient would be noise."""
_MOST_COORDINATES = 64
_SCALE_SAMPLE = 64
_VALUES_AT_ONCE = 2**18


@attrs.frozen(eq=False)
class Terms:
    """All that h needs, one entry a row, with lengths in units of the two scales.

    The Euclidean distance between `coordinates` is W₂. The first column of `outcomes` is observed,
    and the others are drawn under calibration.
    """

    coordinates: Array
    residuals: Residuals
    outcomes: Array
    factor: float

    def take(self, blocks: Indices) -> "Terms":
        taken = self.coordinates[blocks], self.residuals.take(blocks), self.outcomes[blocks]
        return Terms(*taken, self.factor)

    def matrices(self) -> Iterator[Array]:
        """h within each block, for each column of outcomes."""
        from scipy.spatial.distance import cdist

        similarity = np.array([cdist(block, block) for block in self.coordinates])
        np.negative(np.minimum(similarity, 100, out=similarity), out=similarity)
        np.exp(similarity, out=similarity)
        similarity *= self.factor
        for products in self.residuals.products(self.outcomes):
            products *= similarity
            yield products


def terms_of(
    y: Array,
    forecast: Forecast,
    scales: tuple[float | None, float | None],
    replicas: int,
    generator: np.random.Generator,
) -> tuple[Terms, float, float]:
    """The terms with `replicas` columns of outcomes, and the prediction and outcome scales."""
    n, factor = len(y), 1.0
    masses: Array | None = None
    outcomes = np.repeat(y[:, None], replicas, axis=1)
    drawn, lots = outcomes[:, 1:], chunks(replicas - 1, _VALUES_AT_ONCE // n)
    if isinstance(forecast, np.ndarray):
        # The outcome joins the members. Given the m + 1 values, it is any one of them with equal
        # chance. Given the members alone it does not follow their distribution, so a W₂ between
        # members would correlate with the residuals, and reject calibrated ensembles.
        atoms = np.column_stack([forecast, y])
        atoms.sort(axis=1)
        count = atoms.shape[1]
        # k(y, ·) less the members' mean is (m + 1)/m times k(y, ·) less the mean of all.
        factor = (count / (count - 1)) ** 2
        for part in lots:
            picks = generator.integers(count, size=drawn[:, part].shape)
            drawn[:, part] = np.take_along_axis(atoms, picks, axis=1)
        kept = min(count, _MOST_COORDINATES)
        ranks = ((np.arange(kept) + 0.5) * count / kept).astype(np.intp)
        coordinates = _coordinates(
            atoms if kept == count else atoms[:, ranks], np.full(kept, 1 / kept)
        )
    else:
        for part in lots:
            scores = generator.standard_normal(drawn[:, part].T.shape)
            drawn[:, part] = require_numbers(forecast.at_score(scores)).T
        if isinstance(forecast, Normals):
            coordinates = np.column_stack(np.broadcast_arrays(forecast.mean, forecast.sd, y)[:2])
        else:
            nodes = int(np.clip(2**20 // n, 10, 80))
            atoms, masses = _quadrature(forecast, n, nodes, generator)
            coordinates = _quantile_coordinates(forecast, n, nodes * 2 // 5)

    prediction_scale, outcome_scale = scales
    outcome_scale = outcome_scale or _outcome_scale(y, coordinates)
    origin = np.partition(y, n // 2)[n // 2]
    coordinates[:, 0] -= origin
    coordinates /= outcome_scale
    prediction_scale = prediction_scale or outcome_scale * _median_distance(coordinates)
    residuals: Residuals
    if isinstance(forecast, Normals):
        residuals = NormalResiduals(*coordinates.T.copy())
    else:
        atoms -= origin
        atoms /= outcome_scale
        residuals = AtomResiduals(atoms, masses)
    coordinates *= outcome_scale / prediction_scale
    outcomes -= origin
    outcomes /= outcome_scale
    return Terms(coordinates, residuals, outcomes, factor), prediction_scale, outcome_scale


def member_noise(members: Array, outcome_scale: float) -> float:
    """What pairing each member with itself adds to the mean of h(i, i)."""
    size = members.shape[1]
    alike = sum(
        np.exp(-0.5 * ((members[:, lag:] - members[:, :-lag]) / outcome_scale) ** 2).sum()
        for lag in range(1, size)
    )
    return float((1 - 2 * alike / (len(members) * size * (size - 1))) / size)


def _quadrature(
    forecast: Distributions, n: int, nodes: int, generator: np.random.Generator
) -> tuple[Array, Array]:
    """Atoms and masses from the trapezoidal rule in normal scores.

    Each row's grid has its own random shift. So whatever error heavy tails or jumps leave has mean
    zero and is independent between rows, and cannot pass for miscalibration.
    """
    from scipy.special import ndtri

    step, shift = 2 * _REACH / nodes, generator.random(n)
    atoms, masses = np.empty((nodes, n)), np.empty((nodes, n))
    for part in chunks(nodes, _VALUES_AT_ONCE // n):
        scores = (np.arange(nodes)[part, None] + shift) * step - _REACH
        atoms[part] = require_numbers(forecast.at_score(scores))
        masses[part] = step * np.exp(-0.5 * scores**2) / np.sqrt(2 * np.pi)
        if forecast.is_discrete:
            # An atom's mass over its chance of being hit, which is exact if that chance is 1.
            below, at_most = forecast.cdf_limits(atoms[part])
            low, high = (np.clip(ndtri(level), -_REACH, _REACH) for level in (below, at_most))
            chance = np.minimum((high - low) / step, 1)
            wide = (chance > _NARROW) & (low <= scores) & (scores <= high)
            np.divide(at_most - below, chance, out=masses[part], where=wide)
    if forecast.is_discrete:
        masses[1:][atoms[1:] == atoms[:-1]] = 0
        # The masses sum to one only on average, which would drown a forecast much narrower than
        # the kernel. The median takes up the difference, and does not depend on the shift.
        median = np.broadcast_to(require_numbers(forecast.at_score(np.zeros(1))), n)
        atoms, masses = np.vstack([atoms, median]), np.vstack([masses, 1 - masses.sum(axis=0)])
    return atoms.T, masses.T


def _quantile_coordinates(forecast: Distributions, n: int, nodes: int) -> Array:
    reach = min(4.0, 0.5 * nodes)
    scores = np.linspace(-reach, reach, nodes)
    masses = np.exp(-0.5 * scores**2)
    quantiles = require_numbers(forecast.at_score(scores[:, None]))
    return _coordinates(np.broadcast_to(quantiles, (nodes, n)).T, masses / masses.sum())


def _coordinates(quantiles: Array, masses: Array) -> Array:
    """The mean, then the centred quantiles: W₂² = ∫ (Q − Q′)² is the sum of both parts' squares."""
    middle = quantiles[:, len(masses) // 2, None]
    coordinates = np.empty((len(quantiles), len(masses) + 1))
    centred = np.subtract(quantiles, middle, out=coordinates[:, 1:])
    excess = centred @ masses
    coordinates[:, 0] = middle[:, 0] + excess
    centred -= excess[:, None]
    centred *= np.sqrt(masses)
    return coordinates


def _outcome_scale(y: Array, coordinates: Array) -> float:
    """The median distance between outcomes that differ, or else the forecasts' median spread."""
    sample = spread_sample(y, _SCALE_SAMPLE)
    between = _positive_median(np.abs(sample[:, None] - sample))
    return between or _positive_median(_spreads(coordinates)) or 1.0


def _median_distance(coordinates: Array) -> float:
    """The median W₂ between forecasts that differ, among some at even ranks."""
    from scipy.spatial.distance import pdist

    order = np.argsort(coordinates[:, 0] + np.euler_gamma * _spreads(coordinates))
    ranks = np.linspace(0, len(order) - 1, min(len(order), _SCALE_SAMPLE)).astype(np.intp)
    distances = pdist(coordinates[order[ranks]])
    return _positive_median(distances[distances > 1e-8]) or 1.0


def _spreads(coordinates: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", coordinates[:, 1:], coordinates[:, 1:])))


def _positive_median(values: Array) -> float:
    positive = values[values > 0]
    return float(np.median(positive)) if len(positive) else 0.0
