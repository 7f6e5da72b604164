"""The law of the largest of many correlated normal variables."""

from functools import lru_cache

import numpy as np

from tcal.core._random import as_generator
from tcal.core._types import Array, Seed

DRAWS = 4096
_FEW_EXCEEDANCES = 10


def normal_draws(loadings: Array, covariance: Array, rng: Seed) -> Array:
    """Draws of loadings·G for G normal with this covariance, one draw a column."""
    sizes = np.sqrt(np.maximum(np.diag(covariance), 0))
    safe = np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(covariance / safe / safe[:, None])
    # The symmetric root is continuous in the covariance, so rounding cannot change the draws.
    root = (vectors * np.sqrt(np.where(values > 1e-12, values, 0))) @ vectors.T
    noise = _default_noise(len(root)) if rng is None else _noise(len(root), rng)
    return np.asarray(((loadings * sizes) @ root) @ noise)


def maximum_pvalue(
    statistic: float, loadings: Array, covariance: Array, rng: Seed, *, two_sided: bool = True
) -> float:
    """P(max |loadings·G| ≥ statistic). Beyond the draws' reach it is Bonferroni's upper bound."""
    from scipy.special import ndtr

    draws = normal_draws(loadings, covariance, rng)
    if statistic <= 0:
        return 1.0
    sizes = np.sqrt(np.maximum(((loadings @ covariance) * loadings).sum(axis=1), 0))
    tails = (1 + two_sided) * ndtr(-statistic / sizes[sizes > 0])
    largest = (np.abs(draws, out=draws) if two_sided else draws).max(axis=0)
    exceedances = max(int(np.count_nonzero(largest >= statistic)), _FEW_EXCEEDANCES)
    return float(np.clip(exceedances / DRAWS, tails.max(initial=0), tails.sum()))


def _noise(size: int, rng: Seed) -> Array:
    return as_generator(rng).standard_normal((size, DRAWS))


@lru_cache(maxsize=4)
def _default_noise(size: int) -> Array:
    return _noise(size, None)
