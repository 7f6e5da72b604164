"""Regression functions whose Pareto set of straight lines is known: those that meet them twice."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special, stats


def _normal_expectile(level):
    def mean_of_v(z):
        below = z * stats.norm.cdf(z) + stats.norm.pdf(z)
        return (1 - level) * below - level * (below - z)

    return optimize.brentq(mean_of_v, -5, 5)


def bare_tanh(z, y):
    return np.tanh(z - y)


def bare_median(z, y):
    return (y < z) - 0.5


# Each functional's value for a standard normal variable.
OF_NORMAL = {
    "mean": 0.0,
    "median": 0.0,
    "quantile:0.9": special.ndtri(0.9),
    "expectile:0.8": _normal_expectile(0.8),
    bare_tanh: 0.0,
}


@dataclass(frozen=True)
class Law:
    """X is uniform on ±reach, and the functional of Y given X is curve(X)."""

    curve: Callable
    reach: float
    noise: float
    intercepts: tuple
    slopes: tuple
    functional: object = "mean"
    heteroscedastic: bool = False

    def sample(self, n, rng):
        x = rng.uniform(-self.reach, self.reach, n)
        scale = self.noise * (1 + 0.7 * self.heteroscedastic * x / self.reach)
        return x, self.curve(x) + scale * (rng.normal(size=n) - OF_NORMAL[self.functional])

    def grid(self, side=31):
        axes = np.linspace(*self.intercepts, side), np.linspace(*self.slopes, side)
        return np.array(np.meshgrid(*axes)).reshape(2, -1).T

    def optimal(self, lines):
        x = np.linspace(-self.reach, self.reach, 2000)
        above = lines[:, :1] + lines[:, 1:] * x > self.curve(x)
        return (above[:, 1:] != above[:, :-1]).sum(axis=1) >= 2

    def tangents(self, places=(-0.9, -0.6, -0.3, -0.1, 0, 0.2, 0.5, 0.75)):
        x = self.reach * np.array(places)
        slopes = (self.curve(x + 1e-5) - self.curve(x - 1e-5)) / 2e-5
        return np.column_stack([self.curve(x) - slopes * x, slopes])

    def but(self, **changes):
        return replace(self, **changes)


LOGISTIC = Law(special.expit, 4, 0.1, (0.2, 0.8), (0.01, 0.32))
CUBIC = Law(lambda x: x**3, 1.5, 0.5, (-3, 3), (0.1, 6))
EXPONENTIAL = Law(np.exp, 1.5, 0.4, (-1, 3), (0.1, 4))
WAVE = Law(lambda x: x + 0.4 * np.sin(2 * x), 3, 0.3, (-2, 2), (0.2, 2))
LINE = Law(lambda x: 1 + 2 * x, 1, 1, (0, 2), (0.5, 3.5), heteroscedastic=True)


def counts(n, rng):
    """Poisson counts whose median is exactly 1 + 2x."""
    x = rng.integers(0, 5, n).astype(float)
    return x, rng.poisson(1 + 2 * x).astype(float)
