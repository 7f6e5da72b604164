"""compare, report, the command line and the scikit-learn estimators."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import Case
from inputs import sample
from model_diagnostics import calibration, scoring
from numpy.testing import assert_allclose
from sklearn import linear_model, metrics

import tcal
from tcal.sklearn import Recalibrator, Regressor, scorer

MODELS = ["a", "b", "c"]
PEER_LOSSES = {"mean": scoring.SquaredError(), "quantile:0.9": scoring.PinballLoss(level=0.9)}
PEER_SCRIPT = """
import sys, polars
from model_diagnostics import calibration, scoring
table = polars.read_csv(sys.argv[1])
y, z = table["y"], table.select("a", "b", "c")
print(scoring.decompose(y, z, scoring_function=scoring.SquaredError()))
print(calibration.compute_bias(y, z))
"""


def table_of(n, kind="plain", groups=10):
    y, z, weights = sample(n, kind)
    rng = np.random.default_rng(1)
    labels = np.array([f"group {k:04}" for k in range(groups)])[rng.permutation(n) % groups]
    columns = {"y": y, "a": z, "b": z + rng.normal(size=n), "c": 0.5 * z, "group": labels}
    return pd.DataFrame(columns | {"day": np.arange(n), "w": 1.0 if weights is None else weights})


def peer(table, spec="mean", weighted=False, tests=False):
    """Its only test is of the overall bias, and it has no dominance."""
    y, z, w = table["y"].to_numpy(), table[MODELS].to_numpy(), table["w"].to_numpy()
    w = w if weighted else None
    if tests:
        calibration.compute_bias(y, z, weights=w, functional=spec.partition(":")[0], level=0.9)
    return scoring.decompose(y, z, w, scoring_function=PEER_LOSSES[spec])["miscalibration"]


def peer_by_group(table):
    return np.concatenate([peer(part) for _, part in table.groupby("group")])


def same(ours, theirs):
    assert_allclose(ours.miscalibration, theirs, rtol=1e-6, atol=1e-9)


def beside(name, call, other):
    return Case(f"compare, {name}", call, {"model-diagnostics": other}, check=same)


def python(*arguments):
    return partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def comparisons(n):
    table = table_of(n)
    arrays = {name: table[name].to_numpy() for name in MODELS}
    for spec in PEER_LOSSES if n <= 10**4 else ["mean"]:
        for tests in (False, True):
            call = partial(tcal.compare, table["y"].to_numpy(), arrays, spec, tests=tests)
            name = f"3 arrays, {spec}, {'with tests and dominance' if tests else 'scores only'}"
            yield beside(name, call, partial(peer, table, spec, tests=tests))
    scores = partial(tcal.compare, "y", loss="mean", tests=False)
    for name, data in (("pandas", table), ("polars", pl.from_pandas(table))):
        call = partial(scores, MODELS, by="group", data=data)
        yield beside(f"{name}, 10 groups, scores only", call, partial(peer_by_group, table))
    long = table.melt(["y", "day", "w"], MODELS, "model", "z")
    yield beside(
        "long pandas, scores only",
        partial(scores, "z", data=long, model="model", target="day"),
        lambda: peer(
            long.pivot(index=["day", "y", "w"], columns="model", values="z").reset_index()
        ),
    )
    if n == 10**4:
        many = table_of(n, groups=200)
        call = partial(scores, MODELS, by="group", data=many)
        yield beside("200 groups, scores only", call, partial(peer_by_group, many))
        yield Case("compare, 200 groups, with tests", partial(call, tests=True))
        for kind in ("ties", "weights", "heavy tails", "sorted"):
            data = table_of(n, kind)
            call = partial(scores, MODELS, data=data, weights="w")
            yield beside(f"{kind}, scores only", call, partial(peer, data, weighted=True))
        bare = partial(tcal.compare, "y", MODELS, lambda z, y: np.tanh(z - y), data=table)
        yield Case("compare, bare V, with tests", bare)
    if n > 100:  # a small report's time is matplotlib's
        yield Case("report, 3 models", partial(tcal.report, "y", MODELS, "mean", data=table))


def commands(n):
    if n == 100:
        numpy = {"import numpy": python("-c", "import numpy")}
        yield Case("tcal --help", python("-m", "tcal", "--help"), numpy)
        yield Case("import tcal", python("-c", "import tcal"), numpy, goal=1 / 1.5)
        first_call = python("-c", "import tcal; tcal.score([1], [2], 'mean')")
        yield Case("import tcal and a first score", first_call)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "table.csv")
        pl.from_pandas(table_of(n)).write_csv(path)
        options = ["--observed", "y", "--predicted", *MODELS, "--functional", "mean"]
        script = {"polars and model-diagnostics": python("-c", PEER_SCRIPT, path)}
        yield Case("tcal check, CSV", python("-m", "tcal", "check", path, *options), script)


def estimators(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5))
    y = X.sum(axis=1) + rng.normal(size=n)
    line = linear_model.LinearRegression().fit(X, y)
    ours, theirs = scorer("quantile:0.9"), metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9)
    yield Case("scorer", lambda: ours(line, X, y), {"scikit-learn": lambda: theirs(line, X, y)})
    yield Case("Recalibrator, mean", lambda: Recalibrator("mean").fit(X, y))
    if n <= 10**4:
        other = linear_model.QuantileRegressor(quantile=0.9, alpha=0, solver="highs-ipm")
        peers = {"scikit-learn": lambda: other.fit(X, y)}
        yield Case("Regressor, quantile", lambda: Regressor("quantile:0.9").fit(X, y), peers)
    if n == 10**4:
        fit = tcal.fit("linear", X[:, 0], y, "mean")
        yield Case("report, a fitted line", lambda: tcal.report(fit, X[:, 0], y))


def many_groups():
    whole = partial(tcal.compare, "y", MODELS, "mean", data=table_of(200_000, groups=2000))
    name = "compare, 2,000 groups in 200,000 rows, with tests"
    return Case(name, partial(whole, by="group"), goal=10, unit=("times one group", whole))


def cases(n):
    if n == 10**5:
        yield many_groups()
    else:
        yield from comparisons(n)
        yield from commands(n)
        yield from estimators(n)
