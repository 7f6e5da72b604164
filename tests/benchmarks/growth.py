"""How time and peak memory grow from 10⁶ to 10⁷ rows. n log n allows a factor of 11.7."""

import tracemalloc

import numpy as np
from harness import timed
from inputs import sample

import tcal
from tcal import distributional

THRESHOLDS = np.linspace(-3, 3, 100)


def bare_v(z, y):
    return np.tanh(z - y)


CALLS = {
    "np.argsort, for comparison": lambda y, z: np.argsort(z),
    "evaluate, bare V": lambda y, z: tcal.evaluate(y, bare_v),
    "score, Poisson": lambda y, z: tcal.score(y * y, z * z, "poisson"),
    "murphy at 100 thresholds": lambda y, z: tcal.murphy(y, z, "mean")(THRESHOLDS),
    "murphy, the whole curve": lambda y, z: tcal.murphy(y, z, "mean")(0.0),
    "dominance, the whole difference": lambda y, z: tcal.dominance(y, z, z / 2, "mean").difference,
    "recalibrate, bare V": lambda y, z: tcal.recalibrate(y, z, bare_v),
    "decompose, mean": lambda y, z: tcal.decompose(y, z, "mean"),
    "decompose, quantile": lambda y, z: tcal.decompose(y, z, "quantile:0.9"),
    "calibration_test": lambda y, z: tcal.calibration_test(y, z, "quantile:0.5"),
    "score_test": lambda y, z: tcal.score_test(y, z, z / 2, "mean"),
    "fit, quantile": lambda y, z: tcal.fit("linear", z, y, "quantile:0.9"),
    "fit, Huber": lambda y, z: tcal.fit("linear", z, y, "huber:1"),
    "pareto_test": lambda y, z: tcal.pareto_test("linear", z, y, "mean", [0, 1]),
    "pit": lambda y, z: distributional.pit(y, normal(z)),
}


def normal(z):
    from scipy.stats import norm

    return norm(z, 1)


def main():
    small, large = (sample(n)[:2] for n in (10**6, 10**7))
    print("| Call | 10⁶ rows | 10⁷ rows | Factor | Peak ÷ input |\n|---|--:|--:|--:|--:|")
    for name, call in CALLS.items():
        before, after = (
            timed(lambda data=data, call=call: call(*data))[0] for data in (small, large)
        )
        tracemalloc.start()
        call(*large)
        peak = tracemalloc.get_traced_memory()[1] / sum(column.nbytes for column in large)
        tracemalloc.stop()
        cells = (
            f"{before * 1e3:,.0f} ms | {after * 1e3:,.0f} ms | {after / before:.1f} | {peak:.1f}"
        )
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
