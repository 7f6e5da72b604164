"""Hard samples for intervals. Each case draws one sample, and gives its interval and the truth."""

import numpy as np
from scipy import signal, stats

import tcal
from tcal.builtin import Linear, Parametric


def coverage(case, runs, rng):
    """The share of intervals that hold the truth, their median width, and the share withheld."""
    lower, upper, truth = np.hstack([np.reshape(case(rng), (3, -1)) for _ in range(runs)])
    given = ~np.isnan(lower)
    if not given.any():
        return np.nan, np.nan, 1.0
    held = (lower <= truth) & (truth <= upper)
    return float(held[given].mean()), float(np.median((upper - lower)[given])), 1 - given.mean()


def _last(fit, truth=0.0):
    return *fit.confidence_intervals()[-1], truth


def dummy(rows, loss="mean", **options):
    def case(rng):
        x, y = rng.normal(size=(2, 100))
        return _last(tcal.fit("linear", np.c_[x, np.arange(100) < rows], y, loss, **options))

    return case


def regression(n, p, loss="mean", **options):
    def case(rng):
        X = rng.normal(size=(n, p))
        y = rng.normal(size=n) * np.sqrt(0.5 + X[:, -1] ** 2 / 2)
        return _last(tcal.fit("linear", X, y, loss, **options))

    return case


def treated_clusters(treated, **options):
    ids = np.arange(200) // 10

    def case(rng):
        y = rng.normal(size=200) + rng.normal(size=20)[ids]
        dependence = tcal.Clustered(ids)
        return _last(tcal.fit("linear", ids < treated, y, "mean", dependence=dependence, **options))

    return case


def panel(**options):
    firms, years = np.divmod(np.arange(600), 15)

    def case(rng):
        x, y = rng.normal(size=(2, 600)) + rng.normal(size=(2, 40))[:, firms]
        x, y = (each + rng.normal(size=15)[years] for each in (x, y))
        dependence = tcal.Clustered(firms, years)
        return _last(tcal.fit("linear", x, y, "mean", dependence=dependence, **options))

    return case


def skewed_mean(n, spread=0.0, **options):
    def case(rng):
        y, weights = rng.exponential(size=n), rng.lognormal(0, spread, n)
        return _last(tcal.fit("constant", y, y, "mean", weights=weights, **options), 1.0)

    return case


def exposures(rng, n):
    return np.minimum(rng.uniform(0.003, 1.2, n), 1)


def claim_rate_ratio(**options):
    def case(rng):
        w, flagged = exposures(rng, 2000), np.arange(2000) < 200
        y = rng.poisson(0.1 * w) / w
        return _last(tcal.fit(Linear(link="log"), flagged, y, "poisson", weights=w, **options))

    return case


def censored_median(**options):
    model = Parametric(lambda b, x: np.maximum(0, b[0] + b[1] * x), [0.5, 1.0])

    def case(rng):
        x = rng.normal(size=400)
        y = np.maximum(0, 0.5 + x + 0.5 * rng.normal(size=400))
        return _last(tcal.fit(model, x, y, "median", "newton", **options), 1.0)

    return case


def claims_by_group(expected, exact=False):
    """Twenty groups with this many expected claims each. `exact` gives Garwood's limits."""
    groups = np.arange(4000) % 20

    def case(rng):
        w = exposures(rng, 4000)
        rate = expected * 20 / w.sum()
        claims = rng.poisson(rate * w)
        if exact:
            counts, totals = np.bincount(groups, claims), np.bincount(groups, w)
            low = np.nan_to_num(stats.gamma(counts).ppf(0.025))
            return low / totals, stats.gamma(counts + 1).ppf(0.975) / totals, np.full(20, rate)
        found = tcal.calibration_by(
            claims / w, np.full(4000, rate), "mean", groups.astype(str), weights=w
        )
        return found.lower, found.upper, np.zeros(20)

    return case


def steps_ahead(horizon, n, dependence):
    """Two equally good forecasts, whose errors each sum the last `horizon` shocks."""

    def case(rng):
        shocks = rng.normal(size=(2, n + horizon))
        first, second = signal.lfilter(np.ones(horizon), [1], shocks)[:, horizon:]
        found = tcal.score_test(np.zeros(n), first, second, "squared", dependence=dependence)
        return *found.interval, 0.0

    return case


def rare_skill(loss):
    def case(rng):
        z, reference = rng.uniform(0.001, 0.01, 200), np.full(200, 0.02)
        found = tcal.skill_score(rng.random(200) < z, z, reference, loss)
        return *found.interval, 1 - expected(chances) / expected(0.02)

    def expected(z):
        if loss == "squared":
            return np.mean(chances * (1 - z) ** 2 + (1 - chances) * z**2)
        return -np.mean(chances * np.log(z) + (1 - chances) * np.log1p(-z))

    chances = np.linspace(0.001, 0.01, 1001)
    return case


def fits(**options):
    return {
        **{f"dummy of {rows} row{'s' * (rows > 1)}": dummy(rows, **options) for rows in (1, 2, 5)},
        "dummy of 5 rows, median": dummy(5, "median", **options),
        "dummy of 5 rows, Huber": dummy(5, "huber:1", **options),
        **{f"{k} of 20 clusters treated": treated_clusters(k, **options) for k in (1, 3, 10)},
        "n = 100, 30 features": regression(100, 30, **options),
        "n = 100, 30 features, median": regression(100, 30, "median", **options),
        "n = 100, 30 features, Huber": regression(100, 30, "huber:1", **options),
        "n = 10, one feature": regression(10, 1, **options),
        "40 firms by 15 years": panel(**options),
        "exponential mean, n = 20": skewed_mean(20, **options),
        "exponential mean, n = 60, lognormal weights": skewed_mean(60, 1, **options),
        "Poisson rate ratio, 12 claims": claim_rate_ratio(**options),
        "censored median, n = 400": censored_median(**options),
    }


OTHERS = {
    **{f"rate by group, {k} claims expected": claims_by_group(k) for k in (2, 5, 20)},
    **{f"exact Poisson limits, {k} claims expected": claims_by_group(k, True) for k in (2, 5, 20)},
    "30 steps ahead, n = 300, `Serial(horizon=30)`": steps_ahead(30, 300, tcal.Serial(horizon=30)),
    "30 steps ahead, n = 300, `Serial()`": steps_ahead(30, 300, tcal.Serial()),
    "30 steps ahead, n = 300, `Serial(29)`": steps_ahead(30, 300, tcal.Serial(29)),
    "5 steps ahead, n = 300, `Serial(horizon=5)`": steps_ahead(5, 300, tcal.Serial(horizon=5)),
    "5 steps ahead, n = 300, `Serial()`": steps_ahead(5, 300, tcal.Serial()),
    "skill for 200 rare events, Brier score": rare_skill("squared"),
    "skill for 200 rare events, log loss": rare_skill("log"),
}
