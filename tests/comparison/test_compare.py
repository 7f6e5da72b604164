import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import mean_squared_error

import tcal
from tcal.builtin import Quantile

LONG = {"model": "model", "target": "day"}


def wide(n=120):
    rng = np.random.default_rng(0)
    z = rng.normal(size=n)
    columns = {"y": z + rng.normal(size=n), "a": z, "b": z + rng.normal(size=n)}
    labels = {"day": np.arange(n), "region": rng.choice(["north", "south"], n)}
    return pd.DataFrame(columns | labels | {"w": rng.uniform(0.1, 2, n)})


def long(table):
    return table.melt(["y", "day", "region", "w"], ["a", "b"], "model", "z")


def as_polars(table):
    return pl.DataFrame(table.to_dict("list"))


@pytest.mark.parametrize("convert", [pd.DataFrame, as_polars, lambda t: t.to_dict("list")])
@pytest.mark.parametrize("shape", ["wide", "long"])
def test_weighted_groups_match_scikit_learn(convert, shape):
    table, options = wide(), {"by": "region", "weights": "w"}
    if shape == "wide":
        result = tcal.compare("y", ["a", "b"], "mean", data=convert(table), **options)
    else:
        shuffled = convert(long(table).sample(frac=1, random_state=1))
        result = tcal.compare("y", "z", "mean", data=shuffled, **LONG, **options)
    frame = result.to_frame()
    assert list(zip(frame.region, frame.model, strict=True)) == [
        (region, model) for region in ("north", "south") for model in "ab"
    ]
    for row in frame.itertuples():
        part = table[table.region == row.region]
        fitted = IsotonicRegression().fit_transform(part[row.model], part.y, sample_weight=part.w)
        constant = np.full(len(part), np.average(part.y, weights=part.w))
        own, best, flat = (
            mean_squared_error(part.y, z, sample_weight=part.w)
            for z in (part[row.model], fitted, constant)
        )
        parts = row.score, row.miscalibration, row.discrimination, row.uncertainty
        assert_allclose(parts, [own, own - best, flat - best, flat])
        assert row.rows == len(part)


def test_predictions_come_in_many_forms():
    t = wide()
    expected = [mean_squared_error(t.y, t[name]) for name in "ab"]
    pair = t[["a", "b"]]
    for given in (pair, as_polars(pair), pair.to_numpy(), {"y": t.a, "weights": list(t.b)}):
        assert_allclose(tcal.compare(t.y, given, "mean", tests=False).score, expected)
    assert tcal.compare(t.y, t.a, "mean").models == ("a",)


@pytest.mark.parametrize("kind", ["independent", "serial", "clustered"])
def test_p_values_are_those_of_the_single_tests(kind):
    t = wide().assign(c=lambda t: t.a + 0.3, firm=lambda t: t.day // 4)

    def dependence(ids):
        return {"serial": tcal.Serial(3), "clustered": tcal.Clustered(ids)}.get(kind)

    options = {"data": t, "weights": "w", "dependence": dependence("firm"), "rng": 5}
    result = tcal.compare("y", ["a", "b", "c"], "mean", "region", **options).where(region="south")
    s = t[t.region == "south"]
    alone = tcal.compare("y", ["a", "b", "c"], "mean", **options | {"data": s})
    options = {"weights": s.w, "dependence": dependence(s.firm)}
    best = result.models[result.score.argmin()]
    for k, name in enumerate("abc"):
        test = tcal.calibration_test(s.y, s[name], "mean", **options, rng=5)
        gap = tcal.score_test(s.y, s[name], s[best], "mean", **options)
        assert_allclose(alone.pvalue[k], test.pvalue)
        assert_allclose(
            result.pvalue_vs_best[k], np.nan if name == best else min(3 * gap.pvalue, 1)
        )


def test_the_sample_s_best_of_equal_models_is_rarely_called_better():
    rng, runs, alarms = np.random.default_rng(0), 100, 0
    for _ in range(runs):
        result = tcal.compare(rng.normal(size=60), rng.normal(size=(60, 4)), "mean")
        alarms += np.nanmin(result.pvalue_vs_best) <= 0.05
    assert alarms / runs <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / runs)


@pytest.mark.parametrize("functional", ["mean", "quantile:0.8", lambda z, y: np.tanh(z - y)])
@pytest.mark.parametrize("n", [20, 400])
def test_dominance_matches_the_pairs(functional, n):
    y, errors = np.random.default_rng(1).normal(size=(2, n))
    models = {"near": y + errors / 2, "far": y + errors, "same": y + errors, "other": y - errors}
    result = tcal.compare(y, models, functional)
    assert result.dominated_by[1] == result.dominated_by[2] == ("near",)
    assert result.exact == isinstance(functional, str) != ("not proved" in repr(result))
    found = dict(zip(models, result.dominated_by, strict=True))
    for first, second in permutations(["near", "far", "other"], 2):
        verdict = tcal.dominance(y, models[first], models[second], functional).verdict
        assert (first in found[second]) == (verdict == "first")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("family", ["quantile", Quantile])
def test_levels_as_floats(dtype, family):
    levels = np.arange(0.05, 1, 0.05).astype(dtype)
    result = tcal.compare(np.ones(19), np.zeros(19), family, level=levels, tests=False)
    assert result.groups[2] == {"level": 0.15}
    assert_allclose(result.where(level=levels[2]).score, [0.15])
    assert_allclose(result.across_levels().columns["score"], [0.5])


def test_models_whose_levels_differ_by_rounding_share_them():
    table = {"model": ["a", "b"], "day": [1, 1], "y": [1, 1], "z": [0, 2], "q": [0.15, 0.05 * 3]}
    result = tcal.compare("y", "z", "quantile", data=table, level="q", **LONG)
    assert_allclose(result.score, [0.15, 0.85])


def test_crossing_quantiles_are_scored_as_given_and_reported():
    table = {"y": [5, 5], "a": [4, 6], "b": [6, 4], "q": [0.75, 0.25], "day": [1, 1]}
    result = tcal.compare("y", ["a", "b"], "quantile", data=table, level="q", target="day")
    assert_allclose(result.score, [0.75, 0.25, 0.75, 0.25])
    assert result.crossings == {"a": 1, "b": 0}
    assert result.crossed_rows["a"].tolist() == [1]
    assert "cross at 1 target for a" in repr(result)
    unchecked = tcal.compare("y", "a", "quantile", data=table, level="q")
    assert unchecked.crossings is None
    assert "not looked for" in repr(unchecked)


def test_unequal_coverage_is_compared_on_shared_targets():
    t = wide()
    rows = long(t).query("not (model == 'b' and day < 20 or model == 'a' and day == 50)")
    holes = t.assign(b=t.b.where(t.day >= 20), a=t.a.astype("Float64").where(t.day != 50))
    shared = t.query("day >= 20 and day != 50")
    for result in (
        tcal.compare("y", "z", "mean", data=rows, **LONG),
        tcal.compare("y", ["a", "b"], "mean", data=holes, drop_missing=True),
    ):
        assert_allclose(result.score, [mean_squared_error(shared.y, shared[m]) for m in "ab"])
        assert (result.left_out, result.lacking) == (21, {"a": 1, "b": 20})
        assert "21 targets left out" in repr(result)
    with pytest.raises(tcal.InputError, match="'a' has a missing value in row 50"):
        tcal.compare("y", ["a", "b"], "mean", data=holes)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("y", 99.0, r"target \(day = 7\) has two observed values: .* row 7 and 99 in row 127"),
        ("w", 99.0, r"target \(day = 7\) has two weights"),
        ("model", "a", r"two predictions for \(model = a, day = 7\)"),
        ("model", None, "model has a missing value in row 127"),
        ("z", -1.0, "'b' is -1 in row 127"),
    ],
)
def test_a_faulty_row_of_a_long_table_is_named(column, value, message):
    rows = long(wide()).assign(y=lambda t: t.y.abs(), z=lambda t: t.z.abs())
    rows.loc[127, column] = value
    with pytest.raises(tcal.InputError, match=message):
        tcal.compare("y", "z", "poisson", data=rows, weights="w", **LONG)


def test_outcomes_conflict_across_levels_too():
    with pytest.raises(tcal.InputError, match=r"\(target = monday\) has two observed"):
        tcal.compare([1, 2], [0, 0], "quantile", level=[0.1, 0.9], target=["monday"] * 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": "Y"}, "Did you mean 'y'"),
        ({"data": None}, "Pass its table as data="),
        ({"data": [1]}, "must be a data frame"),
        ({"data": as_polars(wide()).lazy()}, "collect"),
        ({"predictions": {}}, "at least one model"),
        ({"predictions": ["a", "a"]}, "twice"),
        ({"predictions": wide()[["a", "a"]]}, "'a' twice"),
        ({"predictions": wide().a[::-1]}, "different pandas indexes"),
        ({"predictions": wide().a[::-1], "drop_missing": True}, "different pandas indexes"),
        ({"by": [1, 2]}, "has 2"),
        ({"weights": "a"}, "negative"),
        ({"model": "region"}, "needs one column of predictions, and a target"),
        ({"model": "region", "target": "day"}, "No target has"),
        ({"level": "w", "loss": "quantile:0.9"}, "name a family"),
        ({"level": "w", "loss": lambda z, y: z - y}, "name a family"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(tcal.InputError, match=message):
        tcal.compare(**{"y": "y", "predictions": "a", "loss": "mean", "data": wide()} | options)


def test_no_row_is_lost_to_a_missing_label_and_weightless_rows_are_absent():
    by = {"score": ["x", None, None, "gone"]}
    result = tcal.compare([1, 2, 3, 4], [0, 0, 0, 0], "mean", by, weights=[1e308, 1, 1, 0])
    assert result.groups == ({"score_group": "x"}, {"score_group": None})
    assert_allclose(result.score, [1, 6.5])
    assert result.left_out == 0
    assert result.to_frame("polars")["rows"].to_list() == [1, 2]


@pytest.mark.parametrize(
    "labels",
    [
        *(pd.Series(["b", None, "a", "b"], dtype=t) for t in ("string", object, "category")),
        *(pl.Series(["b", None, "a", "b"], dtype=t) for t in (pl.String, pl.Categorical)),
    ],
)
def test_every_type_of_text_column_makes_the_same_groups(labels):
    result = tcal.compare([1, 2, 3, 3], [0] * 4, "mean", {"g": labels}, tests=False)
    assert [group["g"] for group in result.groups] == ["a", "b", None]
    assert_allclose(result.score, [9, 5, 4])


def test_many_keys_and_dates_make_the_groups_that_pandas_makes():
    rng = np.random.default_rng(2)
    t = wide().assign(
        date=pd.to_datetime(rng.integers(0, 9, 120), unit="D"), k=lambda t: t.day // 2
    )
    result = tcal.compare("y", "a", "mean", ["date", "k", "region"], data=t, tests=False)
    expected = ((t.y - t.a) ** 2).groupby([t.date, t.k, t.region]).mean()
    assert_allclose(result.score, expected)
    assert str(result.groups[0]["date"]) == "1970-01-01"


def test_a_group_with_one_cluster_has_scores_but_no_p_value():
    t = wide().assign(firm=lambda t: np.where(t.region == "north", -1, t.day))
    result = tcal.compare("y", "a", "mean", "region", data=t, dependence=tcal.Clustered("firm"))
    assert np.isnan(result.pvalue).tolist() == [True, False]
    assert result.model_pvalues == {"a": result.pvalue[1]}
    assert "one cluster" in repr(result)


def test_the_result_pickles_and_ignores_workers_and_later_changes():
    y, z, by = np.arange(40.0), np.arange(40.0)[::-1].copy(), np.arange(40) % 2
    result = tcal.compare(y, {"<b>": z}, "median", by)
    with ThreadPoolExecutor(2) as pool:
        assert repr(tcal.compare(y, {"<b>": z}, "median", by, executor=pool)) == repr(result)
    expected = tcal.murphy(y[::2], z[::2], "median")(10.5)
    y[:] = 0
    copy = pickle.loads(pickle.dumps(result))
    assert copy.where(group=0).murphy_curves()["<b>"](10.5) == expected
    assert "<td>&lt;b&gt;</td>" in copy._repr_html_()
    with pytest.raises(tcal.InputError, match="Choose one"):
        result.plot_murphy()
    with pytest.raises(tcal.InputError, match="No group has"):
        result.where(group=2)


BANDS, SCALE = ["high", "low", None, "mid"], ["low", "mid", "unused", "high"]


@pytest.mark.parametrize(
    ("by", "labels", "scores"),
    [
        (pd.Categorical(BANDS, SCALE, True), ["low", "mid", "high", None], [1, 9, 0, 4]),
        (pd.Series(pd.Categorical(BANDS, SCALE, True)), ["low", "mid", "high", None], [1, 9, 0, 4]),
        (pl.Series(BANDS, dtype=pl.Enum(SCALE)), ["low", "mid", "high", None], [1, 9, 0, 4]),
        (pd.array([1, 1, None, None]), [1, None], [0.5, 6.5]),
        ([10, 9.5, 2, 2], [2, 9.5, 10], [6.5, 1, 0]),
        (
            pd.Series([2**60, 2**60 + 1, None, None], dtype="Int64"),
            [2**60, 2**60 + 1, None],
            [0, 1, 6.5],
        ),
        (pl.Series([2**60, 2**60 + 1, None, None]), [2**60, 2**60 + 1, None], [0, 1, 6.5]),
        (np.array([1, 1, 1, 1], "m8[D]").astype("m8[ns]"), ["1 day, 0:00:00"], [3.5]),
    ],
)
def test_groups_keep_their_identity_and_order(by, labels, scores):
    result = tcal.compare([0, 1, 2, 3], {"a": [0] * 4}, "mean", by, tests=False)
    assert [str(group["group"]) for group in result.groups] == [str(label) for label in labels]
    assert_allclose(result.score, scores)


def test_a_sample_without_the_rare_event_does_not_favour_the_lower_forecast():
    """At a chance of 0.5%, both forecasts have the same expected loss, and no event is likely."""
    forecasts = {"low": np.full(100, 0.002), "high": np.full(100, 0.008)}
    assert np.nanmin(tcal.compare(np.zeros(100), forecasts, "squared").pvalue_vs_best) > 0.05
