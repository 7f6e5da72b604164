"""Size and power of the tests in tcal.distributional. Prints Markdown tables."""

import numpy as np
from scipy import stats

import tcal
from tcal.distributional import kernel_test, quantile_calibration, quantile_set

LEVELS = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])


def sine(rng, n):
    x = rng.uniform(-1, 1, n)
    mean, sd = np.sin(np.pi * x), 0.15 * (1 + x)
    return x, rng.normal(mean, sd), mean, sd


def true_normal(rng, n):
    _, y, mean, sd = sine(rng, n)
    return y, stats.Normal(mu=mean, sigma=sd)


def true_ensemble(rng, n):
    _, y, mean, sd = sine(rng, n)
    return y, rng.normal(mean, sd, (10, n)).T


def least_squares(rng, n):
    x, y, *_ = sine(rng, 100)
    line = np.polyfit(x, y, 1)
    sd = np.std(y - np.polyval(line, x), ddof=1)
    x, y, *_ = sine(rng, n)
    return y, stats.Normal(mu=np.polyval(line, x), sigma=sd)


def least_squares_ensemble(rng, n):
    y, model = least_squares(rng, n)
    return y, rng.normal(model.mu, model.sigma, (10, n)).T


def drawn_from(family):
    def case(rng, n):
        forecast = family(rng.uniform(0.5, 2, n))
        return forecast.rvs(random_state=rng), forecast

    return case


def exchangeable(draw):
    def case(rng, n):
        values = draw(rng, rng.uniform(0.5, 2, (n, 1)), (n, 11))
        return values[:, 0], values[:, 1:]

    return case


def too_narrow(rng, n):
    mean = rng.normal(size=n)
    return rng.normal(mean, 1.5), stats.Normal(mu=mean, sigma=1.0)


CASES = {
    "true normal distribution": true_normal,
    "true, 10 members": true_ensemble,
    "one ensemble law for all rows": exchangeable(lambda rng, _, size: rng.normal(size=size)),
    "tied ensemble (Poisson)": exchangeable(lambda rng, rate, size: rng.poisson(rate / 2, size)),
    "gamma, shape 0.25 to 1": drawn_from(lambda x: stats.gamma(x / 2)),
    "rare events (0.5% to 2%)": drawn_from(lambda x: stats.bernoulli(x / 100)),
    "*power:* least squares": least_squares,
    "*power:* least squares, 10 members": least_squares_ensemble,
    "*power:* spread 1.5 times too small": too_narrow,
}


def rate(pvalues):
    return f"{np.mean(np.asarray(pvalues) <= 0.05):.1%}"


def distributions(names):
    tests = "Kernel, n = 50 | n = 500 | Blocks, n = 500 | Band, n = 50 | n = 500"
    print(f"| Forecast | Samples | {tests} |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in names:
        rng, case, pvalues = np.random.default_rng(list(CASES).index(name)), CASES[name], []
        samples = 1000 if name.startswith("true") else 100 if "power" in name else 400
        for _ in range(samples):
            small, large = case(rng, 50), case(rng, 500)
            results = [
                kernel_test(*small, draws=399),
                kernel_test(*large, draws=399),
                kernel_test(*large, estimator="block"),
                quantile_calibration(*small),
                quantile_calibration(*large),
            ]
            pvalues.append([result.pvalue for result in results])
        print(
            f"| {name} | {samples} | {' | '.join(map(rate, np.transpose(pvalues)))} |", flush=True
        )


def designs(rng, n=500):
    """Standard normal outcomes, with the options that describe their rows."""
    from scipy.signal import lfilter

    yield "lognormal weights", rng.normal(size=n), {"weights": rng.lognormal(size=n)}
    serial = lfilter([np.sqrt(0.75)], [1, -0.5], rng.normal(size=n + 50))[50:]
    yield "AR(1), ρ = 0.5, `Serial()`", serial, {"dependence": tcal.Serial()}
    ids = np.arange(n) % 25
    clustered = (rng.normal(size=25)[ids] + rng.normal(size=n)) / np.sqrt(2)
    yield "25 clusters, `Clustered`", clustered, {"dependence": tcal.Clustered(ids)}


def other_checks(samples):
    rng, pvalues = np.random.default_rng(100), {}
    for _ in range(samples):
        for name, y, options in designs(rng):
            result = quantile_calibration(y, stats.Normal(), **options)
            pvalues.setdefault(f"band, {name}", []).append(result.pvalue)
    for _ in range(samples):
        x = rng.uniform(1, 5, 500)
        for name, law in {"normal": stats.norm(x, x), "Poisson": stats.poisson(x)}.items():
            result = quantile_set(law.rvs(random_state=rng), law.ppf(LEVELS[:, None]).T, LEVELS)
            pvalues.setdefault(f"`quantile_set`, 7 levels, {name}", []).append(result.pvalue)
    print("\n| Calibrated case, n = 500 | Samples | Rejected |\n|---|--:|--:|")
    for name, values in pvalues.items():
        print(f"| {name} | {samples} | {rate(values)} |")


PAST_THE_LIMIT = [
    ("true normal distribution", 2500, 400),
    ("true, 10 members", 2500, 400),
    ("tied ensemble (Poisson)", 20_000, 1000),
]


def past_the_limit(cases):
    print("\n| Default block estimator | Samples | Rejected |\n|---|--:|--:|")
    for name, n, samples in cases:
        rng = np.random.default_rng(200)
        pvalues = [kernel_test(*CASES[name](rng, n)).pvalue for _ in range(samples)]
        print(f"| {name}, n = {n:,} | {samples} | {rate(pvalues)} |", flush=True)


if __name__ == "__main__":
    distributions(CASES)
    other_checks(400)
    past_the_limit(PAST_THE_LIMIT)
