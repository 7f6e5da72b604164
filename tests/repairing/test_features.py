"""Repair with features."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, poisson

import tcal
from repair_laws import LAWS, least_loss, with_features
from repair_tables import policies


def trial(law, error, n):
    rng = np.random.default_rng(0)
    X, e, z = with_features(law, error, rng, n)
    y, w = law.sample(rng, e)
    mended = tcal.repair(y, z, law.loss, X, weights=w)
    X, e, z = with_features(law, error, rng, 10_000)
    return e, z, mended(z, X), mended.gain


@pytest.mark.parametrize(
    ("name", "error", "share"),
    [
        ("rates", "segment", 0.9),
        ("bare step", "smooth", 0.8),
        ("gamma", "chequered", 0.8),
    ],
)
def test_most_of_a_planted_error_is_removed(name, error, share):
    law = LAWS[name]
    e, z, mended, gain = trial(law, error, 50_000)
    before, after = law.excess(e, z), law.excess(e, mended)
    assert after < (1 - share) * before
    assert gain.value == pytest.approx(before - after, rel=0.25)
    if name == "bare step":
        assert norm.cdf(mended - 2 * e).mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("name", ["log loss", "0.95-quantile"])
def test_a_calibrated_model_is_left_alone(name):
    e, _, mended, gain = trial(law := LAWS[name], "none", 50_000)
    assert law.excess(e, mended) < 0.0005 * least_loss(law)
    assert gain.interval[0] < 0


@pytest.mark.parametrize("loss", ["quantile:0.8", "log"])
def test_ties_or_a_single_event_give_noise_no_trees(loss):
    rng = np.random.default_rng(0)
    rate, X = rng.lognormal(size=2000), rng.normal(size=(2000, 2))
    y, z = rng.poisson(rate), poisson.ppf(0.8, rate)
    y, z = (rate == rate.max(), rate / rate.sum()) if loss == "log" else (y, z)
    assert_allclose(tcal.repair(y, z, loss, X)(z, X), tcal.repair(y, z, loss)(z))


@pytest.fixture(scope="module")
def case():
    y, z, X, truth = policies(6000)
    return tcal.repair(y, z, "mean", X), z, X, truth


def test_every_type_of_column_is_used(case):
    _, z, X, truth = policies(2000, seed=1)
    assert np.mean((case[0](z, X) - truth) ** 2) < 0.03 * np.mean((z - truth) ** 2)
    assert all(name in repr(case[0]) for name in ("region", "age", "start", "grade"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X[X.columns[::-1]].assign(extra=1),
        lambda X: X.astype({"region": "category", "grade": str, "start": "datetime64[s]"}),
        lambda X: X.assign(start=X.start.dt.date, age=X.age.astype("Float64")),
        lambda X: X.assign(start=X.start.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        lambda X: X.assign(start=X.start.dt.to_period("D"), age=X.age.astype("category")),
        lambda X: X.to_numpy(object),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
)
def test_the_same_values_in_another_form_give_the_same_result(case, convert):
    mended, z, X, _ = case
    assert_array_equal(mended(z[:300], convert(X[:300])), mended(z[:300], X[:300]))


def test_one_row_gives_what_it_gives_among_others(case):
    mended, z, X, _ = case
    gap = int(np.argmax(X.age.isna()))
    for row in (0, gap):
        single = {name: [None if pd.isna(value) else value] for name, value in X.iloc[row].items()}
        assert mended(z[row], single) == mended(z, X)[row]


def test_an_unseen_level_or_gap_goes_with_the_many(case):
    mended, z, X, _ = case
    usual = mended(z, X.assign(region="south"))
    for unseen in ("abroad", None):
        assert np.abs(mended(z, X.assign(region=unseen)) - usual).mean() < 0.05


def test_many_levels_of_noise_do_not_hide_a_segment():
    rng = np.random.default_rng(0)
    X = {"x": rng.normal(size=20_000), "code": rng.integers(0, 500, 20_000).astype(str)}
    truth, z = 0.3 * (X["x"] > 1), np.zeros(20_000)
    mended = tcal.repair(truth + rng.normal(size=20_000), z, "mean", X)
    assert np.mean((mended(z, X) - truth) ** 2) < 0.15 * np.mean(truth**2)


@pytest.mark.parametrize("serial", [False, True])
def test_folds_keep_dependent_rows_together(serial):
    """Trees can learn each cluster's luck from its number, which is of no use on other clusters."""
    rng = np.random.default_rng(0)
    ids = np.arange(60).repeat(50)
    y, z = rng.normal(size=60)[ids] + rng.normal(size=3000), np.zeros(3000)
    dependence = tcal.Serial(horizon=50) if serial else tcal.Clustered(ids)
    assert tcal.repair(y, z, "mean", ids).gain.interval[0] > 0.3
    assert tcal.repair(y, z, "mean", ids, dependence=dependence).gain.value < 0.05


def test_rows_without_weight_and_useless_columns_are_as_if_absent():
    y, z, X, _ = policies(600)
    kept = np.arange(600) % 3 > 0
    weighted = tcal.repair(np.where(kept, y, 1e9), z, "mean", X, weights=kept)
    assert_allclose(weighted(z, X), tcal.repair(y[kept], z[kept], "mean", X[kept])(z, X))
    useless = {"one": np.ones(600), "none": [None] * 600, "id": list(map(str, range(600)))}
    assert np.isfinite(tcal.repair(y, 0 * z, "mean", useless)(z, useless)).all()
    assert np.isfinite(tcal.repair(y[:3], z[:3], "median", X[:3])(z, X)).all()


def test_dask_collections_are_mended_by_partition(case):
    mended, z, X, _ = case
    frame = dd.from_pandas(X.assign(z=z), npartitions=3)
    lazy = mended(frame.z, frame)
    assert isinstance(lazy, dd.Series)
    assert_array_equal(lazy.compute(), mended(z, X))
    matrix = np.column_stack([X.age, z])
    for own, features in ((None, None), (matrix, da.from_array(matrix, (700, 1)))):
        other = tcal.repair(z + X.age.isna(), z, "mean", own)
        assert_array_equal(other(da.from_array(z, 1000), features).compute(), other(z, own))
    with pytest.raises(tcal.InputError, match="both be Dask"):
        mended(frame.z, X)


def test_labelled_arrays_are_paired_by_coordinate(case):
    _, z, X, truth = case
    data = xr.Dataset({"age": ("row", X.age)}, {"row": np.arange(len(z))})
    y, z = (data.age.copy(data=each) for each in (truth, z))
    mended = tcal.repair(y, z, "mean", data.isel(row=slice(None, None, -1)))
    assert_array_equal(mended(z, data), tcal.repair(truth, z.data, "mean", X[["age"]])(z.data, X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda z, X: (z,), "with features"),
        (lambda z, X: (z, X.drop(columns="age")), "lacks 'age'"),
        (lambda z, X: (z, X.to_numpy()[:, :2]), "has 2 columns"),
        (lambda z, X: (z[:5], X), "5 rows"),
        (lambda z, X: (z, X.astype({"age": str})), r"X\['age'\] held numbers"),
        (lambda z, X: (z, X.assign(start=1.0)), "held times"),
        (lambda z, X: (pd.Series(z), X[::-1]), "indexes"),
    ],
)
def test_bad_input(case, change, message):
    with pytest.raises(tcal.InputError, match=message):
        case[0](*change(*case[1:3]))
