"""The law of the largest of many correlated normal variables."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tcal._numerics import as_generator, chunks, symmetric_root
from tcal.core import Array, Seed

DRAWS = 4096
_DRAWS_AT_ONCE = 512
_FEW_EXCEEDANCES = 10.0


def maxima(loadings: Array, covariance: Array, rng: Seed, *, two_sided: bool = True) -> Array:
    """Draws of max |loadings·G|, or of max loadings·G, for G normal with this covariance."""
    # Single precision is twice as fast, and its rounding is far below the draws' own error.
    mixing, noise = _mixing(loadings, covariance).astype(np.float32), _noise(len(covariance), rng)
    largest = np.empty(DRAWS)
    for part in chunks(DRAWS, _DRAWS_AT_ONCE):
        draws = mixing @ noise[part].T
        largest[part] = (np.abs(draws, out=draws) if two_sided else draws).max(axis=0)
    return largest


def maximum_pvalue(
    statistic: float, loadings: Array, covariance: Array, rng: Seed, *, two_sided: bool = True
) -> float:
    """The chance that `maxima` reach the statistic. Far out it is Bonferroni's upper bound."""
    from scipy.special import ndtr

    if rng is not None:
        rng = as_generator(rng)
    if statistic <= 0:
        return 1.0
    sizes = np.sqrt(variances_of(loadings, covariance))
    tails = (1 + two_sided) * ndtr(-statistic / sizes[sizes > 0])
    exceedances = _FEW_EXCEEDANCES
    if tails.sum() > exceedances / DRAWS:
        largest = maxima(loadings, covariance, rng, two_sided=two_sided)
        count = np.count_nonzero(largest >= statistic)
        # Two standard errors more keep the luck of the draws from raising the test's size.
        exceedances = max(float(count + 2 * np.sqrt(count * (1 - count / DRAWS))), exceedances)
    return float(np.clip(exceedances / DRAWS, tails.max(initial=0), min(tails.sum(), 1)))


def variances_of(loadings: Array, covariance: Array) -> Array:
    return np.asarray(np.maximum(((loadings @ covariance) * loadings).sum(axis=1), 0))


def _mixing(loadings: Array, covariance: Array) -> Array:
    sizes = np.sqrt(np.maximum(np.diag(covariance), 0))
    if np.count_nonzero(covariance) == np.count_nonzero(sizes):
        return np.asarray(loadings * sizes)
    safe = np.where(sizes > 0, sizes, 1)
    return np.asarray((loadings * sizes) @ symmetric_root(covariance / safe / safe[:, None]))


def _noise(size: int, rng: Seed) -> NDArray[np.float32]:
    if rng is None:
        return _default_noise(size)
    return as_generator(rng).standard_normal((DRAWS, size)).astype(np.float32)


@lru_cache(maxsize=4)
def _default_noise(size: int) -> NDArray[np.float32]:
    return _noise(size, as_generator(None))
