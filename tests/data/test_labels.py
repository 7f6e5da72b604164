"""What carries labels is paired by them, or refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression

import tcal
from tcal import distributional, semiparametric
from tcal.builtin import Parametric

N = 60
RNG = np.random.default_rng(0)
Z, W, NOISE = RNG.normal(size=N), RNG.uniform(1, 2, N), RNG.normal(size=(N, 3))
Y, IDS = Z + RNG.normal(size=N), np.arange(N) // 3
TIMES = pd.date_range("2020-01-01", periods=N)


def labelled(values, columns=None):
    if values.ndim == 1:
        return xr.DataArray(values, {"time": TIMES})
    return xr.DataArray(values, {"time": TIMES, "column": columns or ["a", "b", "c"]})


def shuffled(values, columns=None):
    return labelled(values, columns).isel(time=RNG.permutation(N)).T


def options(put):
    return {"weights": put(W), "dependence": tcal.Clustered(put(IDS))}


CALLS = {
    "score": lambda y, put: tcal.score(y, put(Z), "mean", weights=put(W)),
    "evaluate": lambda y, put: tcal.evaluate(y, "mean", weights=put(W)).lower,
    "murphy": lambda y, put: tcal.murphy(y, put(Z), "mean")([0, 1]),
    "decompose": lambda y, put: tcal.decompose(y, put(Z), "mean").miscalibration,
    "recalibrate": lambda y, put: tcal.recalibrate(y, put(Z), "mean").fitted,
    "test": lambda y, put: tcal.calibration_test(y, put(Z), "mean", **options(put)).statistic,
    "by": lambda y, put: tcal.calibration_by(y, put(Z), "mean", put(IDS % 3)).mean,
    "score_test": lambda y, put: tcal.score_test(y, put(Z), put(W), "mean", **options(put)).pvalue,
    "compare": lambda y, put: (
        tcal.compare(y, put(NOISE), "mean", put(IDS % 2), drop_missing=True, **options(put)).pvalue
    ),
    "select": lambda y, put: tcal.select(y, put(NOISE), "mean").risks,
    "fit": lambda y, put: tcal.fit("linear", put(NOISE), y, "mean", **options(put)).covariance,
    "pareto": lambda y, put: tcal.pareto_test("linear", put(Z), y, "mean", [0, 1]).statistic,
    "pit": lambda y, put: distributional.pit(y, put(NOISE)),
    "quantiles": lambda y, put: distributional.quantile_set(y, {0.2: put(Z), 0.9: put(W)}).score,
    "learner": lambda y, put: (
        semiparametric.mean_relu(
            put(NOISE), y, "one-step", learner=LinearRegression(), folds=put(IDS % 2)
        ).estimate
    ),
    "treatment": lambda y, put: (
        semiparametric.average_effect(put(IDS % 3), y, put(IDS % 2), propensity=0.5).estimate
    ),
    "gap": lambda y, put: (
        semiparametric.oracle_curve(put(IDS % 2), y, "mean", [0]).gap(put(Z)).values
    ),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@each_call
def test_data_arrays_are_paired_by_coordinate(call):
    assert_allclose(call(labelled(Y), shuffled), call(Y, np.asarray))


@each_call
def test_other_coordinates_are_refused(call):
    with pytest.raises(tcal.InputError, match=r"different coordinates.*lacks 2020-01-01"):
        call(labelled(Y), lambda v: labelled(v).assign_coords(time=TIMES + pd.Timedelta(days=1)))


@pytest.mark.parametrize(
    ("y", "z", "weights", "message"),
    [
        (labelled(Y), labelled(Z).rename(time="day"), None, "dimensions"),
        (labelled(Y), labelled(Z)[1:], None, "y has 60 and z has 59"),
        (labelled(Y), pd.Series(Z, TIMES[::-1]), None, "different coordinates or indexes"),
        (pd.Series(Y, TIMES), shuffled(Z), None, "different coordinates or indexes"),
        (Y, labelled(Z), shuffled(W), "different coordinates or indexes"),
        (labelled(NOISE), pd.DataFrame(NOISE), None, "pandas index"),
        (*(xr.DataArray([1, 2, 3], {"k": k}) for k in ([0, 0, 1], [0, 1, 0])), None, "twice"),
        (*(xr.DataArray([1, 2], {"id": ("k", k)}, "k") for k in ([0, 1], [1, 0])), None, "'id'"),
    ],
)
def test_what_cannot_be_paired(y, z, weights, message):
    with pytest.raises(tcal.InputError, match=message):
        tcal.score(y, z, "mean", weights=weights)


@pytest.mark.parametrize("lazy", [False, True])
def test_each_cell_of_a_field_is_a_row(lazy):
    y, z = labelled(NOISE), shuffled(NOISE**2)[::-1]
    weights = xr.DataArray([3, 1, 2], {"column": ["c", "a", "b"]})
    expected = ((y - z) ** 2).weighted(weights).mean().item()
    y, z = (y.chunk(time=25), z.chunk(time=40)) if lazy else (y, z)
    assert tcal.score(y, z, "mean", weights=weights) == pytest.approx(expected)


def test_a_field_has_groups_but_no_order_in_time():
    data = xr.Dataset({"y": labelled(NOISE), "z": labelled(Z)})
    result = tcal.compare("y", "z", "mean", "column", data=data, tests=False)
    assert_allclose(result.score, ((data.y - data.z) ** 2).mean("time"))
    for function in (tcal.compare, tcal.calibration_test):
        with pytest.raises(tcal.InputError, match="no one order in time"):
            function(data.y, data.z, "mean", dependence=tcal.Serial())


def test_a_coordinate_names_the_columns():
    fit = tcal.fit("linear", shuffled(NOISE), labelled(1 + NOISE @ [1, 2, 3]), "mean")
    assert fit.names[1:] == tcal.compare(labelled(Y), shuffled(NOISE), "mean").models == (*"abc",)
    assert_allclose(fit.predict(labelled(NOISE).T[::-1]), 1 + NOISE @ [1, 2, 3])
    quantiles = shuffled(np.column_stack([Y + 1, Y - 2]), [0.9, 0.1])
    assert_allclose(distributional.quantile_set(labelled(Y), quantiles).score, [0.2, 0.1])


def test_a_distribution_s_parameters_must_be_in_order():
    assert_allclose(distributional.pit(labelled(Y), stats.norm(labelled(Y))), 0.5)
    with pytest.raises(tcal.InputError, match="different coordinates"):
        distributional.pit(labelled(Y), stats.norm(shuffled(Y)))
    with pytest.raises(tcal.InputError, match="different pandas indexes"):
        distributional.point_forecast(stats.gamma(pd.Series(W), pd.Series(Z)[::-1]), "mean")


X = pd.DataFrame({"u": Z, "v": W})
PARAMS = {"v": 0.1, "intercept": -0.2, "u": 0.5}


@pytest.mark.parametrize("make", [dict, pd.Series, lambda p: pd.Series(p).to_xarray()])
def test_parameters_are_paired_by_name(make):
    assert_allclose(tcal.pareto_test("linear", X, Y, "mean", make(PARAMS)).params, [-0.2, 0.5, 0.1])
    fixed = tcal.fit("linear", X, Y, "mean", bounds=(make(PARAMS), make(PARAMS)))
    assert_allclose(fixed.params, [-0.2, 0.5, 0.1])
    with pytest.raises(tcal.InputError, match="params names 'const'"):
        tcal.pareto_test("linear", X, Y, "mean", make({"const": 0, "u": 1, "v": 0}))
    with pytest.raises(tcal.InputError, match="start lacks 'v'"):
        tcal.fit("linear", X, Y, "mean", start=make({"u": 1, "intercept": 0}))


@pytest.mark.parametrize("make", [dict, pd.Series, lambda p: pd.Series(p).to_xarray()])
def test_a_start_picks_its_own_minimum(make):
    def line(params, x):
        return params[0] ** 2 + params[1] ** 2 * x

    start, y = make({"slope": -1, "level": 3}), 9 + 4 * Z
    named = Parametric(line, start, names=["level", "slope"])
    assert (named.start, Parametric(line, start).names) == ((3, -1), ("slope", "level"))
    model = Parametric(line, [1, 1], names=["level", "slope"])
    fit = tcal.fit(model, Z, y, "mean", start=start, optimizer="newton")
    assert_allclose(fit.params, [3, -2], rtol=1e-5)


LIMITS = pd.DataFrame({"low": PARAMS, "high": PARAMS})


@pytest.mark.parametrize("limits", [LIMITS, LIMITS.T, LIMITS.apply(tuple, axis=1)])
def test_tables_of_limits_are_paired_by_name(limits):
    assert_allclose(tcal.fit("linear", X, Y, "mean", bounds=limits).params, [-0.2, 0.5, 0.1])


def test_a_box_is_paired_by_name():
    box = pd.DataFrame({"low": {"u": 0.5, "intercept": -1}, "high": {"u": 2, "intercept": 0.25}})
    found = tcal.pareto_region("linear", X.u, Y, "mean", box=box, points=25).candidates
    assert ((found >= [-1, 0.5]) & (found <= [0.25, 2])).all()


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, lambda rows: [pd.Series(rows[0])]]
)
def test_candidates_and_new_rows_are_paired_by_name(make):
    region = tcal.pareto_region("linear", X, Y, "mean", make([{"v": 0, "u": 1, "intercept": 0.1}]))
    assert_allclose(region.candidates, [[0.1, 1, 0]])
    assert_allclose(region.envelope(X[["v", "u"]])[0], 0.1 + Z)


def test_default_labels_are_positions():
    assert_allclose(tcal.pareto_test("linear", Z, Y, "mean", pd.Series([0, 1])).params, [0, 1])
    front = tcal.pareto_front("linear", Z, Y, "mean", pd.DataFrame([[0, 1]]))
    assert_allclose(front.candidates, [[0, 1]])


def test_levels_are_paired_with_the_columns_that_they_name():
    frame, levels = pd.DataFrame({"low": [3], "high": [6]}), pd.Series({"high": 0.9, "low": 0.1})
    assert_allclose(distributional.quantile_set([5], frame, levels).score, [0.2, 0.1])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "offsets",
    [
        {"pred_q05": -1, "pred_q50": 0, "pred_q95": 1},
        {"lower95": -1, "median": 0, "upper95": 1},
        {"hi": 1, "lo": -1},
        {"yhat": 0, "yhat_lower": -1, "yhat_upper": 1},
    ],
)
def test_named_sorted_columns_are_no_ensemble(make, offsets):
    table = make({name: np.maximum(Z + offset, 0) for name, offset in offsets.items()})
    for call in (
        distributional.pit,
        distributional.quantile_calibration,
        distributional.kernel_test,
    ):
        with pytest.raises(tcal.InputError, match="set of quantiles"):
            call(Y, table)
    with pytest.raises(tcal.InputError, match="set of quantiles"):
        distributional.point_forecast(table, "mean")
    bare = np.asarray(table)
    for draws in (distributional.Ensemble(table), pd.DataFrame(bare), pl.DataFrame(bare)):
        assert_allclose(distributional.pit(Y, draws), distributional.pit(Y, bare))


def test_the_dimension_of_members_is_known_by_its_name():
    draws = labelled(NOISE).rename(column="member").T
    assert_allclose(distributional.point_forecast(draws, "mean"), NOISE.mean(axis=1))


def test_named_draws_are_an_ensemble():
    draws = pd.DataFrame(NOISE, columns=["m1", "m2", "m3"])
    assert_allclose(distributional.point_forecast(draws, "mean"), NOISE.mean(axis=1))


@pytest.mark.parametrize(
    "predict",
    [
        lambda p: p.map_partitions(lambda part: 2 * part.x),
        lambda p: p.map_partitions(lambda part: 2 * part.x.to_numpy()),
        lambda p: p.map_partitions(lambda part: 2 * part.x.to_numpy(), meta=("z", float)),
        lambda p: 2 * p.x.values,
    ],
)
def test_predictions_mapped_over_parquet_files(predict, tmp_path):
    """Dask merges small files where it reads few columns, so y and z can be split differently."""
    frame = pd.DataFrame({"y": Y, "x": Z, "unused": W})
    for k in range(6):
        frame[10 * k : 10 * k + 10].to_parquet(tmp_path / f"{k}.parquet")
    p = dd.read_parquet(tmp_path)
    assert tcal.score(p.y, predict(p), "mean") == pytest.approx(np.mean((Y - 2 * Z) ** 2))
    assert tcal.decompose(p.y, predict(p), "mean").uncertainty == pytest.approx(Y.var())
