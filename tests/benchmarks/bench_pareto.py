"""No other package estimates a Pareto set, so costs are in argsorts or beside brute force."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from harness import Case

import tcal

SAMPLED_SHARE = 1000


def bare(z, y):
    return np.tanh(z - y)


def lines(side):
    return (
        np.array(np.meshgrid(np.linspace(-3, 3, side), np.linspace(0.1, 6, side))).reshape(2, -1).T
    )


def front_cases(x, y):
    """All 499,500 pairs would take many minutes, so the peer does one pair in a thousand."""
    rng = np.random.default_rng(1)
    candidates = rng.uniform([-3, 0.1], [3, 6], (1000, 2))
    pairs = rng.permutation(list(combinations(range(1000), 2)))[::SAMPLED_SHARE]
    for functional in ("mean", "quantile:0.9"):

        def some_pairs(functional=functional):
            # A comparison is lazy: only `difference` computes the whole curves.
            for (a, b), (c, d) in candidates[pairs]:
                tcal.dominance(y, a + b * x, c + d * x, functional).difference.min()

        yield Case(
            f"pareto_front, 1,000 candidates, {functional} (ratio × 1,000 for all pairs)",
            lambda f=functional: tcal.pareto_front("linear", x, y, f, candidates),
            {"a thousandth of the pairs": some_pairs},
            goal=50 / SAMPLED_SHARE,
        )


def regression(n, size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, size - 1))
    return X, X @ np.linspace(1, 0.2, size - 1) + 0.3 * X[:, 0] ** 2 + rng.normal(size=n)


def cases_in_fits(n):
    """In units of one plain fit with its errors: 10 parameters at 30,000 rows, 29 at 68,000."""
    X, y = regression(n, 10 if n == 30_000 else 29)
    for name, loss in {"mean": "mean", "0.9-quantile": "quantile:0.9", "bare V": bare}.items():
        data = "linear", X, y, loss
        unit = "fits", lambda data=data: tcal.fit(*data).standard_errors
        if n == 30_000:
            yield Case(
                f"sensitivity, {name}", partial(tcal.sensitivity, *data), goal=100, unit=unit
            )
            yield Case(f"loss_path, {name}", partial(tcal.loss_path, *data), goal=1000, unit=unit)
        else:
            call = partial(tcal.report, tcal.fit(*data), X, y)
            yield Case(f"report(fit), {name}", call, goal=500, unit=unit)


def cases(n):
    """Run also with -n 2000 -n 30000 -n 68000, which have cases of their own."""
    if n in (30_000, 68_000):
        yield from cases_in_fits(n)
        return
    if n == 2000:
        params = np.append(3, 0.8 * np.linspace(1, 0.2, 49))
        call = partial(tcal.pareto_test, "linear", *regression(n, 50), "mean", params)
        yield Case("pareto_test, 50 parameters", call)
        return
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.5, 1.5, n)
    y = x**3 + 0.5 * rng.normal(size=n)
    data = "linear", x, y, "mean"
    if n == 100_000:
        yield Case(
            "pareto_region, 1,681 candidates",
            lambda: tcal.pareto_region(*data, lines(41)),
            goal=1000,
        )
        yield Case(
            "pareto_region, 1,681 candidates, median",
            lambda: tcal.pareto_region(*data[:3], "median", lines(41)),
        )
        return
    frame = pd.DataFrame(rng.standard_t(3, (n, 4)).round(1), columns=[*"abcd"])
    counts, weights = rng.poisson(2, n), rng.lognormal(size=n)
    untuned = "linear", frame, pd.Series(counts), "quantile:0.9"
    calls = {
        "pareto_test": lambda: tcal.pareto_test(*data, [1, 1]),
        "pareto_test and .better": lambda: tcal.pareto_test(*data, [1, 1]).better,
        "pareto_test, bare V": lambda: tcal.pareto_test(*data[:3], bare, [1, 1]),
        "pareto_test, Serial": lambda: tcal.pareto_test(*data, [1, 1], dependence=tcal.Serial()),
        "pareto_test, frame, ties, weights": lambda: tcal.pareto_test(
            *untuned, [3, 1, 0, 0, 0], weights=weights
        ),
        "pareto_front, 9 candidates": lambda: tcal.pareto_front(*data, lines(3)),
        "universal_optimum_test": lambda: tcal.universal_optimum_test(*data),
        "misspecification": lambda: tcal.misspecification(*data),
        "loss_path, one threshold": lambda: tcal.loss_path(*data, thresholds=[1], mixtures=0),
    }
    if n <= 10_000:
        calls["pareto_region, search"] = lambda: tcal.pareto_region(*data)
        calls["loss_path, no mixtures"] = lambda: tcal.loss_path(*data, mixtures=0)
    goals = {"pareto_test, Serial": 20} if n == 1_000_000 else {}
    yield from (Case(name, call, goal=goals.get(name)) for name, call in calls.items())
    if n == 10_000:
        yield from front_cases(x, y)
