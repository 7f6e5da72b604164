"""Tests, bands and intervals."""

from functools import partial

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from harness import Case
from matplotlib.figure import Figure
from model_diagnostics.calibration import compute_bias, plot_reliability_diagram
from scores.stats.statistical_tests import diebold_mariano

import tcal

mpl.use("Agg")
RESAMPLES = 30
QUANTILE, EXPECTILE = "quantile:0.9", "expectile:0.9"


def bare(z, y):
    return np.tanh(z - y)


def cases(n):
    if n == 100_000:
        return
    rng = np.random.default_rng(0)
    x = rng.random(n)
    z = 2 * x
    y, rival, upper = z + rng.normal(size=n), z + 0.3 * rng.normal(size=n), z + 1.2816
    weights, ids = rng.lognormal(size=n), rng.integers(max(n // 20, 2), size=n)
    frame = pd.DataFrame(
        {"y": y, "z": z, "region": pd.Categorical(ids % 12).rename_categories(str)}
    )

    yield from _tests(y, z, upper, weights, ids, frame, rng)
    yield from _bands(y, z, upper)
    yield Case(
        "calibration_by, numeric",
        lambda: tcal.calibration_by(y, z, "mean", x),
        {"model-diagnostics": lambda: compute_bias(y, z, x, bin_method="quantile")},
    )
    yield Case(
        "calibration_by, data frame's category",
        lambda: tcal.calibration_by(frame.y, frame.z, "mean", frame.region),
        {"model-diagnostics": lambda: compute_bias(frame.y, frame.z, frame.region, n_bins=12)},
    )
    yield Case(
        "score_test, Serial",
        lambda: tcal.score_test(y, z, rival, "squared", dependence=tcal.Serial(4)),
        {"scores": lambda: _diebold_mariano((y - z) ** 2 - (y - rival) ** 2)},
    )
    for call in (tcal.score_test, tcal.skill_score):
        plain = partial(call, y, z, rival, "squared")
        yield Case(call.__name__, plain)
        yield Case(f"{call.__name__}, weights", partial(plain, weights=weights))
    yield Case("determination, quantile", lambda: tcal.determination(y, upper, QUANTILE))
    yield Case("murphy_difference", lambda: tcal.murphy_difference(y, z, rival, "mean"))
    yield Case(
        "dominance_test, quantile", lambda: tcal.dominance_test(y, upper, rival + 1, QUANTILE)
    )
    yield Case("murphy_decomposition", lambda: tcal.murphy_decomposition(y, z, "mean").values)
    yield Case("decomposition_intervals", lambda: tcal.decomposition_intervals(y, z, "squared"))


def _tests(y, z, upper, weights, ids, frame, rng):
    test, large = tcal.calibration_test, len(y) == 1_000_000
    goal, events = 2 if large else None, 1.0 * (rng.random(len(z)) < z / 2)
    chances, expectiles = z / 2, z + 0.8616
    counts, tied = rng.poisson(z), np.round(z, 1)
    heavy, ordered = z + rng.standard_t(2.5, len(z)), np.sort(z)
    yield Case("calibration_test, mean", lambda: test(y, z, "mean"), goal=goal)
    yield Case("calibration_test, quantile", lambda: test(y, upper, QUANTILE), goal=goal)
    yield Case("calibration_test, data frame", lambda: test(frame.y, frame.z, "mean"), goal=goal)
    yield Case("calibration_test, weights", lambda: test(y, z, "mean", weights=weights), goal=goal)
    yield Case("calibration_test, binary", lambda: test(events, chances, "mean"), goal=goal)
    yield Case("calibration_test, expectile", lambda: test(y, expectiles, EXPECTILE), goal=goal)
    yield Case("calibration_test, heavy tails", lambda: test(heavy, z, "mean"), goal=goal)
    yield Case("calibration_test, sorted", lambda: test(y, ordered, "mean"), goal=goal)
    yield Case("calibration_test, tied counts", lambda: test(counts, tied, "median"), goal=goal)
    yield Case("calibration_test, bare V", lambda: test(y, z, bare))
    yield Case("calibration_test, Serial", lambda: test(y, z, "mean", dependence=tcal.Serial()))
    clusters = tcal.Clustered(ids)
    yield Case("calibration_test, Clustered", lambda: test(y, z, "mean", dependence=clusters))


def _bands(y, z, upper):
    for name, predictions, goal, peer_options in (
        ("mean", z, None, {}),
        (
            QUANTILE,
            upper,
            50 if len(y) == 10_000 else None,
            {"functional": "quantile", "level": 0.9},
        ),
    ):

        def ours(name=name, predictions=predictions):
            curve = tcal.reliability(y, predictions, name, band="confidence", resamples=RESAMPLES)
            return curve.plot(Figure().subplots())

        def theirs(predictions=predictions, options=peer_options):
            axes = Figure().subplots()
            return plot_reliability_diagram(
                y, predictions, n_bootstrap=RESAMPLES, ax=axes, **options
            )

        # The peer needs many minutes for a million rows.
        peers = {"model-diagnostics": theirs} if len(y) <= 10_000 else {}
        yield Case(f"reliability band and plot, {name}", ours, peers, goal)


def _diebold_mariano(differences):
    series = xr.DataArray(
        differences[None], dims=["lead", "time"], coords={"lead": [1], "h": ("lead", [5])}
    )
    return diebold_mariano(series, "lead", "h", method="HLN")
