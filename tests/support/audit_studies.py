"""Tables of features with outcomes that are calibrated, or wrong in one planted segment."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import optimize, signal
from scipy.special import expit, ndtr, ndtri

import tcal


def bare(z, y):
    return np.arctan(z - y)


FUNCTIONALS = {"quantile": "quantile:0.9", "rare quantile": "quantile:0.99", "bare V": bare}
LAWS = ("binary", "rates", "quantile", "bare V")
HARD_LAWS = ("rare binary", "rare quantile", "claim costs", "lognormal", "noisy segment")


@dataclass
class Sample:
    y: np.ndarray
    z: np.ndarray
    X: dict
    functional: object
    weights: np.ndarray | None
    dependence: object

    def audit(self):
        options = {"weights": self.weights, "dependence": self.dependence}
        return tcal.audit(self.y, self.z, self.X, self.functional, **options)


def features(rng, n, count, groups=None):
    """Normal features, then an age with gaps and a region. Every second is the group's own."""
    X = {f"x{k}": rng.normal(size=n) for k in range(count - 2)}
    if groups is not None:
        X = {name: x[groups] if k % 2 else x for k, (name, x) in enumerate(X.items())}
    X["age"] = np.where(rng.random(n) < 0.05, np.nan, rng.integers(18, 80, n))
    X["region"] = pd.Categorical.from_codes(rng.integers(5, size=n), list("abcde"))
    return X


def outcomes(law, e, noise, exposures, rng, *, shift=0.0, wide=False):
    """y, z and the weights, for the signal e and standard normal `noise` that rows may share.

    The truth is `shift` above z on the link scale.
    """
    if law.endswith("binary"):
        logit = e - (1 if law == "binary" else 5)
        return 1.0 * (ndtr(noise) < expit(logit + shift)), expit(logit), None
    if law in ("rates", "claim costs"):
        z = np.exp(0.4 * e - (1 if law == "rates" else 3))
        counts = rng.poisson(exposures * z * np.exp(shift + 0.5 * noise - 0.125))
        totals = counts if law == "rates" else rng.gamma(counts / 2, 2)
        return totals / exposures, z, exposures
    if law == "lognormal":
        return np.exp(e / 2 + shift + noise - 0.5), np.exp(e / 2), None
    level = {"quantile": 0.9, "rare quantile": 0.99}.get(law, 0.5)
    scale = 1 + 4 * wide * (law == "noisy segment")
    return e + shift + scale * noise, e + ndtri(level), None


def calibrated(law, n, rng, design="", count=20, shared=0.3):
    groups, dependence, noise = None, None, rng.normal(size=n)
    if design.endswith("clusters"):
        size = int(design.split()[0])
        groups = rng.integers(size, size=n)
        noise = shared**0.5 * rng.normal(size=size)[groups] + (1 - shared) ** 0.5 * noise
        dependence = tcal.Clustered(groups)
    X = features(rng, n, count, groups)
    if design == "AR(1)":
        noise, dependence = signal.lfilter([0.75**0.5], [1, -0.5], noise), tcal.Serial()
        X["x1"] = np.arange(n) / n
    if design == "500 levels":
        X["x2"] = pd.Categorical((500 * rng.random(n) ** 2).astype(int))
    e = (X["x0"] + X["x1"]) / 2**0.5
    y, z, weights = outcomes(law, e, noise, _exposures(rng, n), rng, wide=X["age"] > 73)
    return Sample(y, z, X, FUNCTIONALS.get(law, "mean"), weights, dependence)


SHAPES = {
    "corner": lambda X: (X["x0"] > 0.478) & (X["x2"] < -0.478),
    "region and age": lambda X: (X["region"] == "b") & (X["age"] < 51),
    "band and edge": lambda X: (X["x0"] > -0.2) & (X["x0"] < 0.62) & (X["x2"] > 0.478),
    "two bands": lambda X: (np.abs(X["x0"] - 0.21) < 0.41) & (np.abs(X["x2"] + 0.3) < 0.43),
}
"""Each holds a tenth of the rows."""


def planted(law, n, rng, shape, shift):
    X = features(rng, n, 8)
    e, inside = (X["x0"] + X["x1"]) / 2**0.5, np.asarray(SHAPES[shape](X))
    y, z, weights = outcomes(
        law, e, rng.normal(size=n), _exposures(rng, n), rng, shift=shift * inside
    )
    return Sample(y, z, X, FUNCTIONALS.get(law, "mean"), weights, None), inside


@cache
def shift_for(score, law, n, shape):
    """The shift at which the segment's mean of Σw·V is `score` null deviations from zero."""
    rng, many = np.random.default_rng(0), 400_000
    X = features(rng, many, 8)
    e = ((X["x0"] + X["x1"]) / 2**0.5)[np.asarray(SHAPES[shape](X))]
    share, e = len(e) / many, np.tile(e, 5)
    noise, exposures = rng.normal(size=len(e)), _exposures(rng, len(e))
    functional = FUNCTIONALS.get(law, "mean")
    V = functional if callable(functional) else tcal.registry().functional(functional)

    def scores(shift):
        y, z, w = outcomes(law, e, noise, exposures, np.random.default_rng(1), shift=shift)
        return V(z, y) * (1 if w is None else w)

    null = scores(0.0)
    wanted = null.mean() - score * null.std() / (n * share) ** 0.5
    return optimize.brentq(lambda shift: scores(shift).mean() - wanted, 0, 3, xtol=1e-3)


def size(law, n, runs, rng, design="", count=20):
    pvalues = [calibrated(law, n, rng, design, count).audit().pvalue for _ in range(runs)]
    return np.mean(np.array(pvalues) <= 0.05)


def power_and_overlap(law, n, runs, rng, shape):
    """The share of rejections, and the first segment's median intersection over union."""
    shift, overlaps = shift_for(6.5, law, n, shape), []
    for _ in range(runs):
        sample, inside = planted(law, n, rng, shape, shift)
        if segments := sample.audit().segments:
            found = segments[0].contains(sample.X, sample.z)
            overlaps.append((found & inside).sum() / (found | inside).sum())
    return len(overlaps) / runs, np.median(overlaps + [0] * (runs - len(overlaps)))


def _exposures(rng, n):
    return np.minimum(rng.uniform(0.003, 1.2, n), 1)
