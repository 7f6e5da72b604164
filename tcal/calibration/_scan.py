"""The largest standardised contrast of the cells' sums of w·V, and its p-value.

A contrast c gives the evidence Σ c⁺·wV(z) − Σ c⁻·wV(z+), whose mean is at most zero under
calibration. Its variance is raised by a share of the whole sample's, so that narrow windows,
which are many and far from normal, need more to stand out. The null law of the maximum comes from
normal draws with the cells' covariance, so its cost does not grow with the number of rows.
"""

import math

import attrs
import numpy as np

from tcal._data import Rows
from tcal._inference import (
    Cells,
    Evidence,
    dependence_of,
    maximum_pvalue,
    unit_skew_size,
    variances_of,
)
from tcal._numerics import ratio
from tcal.calibration._estimation import Estimation
from tcal.calibration._tally import Tally, jump_shares
from tcal.core import Array, Seed

_LEAST_SPREAD = 0.25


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
    rows: Rows,
    *,
    least_floor: float,
    estimation: Estimation | None = None,
    rng: Seed = None,
) -> Scan:
    """Test that every cell's mean of V is zero. The first window must hold all cells."""
    if estimation is not None:
        evidence = estimation.settled(evidence)
    tally, independent = Tally.of(evidence, cells), rows.dependence.independent
    if independent and estimation is None:
        return conclude(tally, windows, shapes, least_floor=least_floor, rng=rng)
    scores = spreads = balanced(evidence, cells)
    if independent and evidence.null_variance is not None:
        spreads = np.sqrt(evidence.null_variance)
    extra, absorbed = np.empty((len(scores), 0)), np.empty((len(cells), 0))
    unsolved = np.zeros(len(cells))
    if estimation is not None:
        extra, absorbed = estimation.instruments * spreads[:, None], estimation.absorbed
        # Where predictions tie with outcomes, the fit's equation holds for some value of the jump.
        if not ((evidence.left < 0) & (evidence.right > 0)).any():
            unsolved = absorbed @ (scores @ estimation.instruments)
    codes, unit_skew = cells.codes(), None
    if not independent:
        spreads, codes, extra = (
            cells.unsorted(spreads),
            cells.unsorted(codes),
            cells.unsorted(extra),
        )
    dependence = dependence_of(rows, spreads)
    if not independent:
        unit_skew = unit_skew_size(dependence.gather(spreads), dependence)
    covariance = dependence.cell_covariance(spreads, codes, len(cells), extra)
    joint = _Joint(covariance, absorbed, unsolved, unit_skew)
    return conclude(tally, windows, shapes, least_floor=least_floor, joint=joint, rng=rng)


@attrs.frozen(eq=False)
class _Joint:
    """How the cells' sums hang together, through dependent rows or estimated parameters."""

    covariance: Array
    """Of the cells' sums, followed by the sums in the fit's equations."""
    absorbed: Array
    unsolved: Array
    """What the cells' sums would lose if the fit solved its equations exactly."""
    unit_skew: float | None
    """None for independent rows."""


def conclude(
    tally: Tally,
    windows: Array,
    shapes: Array,
    *,
    least_floor: float,
    joint: _Joint | None = None,
    rng: Seed = None,
) -> Scan:
    """The test from the cells' sums. Without `joint`, they are independent."""
    count = len(tally.counts)
    if joint is None:
        own = tally.squares if tally.kind is None else tally.null_variances
        joint = _Joint(np.diag(own), np.empty((count, 0)), np.zeros(count), None)
    contrasts = np.concatenate([windows, shapes])
    loadings = np.hstack([contrasts, -contrasts @ joint.absorbed])

    plain = variances_of(contrasts, joint.covariance[:count, :count])
    share = min(max(100 / tally.counts.sum(), least_floor), 0.25)
    whole = np.r_[np.zeros(len(windows), int), np.arange(len(windows), len(contrasts))]
    variance = variances_of(loadings, joint.covariance) + share * plain[whole]
    excess = _excess_variance(tally, contrasts**2, joint.unit_skew)
    if joint.absorbed.size:
        # Residuals are smaller than errors, and β is an estimate too.
        rows, parameters = tally.counts.sum(), joint.absorbed.shape[1]
        excess = np.maximum(excess, 0) * np.minimum(ratio(variance, plain), 1)
        excess += variance * (0.03 + parameters / max(rows - parameters, 1))
    scale = np.sqrt(np.maximum(variance + excess + share * excess[whole], 0) / (1 + share))

    signed = np.concatenate([contrasts, -contrasts])
    left, right = tally.left - joint.unsolved, tally.right - joint.unsolved
    sums = np.maximum(signed, 0) @ left + np.minimum(signed, 0) @ right
    standardised = ratio(sums, np.tile(scale, 2))
    best = int(np.argmax(standardised.round(9)))
    statistic = float(standardised[best]) if standardised[best] > 1e-9 else 0.0
    loadings = ratio(loadings, np.sqrt(variance / (1 + share))[:, None])
    pvalue = maximum_pvalue(statistic, loadings, joint.covariance, rng)
    if joint.absorbed.size:
        # A saturated model leaves no noise, and then the solver's rounding must not count.
        pvalue = max(pvalue, math.erfc(statistic / _LEAST_SPREAD / math.sqrt(2)))
    return Scan(statistic, pvalue, signed[best] * (statistic > 0))


def balanced(evidence: Evidence, cells: Cells) -> Array:
    """w·V, with each cell's jumps taken as far as brings its sum nearest to zero."""
    if evidence.right is evidence.left:
        return evidence.left
    jumps = evidence.right - evidence.left
    jumps *= np.repeat(jump_shares(cells.sums(evidence.left), cells.sums(jumps)), cells.sizes)
    jumps += evidence.left
    return jumps


def _excess_variance(tally: Tally, squares: Array, unit_skew: float | None) -> Array:
    """What skew adds to each contrast's variance; `squares` holds its squared coefficients."""
    sums = squares @ np.clip(0, tally.left, tally.right)
    if tally.kind is None:
        excess = -(tally.unseen or tally.powers.skew_size) * sums
    else:
        excess = squares @ (tally.null_variances - tally.squares)
        if unit_skew is None:
            # Two parts of the null's variance to one of the sample's match the likelihood ratio.
            return np.asarray(-excess / 3)
    return np.asarray(np.maximum(np.maximum(excess, -(unit_skew or 0) * sums), 0))
