"""Coverage and size of the confidence set, and coverage of the limits across levels.

Run it with the number of samples, and with --arch for the model confidence set of `arch` too.
"""

import argparse

import numpy as np
from scipy import signal, stats

import tcal

MODELS, BEST = 20, 5
LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def independent(rng, n=250):
    return rng.normal(size=(n, MODELS + 1)), None


def serial(rng, n=500, rho=0.7):
    noise = rng.normal(size=(n + 50, MODELS + 1)) * (1 - rho**2) ** 0.5
    return signal.lfilter([1], [1, -rho], noise, axis=0)[50:], tcal.Serial()


def overlapping(rng, n=500, horizon=5):
    noise = rng.normal(size=(n + horizon, MODELS + 1)) / horizon**0.5
    return signal.lfilter(np.ones(horizon), 1, noise, axis=0)[horizon:], tcal.Serial(
        horizon=horizon
    )


def clustered(rng, count=20, size=15):
    ids = np.arange(count * size) // size
    noise = rng.normal(size=(count, MODELS + 1))[ids] + rng.normal(size=(len(ids), MODELS + 1))
    return noise / 2**0.5, tcal.Clustered(ids)


def two_way(rng, dates=30, places=20):
    first, second = np.divmod(np.arange(dates * places), places)
    ways = (first, second, np.arange(dates * places))
    noise = sum(rng.normal(size=(ids.max() + 1, MODELS + 1))[ids] for ids in ways)
    return noise / 3**0.5, tcal.Clustered(first, second)


def heavy(rng, n=250):
    """Half of the models make rare large errors, with the same mean square."""
    noise = rng.normal(size=(n, MODELS + 1))
    noise[:, 1::2] = rng.standard_t(5, (n, MODELS // 2)) * 0.6**0.5
    return noise, None


LAWS = {
    "independent, 250 rows": independent,
    "independent, 30 rows": lambda rng: independent(rng, 30),
    "half the models with t₅ errors, 250 rows": heavy,
    "AR(1), ρ = 0.7, 500 rows, `Serial()`": serial,
    "5 steps ahead, 500 rows, `Serial(horizon=5)`": overlapping,
    "20 clusters of 15": clustered,
    "5 clusters of 15": lambda rng: clustered(rng, 5),
    "30 dates × 20 places, two-way": two_way,
    "10 dates × 10 places, two-way": lambda rng: two_way(rng, 10, 10),
}


def by_arch(y, predictions, dependence):
    """With its default blocks for dependent rows, and single rows otherwise."""
    from arch.bootstrap import MCS

    procedure = MCS(
        (predictions - y[:, None]) ** 2, size=0.1, block_size=None if dependence else 1, seed=0
    )
    procedure.compute()
    return set(procedure.included)


def by_tcal(y, predictions, dependence):
    columns = dict(enumerate(predictions.T))
    result = tcal.compare(y, columns, "mean", dependence=dependence, tests=False)
    return set(map(int, result.confidence_set(0.9)))


def sets(law, samples, find):
    """How often all 20 equal models are held; and with 5 best, how often, and the set's size."""
    rng, held = np.random.default_rng(0), np.zeros(3)
    scales = np.append(np.ones(BEST), np.linspace(1.1, 2.5, MODELS - BEST))
    for _ in range(samples):
        noise, dependence = law(rng)
        equal, some = (find(noise[:, 0], noise[:, 1:] * s, dependence) for s in (1, scales))
        held += len(equal) == MODELS, set(range(BEST)) <= some, len(some)
    held /= samples
    return f"{held[0]:.1%} | {held[1]:.1%} | {held[2]:.1f}"


def across_levels(law, samples):
    """Three equally good models of five quantiles."""
    rng, counts, offsets = np.random.default_rng(1), np.zeros(3), stats.norm.ppf(LEVELS) * 2**0.5
    truth = 2**0.5 * stats.norm.pdf(stats.norm.ppf(LEVELS)).mean()
    for _ in range(samples):
        noise, dependence = law(rng)
        target, level = np.divmod(np.arange(len(noise) * len(LEVELS)), len(LEVELS))
        if isinstance(dependence, tcal.Clustered):
            ways = (dependence.ids, dependence.other_ids)
            dependence = tcal.Clustered(*(ids[target] for ids in ways if ids is not None))
        result = tcal.compare(
            noise[target, 0],
            noise[target, 1:4] + offsets[level, None],
            "quantile",
            target=target,
            level=LEVELS[level],
            dependence=dependence,
        )
        table = result.across_levels().to_frame()
        covered = ((table.lower <= truth) & (truth <= table.upper)).mean()
        counts += covered, (table.pvalue_vs_best <= 0.05).any(), len(result.confidence_set()) == 3
    return " | ".join(f"{share:.1%}" for share in counts / samples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=int, nargs="?", default=400)
    parser.add_argument("--arch", action="store_true")
    parser.add_argument("--levels", action="store_true", help="the table across levels")
    parser.add_argument("-k", default="", help="only laws whose name holds this text")
    options = parser.parse_args()
    for name, law in LAWS.items():
        if options.k not in name or (options.levels and law is heavy):
            continue
        if options.levels:
            print(f"| {name} | {across_levels(law, options.samples)} |", flush=True)
        else:
            find = by_arch if options.arch else by_tcal
            print(f"| {name} | {sets(law, options.samples, find)} |", flush=True)
