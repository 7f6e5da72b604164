"""Gridded fields: names for dimensions, repeated outcomes, and the way back to xarray."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import tcal
from tcal import distributional

RNG = np.random.default_rng(0)
GRID = {"time": pd.date_range("2020-01-15", periods=30), "lat": [50.0, 60.0], "lon": [0, 5, 9]}
Y = xr.DataArray(RNG.normal(size=(30, 2, 3)), GRID).assign_coords(land=("lon", [*"aab"]))
NOISE = xr.DataArray(RNG.normal(size=(2, 2, 30, 2, 3)), {"model": [*"ab"], "lead": [1, 2]} | GRID)
Z = (Y + NOISE).transpose("lon", "lead", "model", ...).isel(lon=[2, 0, 1])
ONE = Z.sel(model="a", lead=1, drop=True)
SQUARES = (NOISE**2).assign_coords(land=Y.land)


def flat(values):
    return values.broadcast_like(Y).reindex_like(Y).transpose(*Y.dims).values.ravel()


@pytest.mark.parametrize("model", [None, "system"])
def test_groups_are_dimensions_and_come_back_as_such(model):
    z = Z.rename(model=model or "model")
    result = tcal.compare(Y, z, "mean", by=["lead", "lat"], model=model, tests=False)
    expected = SQUARES.mean(["time", "lon"]).transpose("lead", "lat", "model")
    xr.testing.assert_allclose(result.to_xarray().score, expected)


@pytest.mark.parametrize("by", ["land", "time.month", "time"])
def test_groups_are_coordinates(by):
    result = tcal.compare(Y, Z.to_dataset("model"), "mean", by, tests=False).to_xarray()
    for model in "ab":
        expected = SQUARES.sel(model=model).groupby(by).mean(...)
        assert_allclose(result.score.sel(model=model), expected)
        assert (result[by].values == expected[by.rpartition(".")[2]].values).all()


def test_a_dimension_that_by_names_holds_no_models():
    result = tcal.compare(Y, Z.sel(model="a", drop=True), "mean", "lead", tests=False)
    assert_allclose(result.score, SQUARES.sel(model="a").mean([*GRID]))


def test_clusters_and_features_by_name():
    named, plain = tcal.Clustered("time", "lon"), tcal.Clustered(flat(Y.time), flat(Y.lon))
    expected = tcal.calibration_test(flat(Y), flat(ONE), "mean", dependence=plain).pvalue
    assert tcal.calibration_test(Y, ONE, "mean", dependence=named).pvalue == expected
    assert tcal.compare(Y, ONE, "mean", dependence=named).pvalue == [expected]
    by = tcal.calibration_by(Y, ONE, "mean", "land")
    assert by.feature == "land"
    assert_allclose(by.to_xarray().mean_V, (ONE - Y).groupby("land").mean(...))
    with pytest.raises(tcal.InputError, match=r"no dimension or coordinate 'tme'.*time"):
        tcal.score_test(Y, ONE, Y, "mean", dependence=tcal.Clustered("tme"))


def test_copies_of_an_outcome_are_no_new_evidence():
    copies, other = ONE.expand_dims(lead=range(9)), Z.sel(model="b", lead=1, drop=True)
    once, often = (tcal.score_test(Y, z, other, "mean") for z in (ONE, copies))
    assert (often.difference, often.standard_error) == pytest.approx(
        (once.difference, once.standard_error)
    )
    by_lead = tcal.compare(Y, copies[:2], "mean", "lead")
    assert by_lead.assumptions.startswith("rows are independent")


def test_each_series_of_a_field_has_an_order():
    serial = tcal.Serial(horizon=2)
    result = tcal.compare(Y, Z, "mean", ["lead", "lat", "lon"], dependence=serial).to_xarray()
    cell = {"lat": 60, "lon": 5}
    z = Z.sel(cell).sel(lead=2)
    expected = tcal.score_test(
        Y.sel(cell), z.sel(model="a"), z.sel(model="b"), "mean", dependence=serial
    )
    assert result.pvalue_vs_best.sel(cell).sel(lead=2).max() == pytest.approx(expected.pvalue)
    with pytest.raises(tcal.InputError, match="no one order"):
        tcal.compare(Y, Z, "mean", ["lead", "lat"], dependence=serial)


def test_ensembles_on_a_masked_field():
    draws, y = Z.rename(lead="member"), Y.where(Y.lon < 9)
    result = tcal.compare(y, draws, "crps", "lat", drop_missing=True, tests=False).to_xarray()
    spread = np.abs(NOISE.diff("lead").squeeze("lead", drop=True)) / 4
    expected = (np.abs(NOISE).mean("lead") - spread).sel(lon=[0, 5]).mean(["time", "lon"])
    xr.testing.assert_allclose(result.score, expected.T)
    with pytest.raises(tcal.InputError, match="dimension 'member' of an ensemble"):
        tcal.score(Y, draws.sel(model="a"), "mean")


def test_a_dimension_of_levels():
    z = ONE + xr.DataArray([-1, 1], {"quantile": [0.2, 0.8]})
    result = tcal.compare(Y, z, "quantile", level="quantile")
    expected = distributional.quantile_set(Y, z).to_xarray().score
    xr.testing.assert_allclose(result.to_xarray().score.squeeze("model", drop=True), expected)
    assert result.across_levels().columns["lower"][0] < expected.mean()


def test_a_ratio_of_fields():
    y = xr.Dataset({"n": Y, "d": Y.lat})
    assert tcal.evaluate(y, "ratio").lower == pytest.approx(Y.mean() / 55)
    result = tcal.compare(y, Z, "ratio", "lead", tests=False).to_xarray()
    assert_allclose(result.score, (Y.lat * (Z - Y / Y.lat) ** 2).mean([*GRID]))


def test_one_row_converts_to_scalars():
    assert tcal.decompose(Y, ONE, "mean").to_xarray().uncertainty.item() == pytest.approx(Y.var())
