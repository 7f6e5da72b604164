"""What `compare` leaves out, how it says so, and a ranking that survives a far outcome."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tcal

LONG = {"model": "model", "target": "day", "tests": False}


def hub(models="ab"):
    """Ten days at two levels. The k-th model is k too low."""
    rows = [
        {"model": model, "day": day, "level": level, "y": day + 0.0, "z": day - k}
        for k, model in enumerate(models, 1)
        for day in range(10)
        for level in (0.25, 0.75)
    ]
    return pd.DataFrame(rows).assign(firm=lambda t: t.day // 2)


@pytest.mark.parametrize("column", ["model", "level", "day", "firm"])
def test_rows_without_a_label_are_left_out_and_counted(column):
    table = hub().astype({"day": float, "firm": float})
    table.loc[[3, 24], [column, "z"]] = [np.nan, 99]
    options = {"data": table, "level": "level", "dependence": tcal.Clustered("firm"), **LONG}
    with pytest.raises(tcal.InputError, match=r"missing value in row 3.*drop_missing"):
        tcal.compare("y", "z", "quantile", **options)
    result = tcal.compare("y", "z", "quantile", drop_missing=True, **options)
    assert_allclose(result.score, [0.25, 0.5, 0.75, 1.5])
    assert result.table().columns["rows"] == [9] * 4
    assert result.lacking == {"a": 1, "b": 1}
    assert "2 rows without a model, level, target or cluster" in repr(result)


def test_a_wide_table_s_row_without_a_level():
    result = tcal.compare([1, 5], [0, 0], "quantile", level=[0.5, None], drop_missing=True)
    assert (result.score.tolist(), result.left_out, result.lacking) == ([0.5], 1, {"model": 0})


@pytest.mark.parametrize("shape", ["wide", "long"])
@pytest.mark.parametrize("absent", "ac")
def test_a_model_that_skips_a_group_leaves_it_to_the_others(shape, absent):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 4)), columns=[*"yabc"])
    table = table.assign(day=range(60), g=["A", "B"] * 30)
    table[absent] = table[absent].where(table.g == "A") + 3
    others = [name for name in "abc" if name != absent]
    options = {"by": "g", "dependence": tcal.Serial(2)}
    if shape == "wide":
        result = tcal.compare("y", [*"abc"], "mean", data=table, drop_missing=True, **options)
    else:
        long = table.melt(["y", "day", "g"], [*"abc"], "model", "z").dropna()
        result = tcal.compare("y", "z", "mean", data=long, model="model", target="day", **options)
    part, rows = result.where(g="B"), table[table.g == "B"]
    assert result.model == (*"abc", *others)
    assert part.models == tuple(others)
    assert_allclose(part.score, [np.mean((rows.y - rows[name]) ** 2) for name in others])
    without = tcal.compare("y", others, "mean", data=table, **options)
    assert_allclose(part.pvalue, without.where(g="B").pvalue)
    assert (result.left_out, result.skipped) == (0, {absent: ({"g": "B"},)})
    assert result.model_pvalues[absent] == result.pvalue["abc".index(absent)]
    assert f"{absent} predicts nothing in (g = B)" in repr(result)
    if shape == "long":
        assert f"{absent} is miscalibrated in 1 of" in " ".join(tcal.report(result).findings)


def test_a_group_without_a_shared_target_is_counted():
    table = {"y": [1, 2, 3], "a": [0, 0, None], "b": [0, None, 0], "g": [*"ABB"]}
    result = tcal.compare("y", ["a", "b"], "mean", "g", data=table, drop_missing=True)
    assert "2 targets left out: a lacks 1 and b lacks 1" in repr(result)
    assert "nothing of 1 group" in repr(result)


@pytest.mark.parametrize("column", ["y", "w"])
@pytest.mark.parametrize("shape", ["wide", "long"])
def test_no_model_is_blamed_for_a_missing_outcome(shape, column):
    table = hub().query("level == 0.25").assign(w=1.0)
    table.loc[table.day < 2, column] = np.nan
    options = LONG if shape == "long" else {}
    table = table if shape == "long" else table.query("model == 'a'")
    result = tcal.compare("y", "z", "mean", data=table, weights="w", drop_missing=True, **options)
    assert (result.left_out, set(result.lacking.values())) == (2, {0})
    assert "2 have no outcome or weight" in repr(result)
    assert "lacks" not in repr(result)


def test_means_over_levels_say_what_they_leave_out():
    result = tcal.compare("y", "z", "quantile", data=hub()[3:], level="level", **LONG)
    assert "3 target-and-level pairs left out: a lacks 3" in repr(result.across_levels())


def test_means_over_levels_use_the_levels_that_all_share():
    table = hub("abc").query("model != 'a' or level == 0.25")
    result = tcal.compare("y", "z", "quantile", data=table, level="level", **LONG)
    assert result.where(level=0.75).models == ("b", "c")
    assert result.crossings == {"a": 0, "b": 0, "c": 0}
    assert_allclose(result.across_levels().columns["score"], [0.25, 0.5, 0.75])
    assert "1 level that some model skips" in repr(result.across_levels())


@pytest.mark.parametrize("far", [1e20, -1e20, 1e14])
@pytest.mark.parametrize("level", [0.5, 0.9])
def test_one_far_outcome_leaves_the_ranking(far, level):
    rng = np.random.default_rng(0)
    y, weights = rng.normal(size=200), rng.uniform(1, 2, 200)
    models = {"bad": y + 3 * rng.normal(size=200), "good": y + rng.normal(size=200) / 2}
    models |= {"close": models["good"] + 1e-5, "same": models["good"] * (1 + 2e-16)}
    y[0] = np.sign(far) * 100  # beyond every prediction, so that the differences are the same
    risks = [np.average(((y < z) - level) * (z - y), weights=weights) for z in models.values()]
    expected, loss = np.subtract(risks, min(risks)), f"quantile:{level}"
    near = tcal.compare(y, models, loss, weights=weights)
    y[0] = far
    chosen = tcal.select(y, models, loss, weights=weights)
    result = tcal.compare(y, models, loss, weights=weights)
    assert set(chosen.selected) == {n for n, e in zip(models, expected, strict=True) if e < 1e-12}
    assert_allclose(chosen.excess_risks, expected, atol=1e-12)
    assert_allclose(result.excess, expected, atol=1e-12)
    assert_allclose(result.pvalue_vs_best[0], near.pvalue_vs_best[0], rtol=1e-6)
