"""Streams of predictions for a monitor. With `fault=0` each is calibrated given the past."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats

import tcal


@dataclass(frozen=True)
class Law:
    """`draw(rng, fault)` gives y, z and perhaps weights. `fault` has one entry a row."""

    functional: object
    draw: Callable
    options: dict = field(default_factory=dict)

    def run(self, rng, fault):
        return tcal.Monitor(self.functional, **self.options).update(*self.draw(rng, fault))


def value_at_risk(level):
    """The fault is added to the chance of a breach."""

    def draw(rng, fault):
        volatility = np.exp(0.3 * rng.normal(size=len(fault)))
        z = volatility * special.ndtri(level - fault)
        return volatility * rng.normal(size=len(fault)), z

    return draw


def normal(target=0.0):
    def draw(rng, fault):
        centre = rng.normal(size=len(fault))
        return centre + fault + rng.normal(size=len(fault)), centre + target

    return draw


def tied_counts(rng, fault):
    means = rng.choice([0.3, 1, 2, 5], len(fault))
    return rng.poisson(means * np.exp(fault)), stats.poisson.ppf(0.5, means)


def events(chance):
    def draw(rng, fault):
        z = chance * rng.uniform(0.3, 1.7, len(fault))
        return rng.random(len(z)) < special.expit(special.logit(z) + fault), z

    return draw


def lognormal(sigma):
    def draw(rng, fault):
        z = np.exp(0.5 * rng.normal(size=len(fault)))
        return z * np.exp(fault + sigma * rng.normal(size=len(z)) - sigma**2 / 2), z

    return draw


def claim_costs(rng, fault):
    chance = rng.uniform(0.01, 0.05, len(fault))
    return rng.gamma(2 * rng.poisson(chance * np.exp(fault)), 500), 1000 * chance


def hidden_spikes(rng, fault):
    """Until the first spike, this looks like predictions that are ten deviations too high."""
    spikes = rng.random(len(fault)) < 0.02 * np.exp(fault)
    return spikes + 0.002 * rng.normal(size=len(fault)), np.full(len(fault), 0.02)


def rates(rng, fault):
    z = np.exp(0.4 * rng.normal(size=len(fault)) - 2)
    exposure = np.minimum(rng.uniform(0.003, 1.2, len(z)), 1)
    return rng.poisson(z * exposure * np.exp(fault)) / exposure, z, exposure


def counts_and_exposures(rng, fault):
    y, z, exposure = rates(rng, fault)
    return np.column_stack([y * exposure, exposure]), z


def shortfall(rng, fault):
    volatility, level = np.exp(0.3 * rng.normal(size=len(fault))), special.ndtri(0.975)
    y = volatility * np.exp(fault) * rng.normal(size=len(fault))
    return np.column_stack([y, volatility * level]), volatility * stats.norm.pdf(level) / 0.025


def thinned(rng, fault):
    """One in five of the rows without an event is kept, with a weight of five."""
    z = rng.uniform(0.02, 0.2, len(fault))
    y = rng.random(len(z)) < z / (z + (1 - z) / 5)
    return y, z, np.where(y, 1.0, 5.0)


def storms(rng, fault):
    """The noise grows or shrinks up to a hundredfold without warning."""
    scales = np.repeat(10 ** rng.uniform(-1, 1, len(fault) // 250 + 1), 250)[: len(fault)]
    return scales * (fault + rng.standard_t(4, len(fault))), np.zeros(len(fault))


def overlapping(horizon, target=0.0):
    def draw(rng, fault):
        noise = rng.normal(size=len(fault) + horizon - 1)
        centre = rng.normal(size=len(fault))
        errors = np.convolve(noise, np.full(horizon, horizon**-0.5), "valid")
        return centre + fault + errors, centre + target

    return draw


NON_NEGATIVE, BINARY = {"outcomes": "non-negative"}, {"outcomes": "binary"}
LAWS = {
    "0.99-quantile": Law("quantile:0.99", value_at_risk(0.99)),
    "median": Law("median", normal()),
    "median of tied counts": Law("median", tied_counts),
    "events, 30%, binary": Law("mean", events(0.3), BINARY),
    "events, 1%, binary": Law("mean", events(0.01), BINARY),
    "events, 1%": Law("mean", events(0.01)),
    "events, 0.1%": Law("mean", events(0.001)),
    "events, thinned and weighted, binary": Law("mean", thinned, BINARY),
    "normal mean": Law("mean", normal()),
    "lognormal mean, σ = 1, non-negative": Law("mean", lognormal(1), NON_NEGATIVE),
    "lognormal mean, σ = 1": Law("mean", lognormal(1)),
    "lognormal mean, σ = 2, non-negative": Law("mean", lognormal(2), NON_NEGATIVE),
    "lognormal mean, σ = 2": Law("mean", lognormal(2)),
    "claim costs, non-negative": Law("mean", claim_costs, NON_NEGATIVE),
    "rates with exposures, non-negative": Law("mean", rates, NON_NEGATIVE),
    "rates with exposures": Law("mean", rates),
    "ratio of counts to exposures": Law("ratio", counts_and_exposures),
    "0.975-shortfall": Law("shortfall:0.975", shortfall),
    "2% spikes on slight noise": Law("mean", hidden_spikes),
    "2% spikes on slight noise, range declared": Law(
        "mean", hidden_spikes, {"outcomes": (-0.1, 1.1)}
    ),
    "t(4) with jumps in scale": Law("mean", storms),
    # The root of 0.99·E(Y − z)₊ = 0.01·E(z − Y)₊ for a standard normal Y.
    "0.99-expectile": Law("expectile:0.99", normal(1.7174368596)),
    "bare V, 0.9-quantile": Law(lambda z, y: (y < z) - 0.9, value_at_risk(0.9)),
    "bare V, 1 − y/z": Law(lambda z, y: 1 - y / z, lognormal(1)),
    "mean, horizon 10": Law("mean", overlapping(10), {"horizon": 10}),
    "0.9-quantile, horizon 5": Law(
        "quantile:0.9", overlapping(5, special.ndtri(0.9)), {"horizon": 5}
    ),
}


def delays(law, fault, after, length, runs, seed=0):
    """Rows from the onset to the alarm, over the runs that had raised none before it."""
    rng, faults = np.random.default_rng(seed), np.repeat([0, fault], [after, length])
    alarms = np.array([law.run(rng, faults).alarm or np.inf for _ in range(runs)])
    return alarms[alarms > after] - after
