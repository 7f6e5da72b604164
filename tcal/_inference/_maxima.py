"""The law of the largest of many correlated normal variables."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tcal._numerics import as_generator, chunks, symmetric_root
from tcal.core import Array, Seed

DRAWS = 4096
_DRAWS_AT_ONCE = 512
_FEW_EXCEEDANCES = 10
_FEW_CELLS = 40


def maxima(loadings: Array, covariance: Array, rng: Seed, *, two_sided: bool = True) -> Array:
    """Draws of max |loadings·G|, or of max loadings·G, for G normal with this covariance."""
    return _draws(loadings, 0, covariance, rng, two_sided)[1]


def drawn_pvalue(reached: int, draws: int) -> float:
    """The sample counts as one more draw, which keeps the level exact."""
    return (1 + reached) / (1 + draws)


def maximum_pvalue(
    statistic: float,
    loadings: Array,
    covariance: Array,
    rng: Seed,
    *,
    two_sided: bool = True,
    joint: Array | None = None,
) -> float:
    """The chance that `maxima` reach the statistic. Far out it is Bonferroni's upper bound.

    The rows of `joint` load independent standard normals, whose length may reach it too. That
    chance is exact, so only the rest has the error of the draws.
    """
    from scipy.special import chdtrc, ndtr

    if rng is not None and not (type(rng) is int and rng >= 0):
        rng = as_generator(rng)
    if statistic <= 0:
        return 1.0
    joint = loadings[:0] if joint is None else joint
    exact = float(chdtrc(len(joint), min(statistic, 1e100) ** 2)) if len(joint) else 0.0
    sizes = np.sqrt(variances_of(loadings, covariance))
    tails = (1 + two_sided) * ndtr(-statistic / sizes[sizes > 1e-100])
    rest = float(tails.sum())
    if rest > _FEW_EXCEEDANCES / DRAWS:
        lengths, largest = _draws(
            np.vstack([joint, loadings]), len(joint), covariance, rng, two_sided
        )
        count = int(np.count_nonzero((largest >= statistic) & (lengths < statistic)))
        rest = min(drawn_pvalue(max(count, _FEW_EXCEEDANCES), DRAWS), rest)
    return float(np.clip(exact + rest, tails.max(initial=0), 1))


def _draws(
    loadings: Array, joint: int, covariance: Array, rng: Seed, two_sided: bool
) -> tuple[Array, Array]:
    """The length of the first `joint` rows, and the largest of the others."""
    # Single precision is twice as fast, and its rounding is far below the draws' own error.
    mixing, noise = _mixing(loadings, covariance).astype(np.float32), _noise(len(covariance), rng)
    lengths, largest = np.empty((2, DRAWS))
    for part in chunks(DRAWS, _DRAWS_AT_ONCE):
        draws = mixing @ noise[part].T
        lengths[part] = np.square(draws[:joint]).sum(axis=0)
        largest[part] = (np.abs(draws, out=draws) if two_sided else draws)[joint:].max(axis=0)
    return np.sqrt(lengths), largest


def normal_draws(covariance: Array, count: int, rng: Seed) -> Array:
    """Up to `DRAWS` draws with this covariance, one a column."""
    return _mixing(np.eye(len(covariance)), covariance) @ _noise(len(covariance), rng)[:count].T


def variances_of(loadings: Array, covariance: Array) -> Array:
    return np.asarray(np.maximum(((loadings @ covariance) * loadings).sum(axis=1), 0))


def _mixing(loadings: Array, covariance: Array) -> Array:
    sizes = np.sqrt(np.maximum(np.diag(covariance), 0))
    if np.count_nonzero(covariance) == np.count_nonzero(sizes):
        return np.asarray(loadings * sizes)
    safe = np.where(sizes > 0, sizes, 1)
    return np.asarray((loadings * sizes) @ symmetric_root(covariance / safe / safe[:, None]))


def _noise(size: int, rng: Seed) -> NDArray[np.float32]:
    if rng is None or type(rng) is int:
        return (_few_normals if size <= _FEW_CELLS else _many_normals)(size, rng)
    return _normals(size, rng)


def _normals(size: int, rng: Seed) -> NDArray[np.float32]:
    return as_generator(rng).standard_normal((DRAWS, size)).astype(np.float32)


# A seed gives the same draws each time, and groups of rows come with any number of cells.
_few_normals, _many_normals = (lru_cache(most)(_normals) for most in (_FEW_CELLS, 4))
