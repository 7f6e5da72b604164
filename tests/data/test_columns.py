"""A column has one type, and a table the same columns, whichever library holds them."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import tcal
from tcal._data import as_column, as_floats, column_names, named_columns
from tcal.builtin import Quantile

TEXT, NUMBERS, FLAGS = ["b", None, "a", "b"], [10, None, 9, 10], [True, None, False, True]
DAYS = [dt.date(2020, 10, 1), None, dt.date(2020, 9, 1), dt.date(2020, 10, 1)]
MONTHS = pd.Series(pd.PeriodIndex(["2020-10", None, "2020-09", "2020-10"], freq="M"))
ZONED = pd.Series(pd.to_datetime(DAYS)).dt.tz_localize("Europe/Zurich")
SCALE = pd.Series(pd.Categorical(["high", None, "low", "high"], ["low", "mid", "high"], True))


def everywhere(values):
    arrow = pa.array(values)
    chunked = pa.chunked_array([arrow[:1], arrow[1:]])
    in_pandas = pd.Series(values), pd.Series(arrow, dtype=pd.ArrowDtype(arrow.type))
    return [values, *in_pandas, pl.Series(values), arrow, chunked, pa.table({"c": arrow})]


CASES = {
    ("text", False): [
        *everywhere(TEXT),
        pa.array(TEXT, pa.string_view()),
        pd.Series(TEXT, dtype=pd.ArrowDtype(pa.string_view())),
        np.ma.array(["b", "x", "a", "b"], mask=[0, 1, 0, 0]),
        np.array(TEXT, np.dtypes.StringDType(na_object=None)),
        xr.DataArray(np.array(TEXT, object)),
        ["b", pd.NA, 1, "b"],
    ],
    ("number", True): [
        *everywhere(NUMBERS),
        pd.array(NUMBERS, "Int64"),
        pd.array(NUMBERS, "Float32"),
        [Decimal(10), np.nan, 9.5, 10],
    ],
    ("boolean", True): [*everywhere(FLAGS), pd.array(FLAGS, "boolean")],
    ("time", True): [
        *everywhere(DAYS),
        MONTHS,
        pa.array(MONTHS),
        list(MONTHS),
        ZONED,
        pa.array(ZONED),
        pl.from_pandas(ZONED),
        pd.to_timedelta(NUMBERS, "D"),
    ],
    ("category", True): [
        SCALE,
        pd.CategoricalIndex(SCALE),
        pa.array(SCALE),
        pa.chunked_array([pa.array(SCALE[:2]), pa.array(SCALE[2:])]),
        pl.Series(["high", None, "low", "high"], dtype=pl.Enum(["low", "mid", "high"])),
    ],
    ("category", False): [
        pd.Categorical(TEXT),
        pl.Series(TEXT, dtype=pl.Categorical),
        pl.Series(TEXT, dtype=pl.Categorical).to_arrow(compat_level=pl.CompatLevel.newest()),
        pa.array(TEXT).dictionary_encode(null_encoding="encode"),
    ],
}


@pytest.mark.parametrize(("expected", "values"), [(k, v) for k in CASES for v in CASES[k]])
def test_a_column_has_one_type_in_every_library(expected, values):
    column = as_column("c", values)
    assert (column.kind, column.ordered) == expected
    assert column.codes.tolist() == [1, -1, 0, 1]
    assert column.missing.tolist() == np.isnan(column.numbers).tolist() == [0, 1, 0, 0]
    assert column.take(np.array([3, 1])).codes.tolist() == [0, -1]
    by = tcal.compare([1, 2, 3, 3], {"a": [0] * 4}, "mean", {"g": values}, tests=False)
    assert_allclose(by.score, [9, 5, 4])
    assert_allclose(tcal.calibration_by([1, 2, 3, 3], [0] * 4, "mean", values).mean, [-3, -2, -2])


@pytest.mark.parametrize("values", [[[1], [2, 3]], pa.array([[1], [2]]), pl.Series([[1], [2]])])
def test_what_is_no_label_is_refused(values):
    with pytest.raises(tcal.InputError, match="feature must hold numbers, labels or dates"):
        tcal.calibration_by([1, 2], [1, 2], "mean", values)


@pytest.mark.parametrize("read", [pd.read_parquet, pq.read_table, pl.read_parquet])
def test_parquet_keeps_periods_and_ordered_categories(read, tmp_path):
    frame = pd.DataFrame({"y": [1, 2, 3, 3], "z": 0, "month": MONTHS, "band": SCALE})
    frame.to_parquet(tmp_path / "a.parquet")
    table = read(tmp_path / "a.parquet")
    result = tcal.compare("y", "z", "mean", "month", data=table, tests=False)
    assert [str(group["month"]) for group in result.groups] == ["2020-09", "2020-10", "None"]
    if read is not pl.read_parquet:  # polars itself drops the order
        result = tcal.compare("y", "z", "mean", "band", data=table, tests=False)
        assert [group["band"] for group in result.groups] == ["low", "high", None]


def test_periods_are_read_before_pandas_has_registered_them(tmp_path):
    pd.DataFrame({"y": [1, 2, 3, 3], "month": MONTHS}).to_parquet(tmp_path / "a.parquet")
    code = (
        "import sys, tcal, pyarrow.parquet as pq; t = pq.ParquetFile(sys.argv[1]).read(); "
        "print(tcal.compare('y', 'y', 'mean', 'month', data=t, tests=False).groups[0]['month'])"
    )
    command = [sys.executable, "-c", code, tmp_path / "a.parquet"]
    assert subprocess.check_output(command, text=True).strip() == "2020-09"


TABLES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=True),
    "batch": pa.RecordBatch.from_pandas,
    "mapping": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_records(index=False),
    "dataset": xr.Dataset.from_dataframe,
}
each_table = pytest.mark.parametrize("convert", TABLES.values(), ids=TABLES)


@each_table
def test_every_table_splits_alike(convert):
    table = convert(pd.DataFrame({"b": [1, 2], "a": [0.5, 1.5], "c": [True, False]}))
    assert column_names(table) == tuple(named_columns("X", table)) == ("b", "a", "c")
    assert_array_equal(as_floats("X", table), [[1, 0.5, 1], [2, 1.5, 0]])


@each_table
def test_dates_in_a_table_are_no_numbers(convert):
    frame = pd.DataFrame({"x": [1.0, 2], "day": pd.to_datetime(["2020-01-01", "2020-01-02"])})
    with pytest.raises(tcal.InputError, match=r"X\['day'\] must hold real numbers"):
        tcal.fit("linear", convert(frame), [1, 2], "mean")


def test_text_in_arrow_is_no_number():
    with pytest.raises(tcal.InputError, match="y must hold real numbers"):
        tcal.score(pa.array(["1", "2"], pa.string_view()), [1, 2], "mean")


@each_table
def test_every_table_serves_as_x_and_as_predictions(convert):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 2)), columns=["u", "v"])
    y = 1 + 2 * frame.u.to_numpy() - frame.v.to_numpy()
    fit = tcal.fit("linear", convert(frame), y, "mean")
    assert fit.names[1:] == ("u", "v")
    assert_allclose(fit.params, [1, 2, -1])
    assert_allclose(fit.predict(convert(frame.assign(other="text")[["v", "other", "u"]])), y)
    with pytest.raises(tcal.InputError, match="has the columns"):
        fit.predict(convert(frame.rename(columns={"v": "w"})))
    risks = [np.mean((y - frame[name]) ** 2) for name in "uv"]
    assert_allclose(tcal.select(y, convert(frame), "mean").risks, risks)
    assert_allclose(tcal.compare(y, convert(frame), "mean", tests=False).score, risks)


@each_table
def test_every_table_serves_a_learner(convert):
    frame = pd.DataFrame({"g": ["a", "b"] * 10, "k": 1})
    assert tcal.semiparametric.mean_relu(convert(frame), [3, -1] * 10, "one-step").estimate == 1.5


@each_table
def test_named_quantiles_are_read_from_every_table(convert):
    table = convert(pd.DataFrame({"0.75": [6.0, 6], "0.25": [4.0, 1]}))
    if not isinstance(table, dict):  # a mapping's keys are the levels themselves
        assert_allclose(tcal.distributional.quantile_set([5, 5], table).score, [0.625, 0.25])
    with pytest.raises(tcal.InputError, match="set of quantiles"):
        tcal.distributional.pit([5, 5], table)


@pytest.mark.parametrize(
    ("given", "meant"),
    [(3 * 0.05, 0.15), (np.float32(0.15), 0.15), (1 - 0.9999, 1e-4), (1 / 3,) * 2, (2**-10,) * 2],
)
def test_a_level_is_rounded_alike_everywhere(given, meant):
    assert Quantile(given).level == meant
    assert tcal.compare([1], [0], "quantile", level=[given]).groups == ({"level": meant},)
    assert tcal.distributional.quantile_set([1], [[0]], [given]).levels.tolist() == [meant]
