"""Whether the thresholds near some knots pull a parameter away from the plain fit.

A parameter that does not depend on the loss has ∂β/∂t_k = −A⁻¹g_k = 0 at every knot. The statistic
is the largest standardised sum of these pulls over a run of knots. A row acts on a pull directly,
through the fit, and through A.
"""

import numpy as np

from tcal._inference import from_student, maximum_pvalue, meets_all, variances_of
from tcal._numerics import ratio
from tcal.core import Array, Seed
from tcal.fitting import Tilting

_ABSORBED = 1e-9
"""A run that keeps less than this share of its variance is one that the fit solves exactly."""


def pull_pvalues(tilting: Tilting, rng: Seed) -> Array:
    """One for each parameter, or NaN where the fit has no error."""
    fit, scores, count = tilting.fit, tilting.scores, len(tilting.knots)
    pvalues = np.where(np.isfinite(fit.standard_errors), 1.0, np.nan)
    if count < 2 or not tilting.has_errors or meets_all(tilting.risk.terms.loss.bound, fit.fitted):
        return pvalues
    runs = np.array(
        [np.isin(range(count), range(a, b)) for a in range(count) for b in range(a + 1, count)],
        float,
    )
    solved = scores.design.times(tilting.inverse).T
    alongs = tilting.to_params @ tilting.inverse
    sums = scores.sums
    direct = scores.hats * scores.slopes - sums @ solved * scores.curvatures
    # Residuals are smaller than errors, by what the fit's own errors correct. Signs are not.
    shrinkage = ratio(np.sqrt(np.abs(tilting.plain.covariances[0].diagonal())), fit.standard_errors)
    shrinkage = np.ones(len(pvalues)) if tilting.risk.terms.jumps else np.minimum(shrinkage, 1)
    for index in np.flatnonzero(np.isfinite(pvalues)):
        own = scores.design.times(along := alongs[index])
        terms = own * direct - (tilting.breads @ along) @ solved * scores.slopes
        covariance = tilting.dependence.covariance(terms.T)
        variances = variances_of(runs, covariance)
        free = variances > _ABSORBED * np.square(own * scores.slopes).sum()
        if free.any():
            loadings = ratio(runs[free], np.sqrt(variances[free])[:, None])
            largest = np.abs(loadings @ sums @ along).max(keepdims=True) * shrinkage[index]
            statistic = from_student(largest, fit.degrees_of_freedom[index]).item()
            pvalues[index] = maximum_pvalue(statistic, loadings, covariance, rng)
    return pvalues
