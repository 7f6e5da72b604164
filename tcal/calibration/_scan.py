"""The largest standardised contrast of the cells' sums of w·V, and its p-value.

A contrast c gives the evidence Σ c⁺·wV(z) − Σ c⁻·wV(z+), whose mean is at most zero under
calibration. Its variance is raised by a share of the whole sample's, so that narrow windows,
which are many and far from normal, need more to stand out. The null law of the maximum comes from
normal draws with the cells' covariance, so its cost does not grow with the number of rows.
"""

import attrs
import numpy as np

from tcal.calibration._cells import Cells
from tcal.calibration._estimation import Estimation
from tcal.calibration._evidence import Evidence
from tcal.calibration._maxima import maximum_pvalue
from tcal.core._dependence import IndependentRows, RowDependence
from tcal.core._types import Array, Seed


@attrs.frozen(eq=False)
class Scan:
    statistic: float
    pvalue: float
    contrast: Array
    """The cells' coefficients in the largest contrast: positive where z looks too high."""


def scan(
    evidence: Evidence,
    cells: Cells,
    windows: Array,
    shapes: Array,
    dependence: RowDependence,
    *,
    least_floor: float,
    estimation: Estimation | None = None,
    rng: Seed = None,
) -> Scan:
    """Test that every cell's mean of V is zero. The first window must hold all cells."""
    contrasts = np.concatenate([windows, shapes])
    scores = balanced(evidence, cells)
    covariance = _covariance(evidence, scores, cells, dependence, estimation)
    left, right = cells.sums(evidence.left), cells.sums(evidence.right)
    loadings = contrasts
    if estimation is not None:
        loadings = np.hstack([contrasts, -contrasts @ estimation.absorbed])
        # Where predictions tie with outcomes, the fit's equation holds for some value of the jump.
        if not ((evidence.left < 0) & (evidence.right > 0)).any():
            unsolved = estimation.absorbed @ (scores @ estimation.instruments)
            left, right = left - unsolved, right - unsolved

    plain = _quadratic(contrasts, covariance[: len(cells), : len(cells)])
    excess = excess_variance(evidence, scores, cells, contrasts**2, dependence)
    share = min(max(100 / len(scores), least_floor), 0.25)
    reference = np.r_[np.zeros(len(windows), int), np.arange(len(windows), len(contrasts))]
    variance = _quadratic(loadings, covariance) + share * plain[reference]
    if estimation is not None:
        excess = excess * np.minimum(_ratio(variance, plain), 1)
    scale = np.sqrt((variance + excess + share * excess[reference]) / (1 + share))

    signed = np.concatenate([contrasts, -contrasts])
    sums = np.maximum(signed, 0) @ left + np.minimum(signed, 0) @ right
    standardised = _ratio(sums, np.tile(scale, 2))
    best = int(np.argmax(standardised))
    statistic = max(float(standardised[best]), 0.0)
    loadings = _ratio(loadings, np.sqrt(variance / (1 + share))[:, None])
    return Scan(statistic, maximum_pvalue(statistic, loadings, covariance, rng), signed[best])


def balanced(evidence: Evidence, cells: Cells) -> Array:
    """w·V, with each cell's jumps taken as far as brings its sum nearest to zero."""
    if evidence.right is evidence.left:
        return evidence.left
    jumps = evidence.right - evidence.left
    part = np.clip(_ratio(-cells.sums(evidence.left), cells.sums(jumps)), 0, 1)
    jumps *= np.repeat(part, cells.sizes)
    return np.add(jumps, evidence.left, out=jumps)


def _covariance(
    evidence: Evidence,
    scores: Array,
    cells: Cells,
    dependence: RowDependence,
    estimation: Estimation | None,
) -> Array:
    """Of the cells' sums, followed by the sums in the fit's equations."""
    independent = isinstance(dependence, IndependentRows)
    if independent and evidence.null_variance is not None:
        scores = np.sqrt(evidence.null_variance)
    if independent and estimation is None:
        return np.diag(cells.sums(scores * scores))
    extra = np.empty((len(scores), 0))
    if estimation is not None:
        extra = estimation.instruments * scores[:, None]
    codes = cells.codes()
    if not independent:
        scores, codes, extra = map(cells.unsorted, (scores, codes, extra))
    return dependence.cell_covariance(scores, codes, len(cells), extra)


def excess_variance(
    evidence: Evidence, scores: Array, cells: Cells, squares: Array, dependence: RowDependence
) -> Array:
    """What skew adds to each contrast's variance; `squares` holds its squared coefficients."""
    independent = isinstance(dependence, IndependentRows)
    sums = squares @ cells.sums(scores)
    if evidence.null_variance is None:
        excess = _missing_size(evidence, scores) * sums
    else:
        surplus = squares @ (cells.sums(scores * scores) - cells.sums(evidence.null_variance))
        # Two parts of the null's variance to one of the sample's match the likelihood ratio.
        excess = surplus / 3 if independent else -surplus
    if not independent:
        spread = dependence.gather(np.ones(len(scores))).sum() / len(scores)
        units = spread * dependence.gather(cells.unsorted(scores))
        excess = np.maximum(excess, -_skew_size(units) * sums)
    return np.maximum(excess, 0)


def _missing_size(evidence: Evidence, scores: Array) -> float:
    """The variance that comes with each unit of a sum, if rare values are to balance it."""
    if evidence.unseen:
        return -evidence.unseen
    size = _skew_size(scores)
    if (weights := evidence.weights) is not None:
        # The rare values may so far have missed the heavy rows.
        squares = weights * weights
        pooled = _skew_size(scores / weights) * float(squares @ weights / squares.sum())
        size = max(size, pooled, key=abs)
    return -size


def _skew_size(values: Array) -> float:
    """The third cumulant over the second, enlarged where few values carry it."""
    centred = values - values.mean()
    squares = centred * centred
    if not ((second := float(squares.sum())) ** 2):
        return 0.0
    return float(squares @ centred) / second * (1 + 2 * float(squares @ squares) / second**2)


def _quadratic(rows: Array, matrix: Array) -> Array:
    return np.asarray(np.maximum(((rows @ matrix) * rows).sum(axis=1), 0))


def _ratio(numerator: Array, denominator: Array) -> Array:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.inf))
