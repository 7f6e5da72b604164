"""False alarms and delays of `Monitor` beside its rivals, for docs/validation/monitor.md."""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "support"))
import tcal
from monitor_laws import LAWS

ROWS, ONSET, LEVEL = 5000, 2000, 0.05
FAULTS = [
    ("0.99-quantile", 0.03, "breached 4% of the time"),
    ("median", 0.25, "shifted by σ/4"),
    ("normal mean", 0.25, "shifted by σ/4"),
    ("events, 1%, binary", np.log(3), "odds × 3"),
    ("lognormal mean, σ = 1, non-negative", np.log(1.35), "× 1.35"),
    ("lognormal mean, σ = 1, non-negative", -np.log(1.35), "÷ 1.35"),
    ("rates with exposures, non-negative", np.log(2), "× 2"),
    ("rates with exposures, non-negative", -np.log(2), "÷ 2"),
]


def scores(law, y, z, weights=1):
    """w·V, of every hth row under a horizon."""
    V = law.functional if callable(law.functional) else tcal.registry().functional(law.functional)
    return (weights * V(z, y.astype(float)))[:: law.options.get("horizon", 1)]


def first(passed):
    return np.where(passed.any(axis=1), passed.argmax(axis=1) + 1, np.inf)


def running_moments(u):
    rows = np.arange(1, u.shape[1] + 1)
    mean = u.cumsum(axis=1) / rows
    return rows, mean, np.maximum((u * u).cumsum(axis=1) / rows - mean**2, 0)


def repeated_test(u):
    """A t-test of all rows so far, after every hundredth row."""
    rows, mean, variance = running_moments(u)
    return first((rows * mean**2 > 1.96**2 * variance) & (rows % 100 == 0))


def three_sigma(u):
    """Means of a fiftieth of the rows each, against the spread of the first ten such means."""
    means = u.reshape(len(u), 50, -1).mean(axis=2)
    centre, spread = means[:, :10].mean(axis=1), means[:, :10].std(axis=1, ddof=1)
    return first(np.abs(means[:, 10:] - centre[:, None]) > 3 * spread[:, None])


def confidence_sequence(u):
    """Robbins's normal mixture with the sample variance, from row 100 and tightest near 500."""
    rows, mean, variance = running_moments(u)
    information = rows / 60 + 1
    width = 2 * 60 * information * np.log(np.sqrt(information) / LEVEL)
    return first(((rows * mean) ** 2 > variance * width) & (rows >= 100))


def e_backtest(u, chance=0.01, window=500):
    """A one-sided bet on breaches, with the stake that the last 500 rows suggest."""
    gain = (u < 0) / chance - 1
    sums = [np.pad(each, ((0, 0), (window + 1, 0))).cumsum(axis=1) for each in (gain, gain**2)]
    mean, square = (each[:, window:-1] - each[:, : -window - 1] for each in sums)
    stakes = np.clip(mean / np.maximum(square, 1), 0, 0.5)
    return first(np.log1p(stakes * gain).cumsum(axis=1) >= -np.log(LEVEL))


def cusum(u, drift):
    walk = np.pad(np.sign(drift) * (u - drift / 2), ((0, 0), (1, 0))).cumsum(axis=1)
    return (walk - np.minimum.accumulate(walk, axis=1))[:, 1:]


def simulate(law, faults, runs, seed, monitored=True):
    rng, alarms, rows = np.random.default_rng(seed), [], []
    for _ in range(runs):
        columns = law.draw(rng, faults)
        rows.append(scores(law, *columns))
        if monitored:
            alarms.append(tcal.Monitor(law.functional, **law.options).update(*columns).alarm)
    return np.array([alarm or np.inf for alarm in alarms]), np.array(rows)


def false_alarms(runs):
    print("| Law | Exact | Monitor | Confidence sequence | Repeated test | ±3σ |")
    print("|---|---|--:|--:|--:|--:|")
    for name, law in LAWS.items():
        alarms, u = simulate(law, np.zeros(ROWS), runs, seed=1)
        rivals = (rival(u) for rival in (confidence_sequence, repeated_test, three_sigma))
        rates = " | ".join(f"{100 * np.isfinite(each).mean():.1f}" for each in (alarms, *rivals))
        exact = ("both", "one side", "")[
            len(tcal.Monitor(law.functional, **law.options).asymptotic)
        ]
        print(f"| {name} | {exact} | {rates} |", flush=True)


def delay(alarms, onset):
    median = np.median(alarms[alarms > onset]) - onset
    return f"{median:.0f}" if np.isfinite(median) else "never"


def delays(runs):
    print("\n| Law | Fault | Monitor | Confidence sequence | E-backtest | Informed CUSUM |")
    print("|---|---|--:|--:|--:|--:|")
    for name, fault, words in FAULTS:
        law, cells = LAWS[name], []
        calm = simulate(law, np.zeros(ROWS), 1000, seed=2, monitored=False)[1]
        for onset in (0, ONSET):
            alarms, u = simulate(law, np.repeat([0, fault], [onset, ROWS - onset]), runs, seed=3)
            drift = u[:, onset:].mean()
            threshold = np.quantile(cusum(calm, drift).max(axis=1), 1 - LEVEL / 2)
            bets = delay(e_backtest(u), onset) if name == "0.99-quantile" else ""
            informed = delay(first(cusum(u, drift) > threshold), onset)
            cells.append(
                [delay(alarms, onset), delay(confidence_sequence(u), onset), bets, informed]
            )
        pairs = (" / ".join(filter(None, pair)) for pair in zip(*cells, strict=True))
        print(f"| {name} | {words} | {' | '.join(pairs)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    false_alarms(runs)
    delays(runs * 2 // 5)
