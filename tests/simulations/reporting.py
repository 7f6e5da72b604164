"""How often `compare` raises an alarm. Prints a Markdown table."""

import numpy as np
from scipy import stats
from scipy.signal import lfilter

import tcal

RUNS, ROWS = 500, 200
LAWS = {"normal": stats.norm(), "gamma(2)": stats.gamma(2)}


def alarms(spec, law, rng):
    truth = law.mean() if spec == "mean" else law.ppf(0.9)
    z, scores = rng.normal(size=(2, ROWS))
    y = z + law.ppf(stats.norm.cdf(scores)) - truth
    correlated = lfilter([np.sqrt(0.75)], [1, -0.5], scores)
    serial = z + law.ppf(stats.norm.cdf(correlated)) - truth
    equal = tcal.compare(y, z[:, None] + rng.normal(size=(ROWS, 3)), spec)
    grouped = tcal.compare(y, {"a": z}, spec, by=np.arange(ROWS) % 4)
    return (
        np.nanmin(equal.pvalue_vs_best) <= 0.05,
        grouped.model_pvalues["a"] <= 0.05,
        bool(tcal.compare(y, z, spec).serial_correlation),
        bool(tcal.compare(serial, z, spec).serial_correlation),
    )


def main():
    rng = np.random.default_rng(0)
    print("| Functional, errors | Equal models | Calibrated groups | Independent | Correlated |")
    print("|---|--:|--:|--:|--:|")
    for spec in ("mean", "quantile:0.9"):
        for name, law in LAWS.items():
            rates = np.mean([alarms(spec, law, rng) for _ in range(RUNS)], axis=0)
            print(f"| {spec}, {name} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |")


if __name__ == "__main__":
    main()
