"""Outcomes whose functionals are known, for simulations of size and coverage."""

from functools import cache

import numpy as np
from scipy import optimize, signal, stats

import tcal


def bare(z, y):
    return np.arctan(z - y)


FUNCTIONALS = {
    "mean": tcal.registry().functional("mean"),
    "quantile:0.9": tcal.registry().functional("quantile:0.9"),
    "expectile:0.8": tcal.registry().functional("expectile:0.8"),
    "huber:1": tcal.registry().functional("huber:1"),
    "bare V": bare,
}

# Each law gives the distribution of Y at a feature x in (0, 1).
LAWS = {
    "normal": lambda x: stats.norm(2 * x, 1),
    "heteroscedastic": lambda x: stats.norm(2 * x, 0.1 + 2 * x**2),
    "gamma(0.5)": lambda x: stats.gamma(0.5, scale=1 + 3 * x),
    "Poisson": lambda x: stats.poisson(0.05 + 0.8 * x),
    "binary": lambda x: stats.bernoulli(0.02 + 0.9 * x),
    "rare binary": lambda x: stats.bernoulli(0.001 + 0.01 * x),
    "lognormal": lambda x: stats.lognorm(1, scale=1 + x),
    "t(3)": lambda x: stats.t(3, 2 * x),
}
GRID = (np.arange(200) + 0.5) / 200


@cache
def truth(law, functional):
    """The functional at each x of the grid, by solving E V = 0 with quadrature."""
    return np.array([_solve(LAWS[law](x), functional) for x in GRID])


def _solve(distribution, functional):
    if (level := getattr(functional, "level", None)) and type(functional).__name__ == "Quantile":
        return distribution.ppf(level)
    if hasattr(distribution.dist, "pmf"):
        y = np.arange(30.0)
        mass = distribution.pmf(y)
    else:
        scores = np.linspace(-7, 7, 701)
        y, mass = distribution.ppf(stats.norm.cdf(scores)), stats.norm.pdf(scores)
    return optimize.brentq(lambda z: mass @ functional(np.full(len(y), z), y), -50, 200)


def draw(law, functional, shape, rng, *, normal_scores=None, levels=None):
    """x, y and the calibrated z. Correlated `normal_scores` give dependent outcomes."""
    index = rng.integers(len(GRID), size=shape)
    if levels:
        index = (2 * (index * levels // len(GRID)) + 1) * len(GRID) // (2 * levels)
    distribution = LAWS[law](GRID[index])
    if normal_scores is None:
        y = distribution.rvs(size=shape, random_state=rng)
    else:
        y = distribution.ppf(stats.norm.cdf(normal_scores))
    return GRID[index], y.astype(float), truth(law, functional)[index]


def autoregressive(shape, rng, rho=0.5):
    noise = rng.normal(size=shape) * np.sqrt(1 - rho**2)
    noise[..., 0] = rng.normal(size=shape[:-1])
    return signal.lfilter([1], [1, -rho], noise)


def clustered(shape, rng, clusters=50):
    """Normal scores with half their variance shared within a cluster, and the clusters' ids."""
    ids = np.arange(shape[-1]) % clusters
    shared = rng.normal(size=(*shape[:-1], clusters))[..., ids]
    return (shared + rng.normal(size=shape)) / np.sqrt(2), ids
