"""evaluate, score, murphy, dominance, recalibrate and decompose."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import scores.continuous
import xarray
from harness import Case
from inputs import KINDS, sample
from model_diagnostics import scoring
from model_diagnostics._utils.isotonic import IsotonicRegression
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import isotonic, metrics

import tcal

SPECS = {"mean": "mean", "quantile": "quantile:0.9", "expectile": "expectile:0.9"}
PEER_LOSSES = {
    "mean": scoring.SquaredError(),
    "quantile": scoring.PinballLoss(level=0.9),
    "expectile": scoring.HomogeneousExpectileScore(degree=2, level=0.9),
}
MURPHY_GOALS = {("mean", 10**6): 10, ("quantile", 10**6): 25}
DECOMPOSE_GOALS = {("mean", 10**6): 10, ("quantile", 10**5): 120, ("expectile", 10**5): 1000}
THRESHOLDS = np.linspace(-3.01, 3.01, 100)


def bare_v(z, y):
    return np.tanh(z - y)


def bare_step(z, y):
    return (y < z) - 0.9


def same(ours, theirs):
    assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


def murphy_case(n, name, kind="plain"):
    y, z, w = sample(n, kind)

    def model_diagnostics():
        losses = (scoring.ElementaryScore(eta, name, level=0.9) for eta in THRESHOLDS)
        return [loss(y, z, w) * (0.5 if name == "expectile" else 1) for loss in losses]

    def xarray_scores():
        arrays = xarray.DataArray(z), xarray.DataArray(y)
        options = {"functional": name, "alpha": 0.9}
        return scores.continuous.murphy_score(*arrays, list(THRESHOLDS), **options)["total"]

    peers = {"model-diagnostics": model_diagnostics}
    if name != "mean" and kind == "plain" and n <= 10**4:
        peers["scores"] = xarray_scores
    return Case(
        f"murphy at 100 thresholds, {name}, {kind}",
        lambda: tcal.murphy(y, z, SPECS[name], weights=w)(THRESHOLDS),
        peers,
        MURPHY_GOALS.get((name, n)) if kind == "plain" else None,
        same,
    )


def decompose_case(n, name, kind="plain"):
    y, z, w = sample(n, kind)
    scale = 2 if name == "expectile" else 1
    return Case(
        f"decompose, {name}, {kind}",
        lambda: tcal.decompose(y, z, SPECS[name], weights=w),
        {
            "model-diagnostics": lambda: scoring.decompose(
                y, z, w, scoring_function=PEER_LOSSES[name]
            )
        },
        DECOMPOSE_GOALS.get((name, n)) if kind == "plain" else None,
        lambda ours, theirs: same(scale * ours.miscalibration, theirs["miscalibration"][0]),
    )


def score_cases(n):
    y, z, w = sample(n, "weights")
    counts, rates = np.floor(np.exp(y)), np.exp(z)
    goal = 2 if n >= 10**6 else 1  # at 100 rows, it is enough to be within 10 µs
    table = [
        ("mean", y, z, metrics.mean_squared_error, PEER_LOSSES["mean"]),
        (
            "quantile:0.9",
            y,
            z,
            partial(metrics.mean_pinball_loss, alpha=0.9),
            PEER_LOSSES["quantile"],
        ),
        ("poisson", counts, rates, metrics.mean_poisson_deviance, scoring.PoissonDeviance()),
        ("log", 1.0 * (y > 0), rates / (1 + rates), metrics.log_loss, scoring.LogLoss()),
    ]
    for spec, a, b, metric, loss in table:
        peers = {"scikit-learn": partial(metric, a, b), "model-diagnostics": partial(loss, a, b)}
        yield Case(f"score, {spec}", partial(tcal.score, a, b, spec), peers, goal, same)
    for kind, series in (("weights", np.asarray), ("pandas", pd.Series), ("polars", pl.Series)):
        a, b, c = map(series, (y, z, w))
        peers = {
            "scikit-learn": partial(metrics.mean_squared_error, a, b, sample_weight=c),
            "model-diagnostics": partial(PEER_LOSSES["mean"], a, b, c),
        }
        call = partial(tcal.score, a, b, "mean", weights=c)
        yield Case(f"score, mean, {kind}", call, peers, goal, same)
    yield Case("score, bare V", partial(tcal.score, y, z, bare_v))


def cases(n):
    y, z, _ = sample(n)
    for name in SPECS:
        # The peer's quantile and expectile fits take minutes at a million rows.
        if name == "mean" or n <= 10**5:
            yield decompose_case(n, name)
        else:
            yield Case(f"decompose, {name}", partial(tcal.decompose, y, z, SPECS[name]))
        if n != 10**5:
            yield murphy_case(n, name)
    if n == 10**5:
        return
    yield from score_cases(n)
    yield Case(
        "evaluate, quantile",
        lambda: tcal.evaluate(y, "quantile:0.9").lower,
        {"NumPy": lambda: np.quantile(y, 0.9, method="inverted_cdf")},
        check=same,
    )
    yield Case(
        "evaluate, expectile",
        lambda: tcal.evaluate(y, "expectile:0.9").lower,
        {"SciPy": lambda: stats.expectile(y, 0.9)},
        check=same,
    )
    peers = {
        "scikit-learn": lambda: isotonic.IsotonicRegression().fit_transform(z, y),
        "model-diagnostics": lambda: IsotonicRegression().fit(z, y).predict(z),
    }
    yield Case(
        "recalibrate, mean", lambda: tcal.recalibrate(y, z, "mean").fitted, peers, check=same
    )
    for label, functional in {"mean": "mean", "bare V": bare_v}.items():
        yield Case(
            f"dominance, {label}", lambda f=functional: tcal.dominance(y, z, z / 2, f).difference
        )
    yield Case("dominance, verdict alone", lambda: tcal.dominance(y, z, z / 2, "mean").verdict)
    yield Case("evaluate, bare V", partial(tcal.evaluate, y, bare_v))
    yield Case("murphy at 100 thresholds, bare V", lambda: tcal.murphy(y, z, bare_v)(THRESHOLDS))
    goal = 30 if n == 10**6 else None
    yield Case("recalibrate, bare V", partial(tcal.recalibrate, y, z, bare_v), goal=goal)
    yield Case("recalibrate, bare step", partial(tcal.recalibrate, y, z, bare_step), goal=goal)
    yield Case("decompose, bare V", partial(tcal.decompose, y, z, bare_v))
    for kind in KINDS if n == 10**6 else ():
        a, b, w = sample(n, kind)
        yield murphy_case(n, "mean", kind)
        yield decompose_case(n, "mean", kind)
        call = partial(tcal.recalibrate, a, b, bare_v, weights=w)
        yield Case(f"recalibrate, bare V, {kind}", call, goal=goal)
