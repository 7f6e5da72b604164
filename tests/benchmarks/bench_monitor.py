"""The monitor. Run as a script, it shows how the state and the cost of a row grow."""

import tempfile
import time
from pathlib import Path

import numpy as np
from harness import Case

import tcal


def bare(z, y):
    return np.tanh(z - y)


def cases(n):
    if n < 1_000_000:
        return
    rng = np.random.default_rng(0)
    z = rng.normal(size=n)
    y, upper, rates = z + rng.normal(size=n), z + 2.326348, np.exp(0.4 * z - 2)
    exposure = rng.uniform(0.01, 1, n)
    claims = rng.poisson(rates * exposure) / exposure

    def case(name, functional, *columns, **options):
        # An alarm would spare part of the work, so none may come.
        def call():
            assert tcal.Monitor(functional, 1 - 1e-9, **options).update(*columns).alarm is None

        return Case(f"Monitor, {name}", call, goal=50)

    yield case("0.99-quantile", "quantile:0.99", y, upper)
    yield case("mean", "mean", y, z)
    yield case("rates with exposures", "mean", claims, rates, exposure, outcomes="non-negative")
    yield case("bare V", bare, y, z)
    yield case("horizon 10", "mean", y, z, horizon=10)


def growth():
    rng, monitor = np.random.default_rng(0), tcal.Monitor("mean", 1 - 1e-9)
    print("| Rows | Saved state | One more row |\n|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for n in 10 ** np.arange(3, 8):
            z = rng.normal(size=n - monitor.rows)
            tcal.save(monitor.update(z + rng.normal(size=len(z)), z), path := Path(folder, "m"))
            start = time.process_time()
            for y in rng.normal(size=500):
                monitor.update(y, 0.0)
            each = (time.process_time() - start) / 500
            print(f"| {n:,} | {path.stat().st_size / 1e3:.0f} kB | {each * 1e3:.2f} ms |")


if __name__ == "__main__":
    growth()
