"""The range of predictions over a family's refits, with limits by the delta method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tcal._engine import jacobian, predictions
from tcal._inference import critical_value, variances_of
from tcal._numerics import ratio, times
from tcal.core import Array, declares_design
from tcal.fitting import Fit, Refit


def envelope(
    fit: Fit, members: Sequence[Refit], X: Any, offset: ArrayLike | None, confidence: float | None
) -> tuple[Array, Array]:
    """The first member is the plain fit. Under a link, the limits are those of the predictor."""
    model, (matrix, shifts) = fit.model, fit.predictor._inputs(X, offset, dense=True)
    design = model.design(matrix) if declares_design(model) else None

    def values(params: Array) -> Array:
        return predictions(model, params, matrix) if design is None else design @ params

    def errors(params: Array, covariances: Array) -> Array:
        if np.isinf(covariances).any():
            return np.full(matrix.shape[0], np.inf)
        slopes = jacobian(model, params, matrix) if design is None else design
        return np.asarray(np.max([variances_of(slopes, e) for e in covariances], axis=0) ** 0.5)

    factor, known = None, np.isfinite(fit.standard_errors)
    if confidence is not None:
        # As for parameters, the plain fit's corrections carry over to every refit.
        corrected = errors(fit.params, np.nan_to_num(fit.covariance)[None])
        factor = ratio(corrected, errors(fit.params, members[0].covariances))
        factor *= critical_value(confidence, fit.degrees_of_freedom[known].min(initial=np.inf))
        factor[errors(fit.params, np.diag(1.0 * ~known)[None]) > 0] = np.nan
    lower = upper = values(fit.params)
    for member in members:
        margin = 0.0 if factor is None else times(factor, errors(member.params, member.covariances))
        own = values(member.params)
        lower, upper = np.minimum(lower, own - margin), np.maximum(upper, own + margin)
    if shifts is not None:
        lower, upper = lower + shifts, upper + shifts
    link = model.inverse_link if declares_design(model) else None
    return (lower, upper) if link is None else (link(lower), link(upper))
