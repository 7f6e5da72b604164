"""Laws whose mean ReLU, treatment effects and oracle curves are known, and two tiny learners."""

import numpy as np
from scipy.integrate import quad
from scipy.special import ndtr, ndtri

REGULAR = np.array([-1, -0.75, -0.5, -0.25, 0.25, 0.5, 0.75, 1])
SIX_ZERO = np.array([0, 0, 0, -1, 0, 0, 1, 0.0])
ALL_ZERO = np.zeros(8)
STRATUM_LAWS = {"regular": REGULAR, "six of eight zero": SIX_ZERO, "all zero": ALL_ZERO}

PROPENSITIES = np.array([0.2, 0.4, 0.6, 0.8])
BASELINES = np.array([0.1, 0.3, 0.5, 0.7])


class StratumMeans:
    """A user's own learner for integer strata, with nothing but fit and predict."""

    def fit(self, X, y):
        strata = np.ravel(X)
        self.means = np.bincount(strata, y, 64) / np.maximum(np.bincount(strata, minlength=64), 1)

    def predict(self, X):
        return self.means[np.ravel(X)]


class IgnoresX:
    def fit(self, X, y):
        self.mean = np.mean(y)

    def predict(self, X):
        return np.full(len(X), self.mean)


def relu_mean(means):
    return np.maximum(means, 0).mean()


def covers(result, truth):
    return result.interval[0] <= truth <= result.interval[1]


def draw_strata(rng, means, n=2000, order="random", noise=np.random.Generator.standard_normal):
    x = rng.integers(len(means), size=n)
    y = means[x] + noise(rng, n)
    rows = {"random": slice(None), "X": np.argsort(x, kind="stable"), "y": np.argsort(y)}[order]
    return x[rows], y[rows]


def draw_trial(rng, effects, n=2000):
    """Four strata that confound a binary treatment and a binary outcome."""
    x = rng.integers(4, size=n)
    treatment = rng.random(n) < PROPENSITIES[x]
    return x, rng.random(n) < BASELINES[x] + treatment * np.asarray(effects)[x], treatment


def draw_gaussian(rng, n):
    x = rng.normal(size=n)
    return x, x + rng.normal(size=n)


def density(t):
    return np.exp(-t * t / 2) / np.sqrt(2 * np.pi)


def gaussian_loss(threshold, level=None, slope=1.0):
    """E S_η(z, Y) under `draw_gaussian`, for the mean or else the quantile at `level`.

    The prediction is z = slope·X, plus Φ⁻¹(level) for a quantile; a slope of one is the oracle.
    """
    if level is None:
        t, cut = threshold / np.sqrt(2), threshold / slope
        return np.sqrt(2) * (density(t) - t * ndtr(-t)) - (density(cut) - threshold * ndtr(-cut))
    cut = (threshold - ndtri(level)) / slope
    gain = quad(lambda x: (level - ndtr(threshold - x)) * density(x), cut, np.inf)[0]
    return level * ndtr(-threshold / np.sqrt(2)) - gain


def stratum_posterior(rng, x, y, draws=400):
    """Draws of the regression at each row, under a flat prior and unit noise."""
    counts = np.bincount(x)
    return rng.normal(np.bincount(x, y) / counts, counts**-0.5, (draws, len(counts)))[:, x]
