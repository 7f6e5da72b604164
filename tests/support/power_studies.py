"""Wrong forecasts, and the classical tests that the calibration test is measured against.

e is the normal score of the prediction, and the truth lies c·d(e) away on the link scale.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

import tcal

ERRORS = {
    "none": np.zeros_like,
    "shift": np.ones_like,
    "slope": np.negative,
    "bump": lambda e: 3.2 * np.exp(-((e - 0.5) ** 2) / 0.1),
    "bend": lambda e: 0.8 * (e**2 - 1),
    "top tenth": lambda e: 3.5 * (e > 1.28),
    "wave": lambda e: 1.8 * np.sin(3 * e),
}


class Sample(NamedTuple):
    y: np.ndarray
    z: np.ndarray
    functional: str
    weights: np.ndarray | None
    variance: np.ndarray
    """Of V under calibration, at weight one."""
    power: int = 2
    """Var(w·V) grows as this power of w."""

    @property
    def pvalue(self):
        return tcal.calibration_test(self.y, self.z, self.functional, weights=self.weights).pvalue


def binary(e, d, rng):
    z = special.expit(e - 1)
    return Sample(
        1.0 * (rng.random(len(e)) < special.expit(e - 1 + 0.22 * d)), z, "mean", None, z * (1 - z)
    )


def quantile(e, d, rng):
    y = e - 0.2 * d + rng.normal(size=len(e))
    return Sample(y, e + stats.norm.ppf(0.95), "quantile:0.95", None, np.full(len(e), 0.0475))


def exponential(e, d, rng):
    z = np.exp(e / 2)
    return Sample(z * np.exp(-0.1 * d) * rng.exponential(size=len(e)), z, "mean", None, z**2)


def rate(e, d, rng):
    z, exposure = np.exp(0.4 * e - 1), np.minimum(rng.uniform(0.003, 1.2, len(e)), 1)
    return Sample(
        rng.poisson(exposure * z * np.exp(-0.2 * d)) / exposure, z, "mean", exposure, z, 1
    )


def counts(e, d, rng):
    """The data of `rate`, as counts against their expected numbers."""
    y, z, _, exposure, *_ = rate(e, d, rng)
    return Sample(np.round(y * exposure), z * exposure, "mean", None, z * exposure)


def even_rate(e, d, rng):
    """Rates whose exposures are all one."""
    z = np.exp(0.4 * e - 1)
    return Sample(1.0 * rng.poisson(z * np.exp(-0.2 * d)), z, "mean", None, z)


def claim_cost(e, d, rng):
    """A Tweedie cost per unit of exposure, with about 150 claims in 1,000 rows."""
    z, exposure = np.exp(0.4 * e - 1.5), np.minimum(rng.uniform(0.003, 1.2, len(e)), 1)
    cost = rng.gamma(2 * rng.poisson(exposure * z * np.exp(-0.35 * d)), 0.5)
    return Sample(cost / exposure, z, "mean", exposure, 1.5 * z, 1)


def weighted_t(e, d, rng):
    """Student's t(5) with lognormal case weights."""
    y = e + 0.2 * d + rng.standard_t(5, len(e))
    return Sample(y, e, "mean", rng.lognormal(size=len(e)), np.full(len(e), 5 / 3))


def samples(law, error, runs, seed, n=1000):
    """Equal seeds give `rate` and `counts` the same data."""
    rng = np.random.default_rng(seed)
    for _ in range(runs):
        e = rng.normal(size=n)
        yield e, law(e, ERRORS[error](e), rng)


def classical_pvalues(e, sample):
    """Of the total, plain and standardised; of intercept and slope; and of the deciles.

    They are told the true variance.
    """
    w = np.ones(len(e)) if sample.weights is None else sample.weights
    u = w * tcal.registry().functional(sample.functional)(sample.z, sample.y)
    variance, deviation = sample.variance * w**sample.power, np.sqrt(sample.variance)
    deciles = np.argsort(np.argsort(e)) * 10 // len(e) == np.arange(10)[:, None]
    ones = np.ones((1, len(e)))
    pvalues = []
    for instruments in (
        ones,
        ones / deviation,
        np.vstack([ones, e]) / deviation,
        deciles / deviation,
    ):
        sums = instruments @ u
        statistic = sums @ np.linalg.solve((instruments * variance) @ instruments.T, sums)
        pvalues.append(special.chdtrc(len(sums), statistic))
    return pvalues


def size(law, runs, rng, n=1000):
    return float(np.mean([each.pvalue <= 0.05 for _, each in samples(law, "none", runs, rng, n)]))


def rates_and_counts(error, runs, rng):
    """The powers for the same data."""
    seed = rng.integers(2**32)
    return tuple(
        float(np.mean([each.pvalue <= 0.05 for _, each in samples(law, error, runs, seed)]))
        for law in (rate, counts)
    )


def power(law, runs, seed, error):
    """Of the calibration test, and of the best classical test, at the 5% level."""
    pvalues = [
        [each.pvalue, *classical_pvalues(e, each)] for e, each in samples(law, error, runs, seed)
    ]
    own, *rivals = np.mean(np.array(pvalues) <= 0.05, axis=0).tolist()
    return own, max(rivals)


def grouped_claims(kind, rng, rows=4000, groups=40):
    """Calibrated predictions of about three events a group: outcomes, predictions and groups."""
    chance = rng.uniform(0.01, 0.05, rows)
    if kind == "costs":
        return rng.gamma(2 * rng.poisson(chance), 500), 1000 * chance, np.arange(rows) % groups
    return 100.0 * (rng.random(rows) < chance), 100 * chance, np.arange(rows) % groups


def overlapping_errors(rng, rows=300, horizon=30):
    """Standard normal errors of forecasts made `horizon` rows ahead."""
    shocks = rng.normal(size=rows + horizon - 1)
    return np.convolve(shocks, np.ones(horizon), "valid") / np.sqrt(horizon)


def sizes_in_groups(kind, runs, rng):
    pvalues = []
    for y, z, group in (grouped_claims(kind, rng) for _ in range(runs)):
        each = tcal.compare(y, {"a": z}, "mean", by=group).model_pvalues["a"]
        pvalues.append([each, tcal.calibration_by(y, z, "mean", group.astype(str)).pvalue])
    return np.mean(np.array(pvalues) <= 0.05, axis=0).tolist()


def sizes_30_steps_ahead(level, runs, rng, kind="independent"):
    """Under `Serial(horizon=30)`, under `Serial()`, and without a dependence."""
    spec, offset = ("mean", 0) if level is None else (f"quantile:{level}", stats.norm.ppf(level))
    pvalues = []
    for steps in rng.normal(size=(runs, 300)):
        z = {"independent": steps, "a random walk": steps.cumsum(), "constant": 0 * steps}[kind]
        y = z - offset + overlapping_errors(rng)
        pvalues.append(
            [
                tcal.calibration_test(y, z, spec, dependence=dependence).pvalue
                for dependence in (tcal.Serial(horizon=30), tcal.Serial(), None)
            ]
        )
    return np.mean(np.array(pvalues) <= 0.05, axis=0).tolist()
