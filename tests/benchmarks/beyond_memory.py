"""Evaluate 2·10⁸ rows, 3.2 GB, on two workers limited to 2 GB each, against closed forms."""

import argparse
import resource
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from scipy.integrate import quad
from scipy.stats import norm

import tcal

BIAS = 0.1
THRESHOLDS = np.linspace(-2, 2, 101)


def true_curve(eta):
    """E[(1{η ≤ z} − 1{η ≤ y})(η − y)] for z = μ + BIAS and y = μ + ε, both μ and ε standard."""
    crossed = quad(lambda mu: (eta - mu) * norm.pdf(mu), eta - BIAS, np.inf)[0]
    sd = np.sqrt(2)
    return crossed + sd * norm.pdf(eta / sd) - eta * norm.sf(eta / sd)


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=200_000_000)
    n = parser.parse_args().n
    rng = da.random.default_rng(0)
    mean = rng.normal(size=n, chunks=2_000_000)
    y, z = mean + rng.normal(size=n, chunks=2_000_000), mean + BIAS
    steps = {
        "score": (lambda: tcal.score(y, z, "mean"), 1 + BIAS**2),
        "murphy": (lambda: tcal.murphy(y, z, "mean")(THRESHOLDS)[50], true_curve(0)),
        "decompose": (lambda: tcal.decompose(y, z, "mean").miscalibration, BIAS**2),
        "calibration_test": (lambda: tcal.calibration_test(y, z, "mean").pvalue, 0),
        "calibration_test, unbiased": (lambda: tcal.calibration_test(y, mean, "mean").pvalue, None),
    }
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, memory_limit="2GB", **options) as cluster,
        Client(cluster) as client,
    ):
        print("| Call | Seconds | Result | Population value |\n|---|--:|--:|--:|")
        for name, (call, expected) in steps.items():
            start = time.perf_counter()
            result = call()
            truth = "" if expected is None else f"{expected:.5f}"
            print(f"| {name} | {time.perf_counter() - start:.1f} | {result:.5f} | {truth} |")
        print(f"Peak memory of a worker: {max(client.run(peak_gigabytes).values()):.2f} GiB")


if __name__ == "__main__":
    main()
