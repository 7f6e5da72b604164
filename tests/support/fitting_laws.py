"""Laws whose population minimisers follow from quadrature, and the coverage of fits to them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import root
from scipy.signal import lfilter
from scipy.special import ndtr, ndtri

import tcal

_NODES = (np.arange(400) + 0.5) / 200
_NOISE = ndtri((np.arange(2000) + 0.5) / 2000)


@dataclass(frozen=True)
class Law:
    """X is uniform on (0, 2), and Y = centre(X) + spread(X)·ε with ε standard normal."""

    centre: Callable
    spread: Callable


HETEROSCEDASTIC = Law(lambda x: 1 + x, lambda x: 0.3 + 0.7 * x)
MISSPECIFIED = Law(lambda x: 1 + x**2, lambda x: 0.5 + 0 * x)


def averaged(V):
    """E[V(z, centre + spread·ε)], for a continuous V."""
    return lambda z, c, s: V(z[:, None], c[:, None] + s[:, None] * _NOISE).mean(axis=1)


def quantile_of(level):
    return lambda z, c, s: ndtr((z - c) / s) - level


def entropic(z, y):
    return 1 - np.exp(0.3 * (y - z))


MEAN = averaged(np.subtract)
TARGETS = {
    "mean": ("mean", MEAN),
    "median": ("median", quantile_of(0.5)),
    "0.9-quantile": ("quantile:0.9", quantile_of(0.9)),
    "0.8-expectile": ("expectile:0.8", averaged(lambda z, y: abs((y < z) - 0.8) * (z - y))),
    "Huber": ("huber:1", averaged(lambda z, y: np.clip(z - y, -1, 1))),
    "bare entropic V": (entropic, averaged(entropic)),
    "bare step V": (lambda z, y: (y < z) - 0.25, quantile_of(0.25)),
}


def minimiser(law, expected_v, *, log_link=False, density=np.ones_like):
    """The root of E[h(m)·V·∇m] for a line, or for the exponential of one."""
    design = np.column_stack([np.ones_like(_NODES), _NODES])
    centre, spread = law.centre(_NODES), law.spread(_NODES)

    def gradient(params):
        m = np.exp(design @ params) if log_link else design @ params
        return (density(m) * expected_v(m, centre, spread) * (m if log_link else 1)) @ design

    start = np.linalg.lstsq(design, np.log(centre) if log_link else centre)[0]
    solution = root(gradient, start, options={"eps": 1e-6})
    assert np.abs(solution.fun).max() < 1e-3
    return solution.x


def independent(rng, n):
    return rng.normal(size=n), rng.normal(size=n), {}


def weighted(rng, n):
    return rng.normal(size=n), rng.normal(size=n), {"weights": rng.exponential(size=n)}


def serial(rng, n):
    series = lfilter([np.sqrt(0.75)], [1, -0.5], rng.normal(size=(2, n + 50)))[:, 50:]
    return *series, {"dependence": tcal.Serial()}


def clustered(rng, n):
    ids = np.arange(n) // 10
    series = (rng.normal(size=(2, n)) + rng.normal(size=(2, n // 10))[:, ids]) / np.sqrt(2)
    return *series, {"dependence": tcal.Clustered(ids)}


def coverage(
    law,
    loss,
    truth,
    replications,
    *,
    rows=independent,
    model="linear",
    n=1000,
    seed=2026,
    **options,
):
    """The share of 95% intervals that hold each parameter. A missing interval counts as a miss."""
    rng, hits = np.random.default_rng(seed), np.zeros(2)
    for _ in range(replications):
        latent, noise, extra = rows(rng, n)
        x = 2 * ndtr(latent)
        y = law.centre(x) + law.spread(x) * noise
        lower, upper = tcal.fit(model, x, y, loss, **extra, **options).confidence_intervals().T
        hits += (lower <= truth) & (truth <= upper)
    return hits / replications
