"""The isotonic mean, by pooling adjacent violators."""

import numpy as np

from tcal._numerics._arrays import CACHE_ROWS, chunks
from tcal.core import Array


def isotonic_mean(values: Array, weights: Array | None) -> Array:
    """The increasing sequence nearest to `values` in weighted least squares.

    Violators may be pooled in any order. Pooling within chunks first lets SciPy reuse three short
    work arrays, where three long ones would each take fresh pages from the system.
    """
    from scipy.optimize import isotonic_regression

    if len(values) <= CACHE_ROWS:
        return np.asarray(isotonic_regression(values, weights=weights).x)
    pools = []
    for part in chunks(len(values)):
        fit = isotonic_regression(values[part], weights=None if weights is None else weights[part])
        if 8 * len(fit.weights) > CACHE_ROWS:  # so little pools that a second pass would not pay
            return np.asarray(isotonic_regression(values, weights=weights).x)
        pools.append((fit.x[fit.blocks[:-1]], fit.weights.copy(), np.diff(fit.blocks)))
    means, totals, sizes = map(np.concatenate, zip(*pools, strict=True))
    return np.repeat(isotonic_regression(means, weights=totals).x, sizes)
