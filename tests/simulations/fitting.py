"""Coverage of 95% intervals for the population's minimiser, as intercept / slope."""

import sys
from pathlib import Path

import numpy as np

import tcal
from tcal.builtin import Linear, Parametric

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
import fitting_laws as laws

REPLICATIONS = 1000
SEED = 71
LAWS = (laws.HETEROSCEDASTIC, laws.MISSPECIFIED)


def row(name, loss, expected_v, truth=None, **options):
    cells = []
    for law in LAWS:
        target = laws.minimiser(law, expected_v, **(truth or {}))
        shares = laws.coverage(law, loss, target, REPLICATIONS, seed=SEED, **options)
        cells.append(" / ".join(f"{100 * share:.1f}" for share in shares))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    print("| Case | Heteroscedastic | Misspecified |\n|---|--:|--:|")
    for name, target in laws.TARGETS.items():
        row(name, *target)
    for rows in (laws.weighted, laws.serial, laws.clustered):
        for name in ("mean", "median"):
            row(f"{name}, {rows.__name__} rows", *laws.TARGETS[name], rows=rows)
    logged = {"truth": {"log_link": True}, "optimizer": "newton"}
    row("mean, log link", "mean", laws.MEAN, model=Linear(link="log"), **logged)
    curve = Parametric(lambda b, x: np.exp(b[0] + b[1] * x), [0, 0])
    row("mean, a `Parametric` curve", "mean", laws.MEAN, model=curve, **logged)
    window = tcal.Loss("mean", tcal.Uniform(2, np.inf))
    above = {"density": lambda m: np.clip((m - 2) * 50 + 0.5, 0, 1)}
    row("mean, `Uniform(2, inf)`", window, laws.MEAN, above, optimizer="newton", start=[1, 1.5])


if __name__ == "__main__":
    main()
