"""Outcomes, predictions and weights of the kinds that the benchmarks share."""

import numpy as np


def sample(n, kind="plain"):
    rng = np.random.default_rng(0)
    z, weights = rng.normal(size=n), None
    noise = rng.standard_t(1.5, n) if kind == "heavy tails" else rng.normal(size=n)
    if kind in ("sorted", "reversed"):
        z = np.sort(z) if kind == "sorted" else -np.sort(z)
    y = z + noise * (kind != "noise-free")
    if kind == "ties":
        y, z = y.round(), z.round(1)
    if kind == "weights":
        weights = rng.lognormal(size=n)
    return y, z, weights


KINDS = ("ties", "weights", "heavy tails", "sorted", "reversed", "noise-free")
