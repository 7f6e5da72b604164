"""Size and power of `calibration_test` for outcomes with two columns, beside a t-test of V."""

import numpy as np
from scipy import stats

import tcal

SAMPLES = 1000


def ratio(rng, n):
    z, exposure = rng.uniform(0.2, 1, n), rng.poisson(1.5, n)
    return np.column_stack([rng.poisson(z * (0.9 * exposure + 0.15)), exposure]), z, "ratio"


def shortfall(rng, n):
    scale, q = rng.lognormal(0, 0.3, n), stats.norm.ppf(0.975)
    y = np.column_stack([scale * rng.normal(size=n), scale * q])
    return y, scale * stats.norm.pdf(q) / 0.025, "shortfall:0.975"


def censored(rng, n):
    scale = rng.uniform(0.5, 1.5, n)
    life, end = rng.exponential(scale), rng.exponential(3, n)
    time = np.minimum(life, end)
    y = np.column_stack([time, (life <= end) * np.exp(time / 3)])
    return y, scale * np.log(2), lambda z, y: y[:, 1] * (y[:, 0] < z) - 0.5


def rejections(law, n, factor):
    rng, counts = np.random.default_rng(0), np.zeros(2)
    for _ in range(SAMPLES):
        y, z, V = law(rng, n)
        values = (tcal.registry().functional(V) if isinstance(V, str) else V)(factor * z, y)
        tests = tcal.calibration_test(y, factor * z, V), stats.ttest_1samp(values, 0)
        counts += [test.pvalue <= 0.05 for test in tests]
    return " | ".join(f"{share:.1%}" for share in counts / SAMPLES)


if __name__ == "__main__":
    for law, n in ((ratio, 500), (shortfall, 250), (shortfall, 2500), (censored, 500)):
        print(f"| {law.__name__} | {n:,} | {rejections(law, n, 1)} | {rejections(law, n, 0.85)} |")
