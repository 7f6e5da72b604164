"""The audit's peak memory a row, beyond its input, for 8 numeric features and one wrong segment."""

import sys
import time
import tracemalloc

import numpy as np

import tcal


def main(sizes):
    tcal.audit([0, 1], [1, 2], [1, 2], "mean")  # for its imports
    for n in sizes:
        rng = np.random.default_rng(0)
        X = {f"x{k}": rng.random(n) for k in range(8)}
        z = 0.1 + 0.3 * X["x0"]
        y = 1.0 * (rng.random(n) < z + 0.1 * ((X["x1"] < 0.3) & (X["x2"] > 0.7)))
        tracemalloc.start()
        start = time.process_time()
        found = tcal.audit(y, z, X, "mean")
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{n:,} rows: {peak / n:.0f} bytes a row, {seconds:.2g} s; {found.segments[0].rule}")


if __name__ == "__main__":
    main([int(float(size)) for size in sys.argv[1:]] or [10**5, 10**6, 10**7])
