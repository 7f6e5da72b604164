"""Regressions with normal noise, and their true ranges by brute force on E[V | X]."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit, ndtr, ndtri

import tcal


def bare(z, y):
    return ndtr(z - y) - 0.5


FUNCTIONALS = {"mean": "mean", "0.75-quantile": "quantile:0.75", "bare V": bare}


@dataclass(frozen=True)
class Regression:
    """X is standard normal, and the functional of Y given X is `truth`. Clusters hold ten rows."""

    kind: str
    size: int
    wrong: bool = False
    clustered: bool = False
    noise: float = 1.0

    @property
    def params(self):
        slopes = np.linspace(1, 0.2, self.size - 1)
        return np.append(1, slopes / np.linalg.norm(slopes))

    def truth(self, X):
        index = X @ self.params[1:]
        bend = 0.5 * np.exp(index / 2) + 0.2 * X[:, 0] * X[:, -1]
        return 1 + index + self.wrong * bend

    def deviation(self, X):
        return self.noise * (0.5 + expit(X[:, 0]))

    @property
    def shift(self):
        return ndtri(0.75) if "quantile" in self.kind else 0.0

    def sample(self, n, rng):
        """The arguments and options of `sensitivity`."""
        draws, options = rng.normal(size=(n, self.size)), {}
        if self.clustered:
            ids = np.arange(n) // 10
            draws = (draws + rng.normal(size=(ids[-1] + 1, self.size))[ids]) / np.sqrt(2)
            options = {"dependence": tcal.Clustered(ids)}
        X = draws[:, 1:]
        y = self.truth(X) + self.deviation(X) * (draws[:, 0] - self.shift)
        return ("linear", X, y, FUNCTIONALS[self.kind]), options

    def true_range(self, tradeoff=4, rows=2**15):
        """Over all corners, on a Sobol sample of X with the noise integrated out."""
        from scipy.stats import qmc

        if not self.wrong:
            return self.params, self.params
        X = ndtri(qmc.Sobol(self.size - 1, rng=0).random(rows))
        truth, deviation = self.truth(X), self.deviation(X)

        def mean_of_v(z):
            if self.kind == "mean":
                return z - truth
            if self.kind == "bare V":
                return ndtr((z - truth) / np.hypot(1, deviation)) - 0.5
            return ndtr((z - truth) / deviation + self.shift) - 0.75

        fits = corner_fits(np.column_stack([np.ones(rows), X]), mean_of_v, self.params, tradeoff)
        return fits.min(axis=0), fits.max(axis=0)


def corner_fits(design, v, start, tradeoff, knots=5):
    """The roots of Σ t(m)·v(m)·x at each corner, by Newton's method with differences."""

    def root(tilt, params):
        for _ in range(100):
            z = design @ params
            low, here, high = (tilt(z + step) * v(z + step) for step in (-1e-3, 0, 1e-3))
            step = np.linalg.solve((design.T * (high - low) / 2e-3) @ design, here @ design)
            params = params - step / max(1, 4 * np.abs(step).max())
            if np.abs(step).max() < 1e-7:
                return params
        raise AssertionError("no root")

    plain = root(np.ones_like, start)
    places = np.quantile(design @ plain, (np.arange(knots) + 0.5) / knots, method="inverted_cdf")
    corners = product([1, tradeoff], repeat=knots)
    return np.array([root(lambda z, c=c: np.interp(z, places, c), plain) for c in corners])


def study(law, n, samples, rng, truth=None):
    """Coverage of each end, the limits' width over the plain interval's, and rejections."""
    lowest, highest = truth or law.true_range()
    covered, widths, rejected = [], [], []
    for _ in range(samples):
        data, options = law.sample(n, rng)
        found = tcal.sensitivity(*data, **options)
        covered.append(np.append(found.lower <= lowest, highest <= found.upper))
        plain = np.ptp(found.fit.confidence_intervals(), axis=1)
        widths.append((found.upper - found.lower - (highest - lowest)) / plain)
        rejected.append(found.pvalues <= 0.05)
    return np.array(covered), np.array(widths), np.array(rejected)
