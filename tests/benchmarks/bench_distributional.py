"""PIT, the kernel test, point forecasts and quantile sets."""

import numpy as np
import pandas as pd
from harness import Case
from inputs import sample
from scipy import stats

from tcal import distributional

LEVELS = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])


def same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-8)


def bootstrap_case():
    y, z, _ = sample(50)
    forecast, matrix = stats.norm(z), np.exp(-0.5 * np.subtract.outer(y, y) ** 2)

    def loop():
        rng = np.random.default_rng(0)
        return [(w := rng.standard_normal(50)) @ matrix @ w for _ in range(100_000)]

    return Case(
        "kernel_test, 100,000 draws on 50 rows",
        lambda: distributional.kernel_test(y, forecast, draws=100_000),
        {"NumPy loop": loop},
        goal=20,
    )


def quantile_cases(n):
    from model_diagnostics.scoring import PinballLoss, decompose

    y, z, _ = sample(n)
    quantiles = z[:, None] + stats.norm.ppf(LEVELS)
    frame = pd.DataFrame(quantiles, columns=LEVELS)

    def level_by_level():
        return [
            decompose(y, q, scoring_function=PinballLoss(level))["miscalibration"][0]
            for level, q in zip(LEVELS, quantiles.T, strict=True)
        ]

    yield Case(
        "quantile_set, 23 levels, data frame",
        lambda: distributional.quantile_set(y, frame).miscalibration,
        {"model-diagnostics": level_by_level},
        check=same,
    )
    yield Case(
        "quantile_set, 23 levels with tests, ties",
        lambda: distributional.quantile_set(y.round(), quantiles.round(), LEVELS).pvalue,
    )


def cases(n):
    if n == 100_000:
        return
    y, z, weights = sample(n, "weights")
    members = z[:, None] + np.random.default_rng(1).normal(size=(n, 10))
    normal, gamma, poisson = stats.norm(z), stats.gamma(np.exp(z / 4)), stats.poisson(np.exp(z))
    counts = poisson.rvs(random_state=2)

    yield Case("pit, normal", lambda: distributional.pit(y, normal))
    yield Case("pit, Poisson", lambda: distributional.pit(counts, poisson))
    yield Case("pit, 10 members", lambda: distributional.pit(y, members))
    yield Case(
        "quantile_calibration, normal",
        lambda: distributional.quantile_calibration(y, normal).statistic,
        {"scipy kstest": lambda: stats.kstest(normal.cdf(y), "uniform").statistic},
        check=same,
    )
    yield Case(
        "quantile_calibration, weights",
        lambda: distributional.quantile_calibration(y, normal, weights=weights),
    )
    yield Case("kernel_test, normal", lambda: distributional.kernel_test(y, normal))
    yield Case("kernel_test, 10 members", lambda: distributional.kernel_test(y, members))
    yield Case(
        "point_forecast, expectile of 10 members",
        lambda: distributional.point_forecast(members, "expectile:0.8"),
    )
    if n == 100:
        yield bootstrap_case()
    if n <= 10_000:
        yield Case("kernel_test, gamma", lambda: distributional.kernel_test(np.abs(y), gamma))
        yield Case("kernel_test, Poisson", lambda: distributional.kernel_test(counts, poisson))
        yield Case(
            "point_forecast, bare V of a normal",
            lambda: distributional.point_forecast(normal, lambda z, y: np.tanh(z - y)),
        )
        yield from quantile_cases(n)
