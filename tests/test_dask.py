"""Dask collections on worker processes give the answers of the in-memory engine."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import tcal

N = 40_000
rng = np.random.default_rng(0)
Z = rng.gamma(3, size=N)
Y = rng.poisson(Z**1.2) * 1.0
# Each partition has its own scale of weights, and one has none at all.
W = rng.lognormal(size=N) * np.repeat([1, 0, 300, 1e-3], N // 4)
FRAME = pd.DataFrame({"y": Y, "z": Z, "w": W})


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def arrays(*columns):
    return [da.from_array(np.asarray(each), chunks=len(each) // 10 + 1) for each in columns]


def frame_columns():
    frame = dd.from_pandas(FRAME, npartitions=4)
    return frame.y, frame.z, frame.w


LAYOUTS = {
    "arrays": lambda: arrays(Y, Z, W),
    "frame": frame_columns,
    "mixed": lambda: (frame_columns()[0], da.from_array(Z[:, None], chunks=7000), W),
}
FUNCTIONALS = ["mean", "quantile:0.9", "huber:1", lambda z, y: np.tanh(z - y)]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_scores(layout):
    y, z, w = layout()
    assert tcal.score(y, z, "mean", weights=w) == pytest.approx(np.average((Y - Z) ** 2, weights=W))
    assert tcal.score(y, z, "median") == pytest.approx(np.abs(Y - Z).mean() / 2)


@pytest.mark.parametrize("functional", FUNCTIONALS)
def test_murphy_curves(functional):
    y, z, w = arrays(Y, Z, W)
    curves = tcal.murphy(y, z, functional, weights=w), tcal.murphy(Y, Z, functional, weights=W)
    assert_allclose(*(curve(np.arange(12)) for curve in curves), rtol=1e-12)


def test_a_partitioned_curve_knows_what_to_draw():
    curve = tcal.murphy(*arrays(Y, Z), "mean")
    assert "partitions" in repr(curve)
    assert curve.values.max() == pytest.approx(tcal.murphy(Y, Z, "mean").values.max(), rel=0.02)


def parts(result):
    return [result.score, result.miscalibration, result.discrimination, result.uncertainty]


@pytest.mark.parametrize("loss", [*FUNCTIONALS, "poisson", "moment:2"])
def test_the_decomposition_is_exact_for_few_distinct_values(loss):
    y, z, w = arrays(Y, Z.round(1), W)
    expected = parts(tcal.decompose(Y, Z.round(1), loss, weights=W))
    assert_allclose(parts(tcal.decompose(y, z, loss, weights=w)), expected, rtol=1e-9)


@pytest.mark.parametrize("loss", ["mean", "quantile:0.9", "expectile:0.2", "gamma"])
def test_the_decomposition_is_close_for_continuous_values(loss):
    y = np.random.default_rng(1).gamma(2, Z**1.2)
    result, exact = tcal.decompose(*arrays(y, Z), loss), tcal.decompose(y, Z, loss)
    assert_allclose(parts(result), parts(exact), atol=2e-3 * exact.uncertainty)
    assert result.miscalibration <= exact.miscalibration
    assert "512 bins" in repr(result)
    with pytest.raises(tcal.InputError, match="in memory"):
        _ = result.unconditional


def test_a_sharp_and_skewed_forecast():
    mean = np.random.default_rng(2).lognormal(0, 2, N)
    result = tcal.decompose(*arrays(mean, 1.02 * mean), "mean")
    assert result.miscalibration == pytest.approx(np.mean((0.02 * mean) ** 2), rel=1e-6)


def test_a_plugin_registered_here_works_on_the_workers():
    class Plugin:
        @tcal.hookimpl
        def tcal_functionals(self):
            return {"doubled": lambda: lambda z, y: z - 2 * y}

    registry = tcal.Registry(discover=False)
    registry.register(Plugin())
    score = tcal.score(*arrays(Y, Z), registry.loss("doubled"))
    assert score == pytest.approx(np.mean((Z - 2 * Y) ** 2) / 2)


def test_a_filtered_frame_with_empty_partitions():
    frame = dd.from_pandas(FRAME, npartitions=4)
    frame, rows = frame[frame.w > 100], W > 100
    assert tcal.score(frame.y, frame.z, "mean") == pytest.approx(np.mean((Y - Z)[rows] ** 2))


def test_bad_input_names_the_partition_and_the_row():
    with pytest.raises(tcal.InputError, match="partition 1: z has a missing value in row 2"):
        tcal.score(*arrays(Y, np.where(np.arange(N) == 4003, np.nan, Z)), "mean")
    with pytest.raises(tcal.InputError, match="must match"):
        tcal.score(*arrays(Y, Z[1:]), "mean")
    y, z, _ = frame_columns()
    with pytest.raises(tcal.InputError, match="partitioned alike"):
        tcal.score(y, z.repartition(npartitions=2), "mean")
    with pytest.raises(tcal.InputError, match="index"):
        tcal.score(y, FRAME.z[::-1], "mean")
    with pytest.raises(tcal.InputError, match="limit of 4,096"):
        tcal.decompose(y, z, "mean", resolution=10**6)


@pytest.mark.parametrize(
    "call",
    [
        lambda y, z: tcal.evaluate(y, "mean"),
        lambda y, z: tcal.recalibrate(y, z, "mean"),
        lambda y, z: tcal.dominance(y, z, z, "mean"),
        lambda y, z: tcal.fit("linear", z, y, "mean"),
    ],
)
def test_other_functions_refuse_to_gather(call):
    with pytest.raises(tcal.InputError, match="Dask collection"):
        call(*arrays(Y, Z))


SMALL = slice(600)
WITH_EXECUTOR = {
    "reliability": lambda y, z, **o: tcal.reliability(y, z, "quantile:0.8", **o).upper,
    "decomposition_intervals": lambda y, z, **o: (
        tcal.decomposition_intervals(y, z, "mean", **o).miscalibration.interval
    ),
    "loss_path": lambda y, z, **o: (
        tcal.loss_path("linear", z, y, "mean", thresholds=[2, 4], mixtures=1, **o).params
    ),
    "pareto_region": lambda y, z, **o: (
        tcal.pareto_region("linear", z, y, lambda z, y: z - y, CANDIDATES, **o).retained
    ),
    "pareto_front": lambda y, z, **o: (
        tcal.pareto_front("linear", z, y, "mean", CANDIDATES, **o).optimal
    ),
}
CANDIDATES = [[a, b] for a in (-4, -0.7, 0, 9) for b in (0.5, 1.3, 1.5, 4)]


@pytest.mark.parametrize("call", WITH_EXECUTOR.values(), ids=WITH_EXECUTOR)
def test_answers_do_not_depend_on_the_workers(call, client):
    alone = call(Y[SMALL], Z[SMALL])
    assert_array_equal(call(Y[SMALL], Z[SMALL], executor=client.get_executor()), alone)


def test_the_calibration_test():
    z = Z.round(1) ** 1.2 + 0.03
    partitioned, whole = (
        tcal.calibration_test(*arrays(Y, z), "mean"),
        tcal.calibration_test(Y, z, "mean"),
    )
    assert (partitioned.statistic, partitioned.pvalue) == pytest.approx(
        (whole.statistic, whole.pvalue)
    )
