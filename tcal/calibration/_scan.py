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
from tcal.calibration._maxima import maximum_pvalue, variances_of
from tcal.calibration._skew import ratio, unit_skew_size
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

    plain = variances_of(contrasts, covariance[: len(cells), : len(cells)])
    excess = _excess_variance(evidence, scores, cells, contrasts**2, dependence)
    share = min(max(100 / len(scores), least_floor), 0.25)
    reference = np.r_[np.zeros(len(windows), int), np.arange(len(windows), len(contrasts))]
    variance = variances_of(loadings, covariance) + share * plain[reference]
    if estimation is not None:
        excess = excess * np.minimum(ratio(variance, plain), 1)
    scale = np.sqrt(np.maximum(variance + excess + share * excess[reference], 0) / (1 + share))

    signed = np.concatenate([contrasts, -contrasts])
    sums = np.maximum(signed, 0) @ left + np.minimum(signed, 0) @ right
    standardised = ratio(sums, np.tile(scale, 2))
    best = int(np.argmax(standardised))
    statistic = max(float(standardised[best]), 0.0)
    loadings = ratio(loadings, np.sqrt(variance / (1 + share))[:, None])
    return Scan(statistic, maximum_pvalue(statistic, loadings, covariance, rng), signed[best])


def balanced(evidence: Evidence, cells: Cells) -> Array:
    """w·V, with each cell's jumps taken as far as brings its sum nearest to zero."""
    if evidence.right is evidence.left:
        return evidence.left
    jumps = evidence.right - evidence.left
    part = np.clip(ratio(-cells.sums(evidence.left), cells.sums(jumps)), 0, 1)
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
        scores, codes, extra = cells.unsorted(scores), cells.unsorted(codes), cells.unsorted(extra)
    return dependence.cell_covariance(scores, codes, len(cells), extra)


def _excess_variance(
    evidence: Evidence, scores: Array, cells: Cells, squares: Array, dependence: RowDependence
) -> Array:
    """What skew adds to each contrast's variance; `squares` holds its squared coefficients."""
    independent = isinstance(dependence, IndependentRows)
    sums = squares @ cells.sums(scores)
    if evidence.null_variance is None:
        excess = -evidence.skew_size(scores) * sums
    else:
        surplus = squares @ (cells.sums(scores * scores) - cells.sums(evidence.null_variance))
        if independent:
            # Two parts of the null's variance to one of the sample's match the likelihood ratio.
            return np.asarray(surplus / 3)
        excess = -surplus
    if not independent:
        excess = np.maximum(excess, -unit_skew_size(cells.unsorted(scores), dependence) * sums)
    return np.maximum(excess, 0)
