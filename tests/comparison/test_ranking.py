"""Tests across levels, confidence sets, relative scores, and whole forecasts under the CRPS."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scoringrules as sr
from numpy.testing import assert_allclose
from scipy import stats

import tcal
from tcal.distributional import CRPSLoss, crps, quantile_calibration

N, LEVELS = 120, [0.1, 0.5, 0.9]
RNG = np.random.default_rng(0)
MEAN, W = RNG.normal(size=N), RNG.uniform(1, 2, N)
Y = MEAN + RNG.normal(size=N)
CENTRES = {"a": MEAN + RNG.normal(0, 0.3, N), "b": MEAN + RNG.normal(0, 0.3, N), "c": MEAN + 2}
LONG = pd.concat(
    pd.DataFrame({"day": range(N), "y": Y, "w": W, "z": z + stats.norm.ppf(a)}).assign(
        model=name, level=a, week=np.arange(N) // 6, place=np.arange(N) % 10
    )
    for name, z in CENTRES.items()
    for a in LEVELS
).reset_index(drop=True)
LONG["loss"] = ((LONG.y < LONG.z) - LONG.level) * (LONG.z - LONG.y)
COLUMNS = {"model": "model", "target": "day", "level": "level"}


def by_level(table, **options):
    return tcal.compare("y", "z", "quantile", data=table, **COLUMNS, **options)


@pytest.mark.parametrize(
    "dependence",
    [
        None,
        tcal.Serial(horizon=3),
        tcal.Clustered("week"),
        tcal.Clustered("week", "place"),
    ],
)
def test_across_levels_a_target_counts_once(dependence):
    """Each target's mean loss, written as a squared error, gives the same score test."""
    table = by_level(LONG, weights="w", dependence=dependence).across_levels().to_frame()
    losses = LONG.pivot_table("loss", "day", "model")
    if isinstance(dependence, tcal.Clustered):
        ids = (LONG[name][:N] for name in (dependence.ids, dependence.other_ids) if name)
        dependence = tcal.Clustered(*ids)

    def test(first, second, confidence):
        pair = Y + np.sqrt(first), Y + np.sqrt(second)
        options = {"weights": W, "dependence": dependence, "confidence": confidence}
        return tcal.score_test(Y, *pair, "mean", **options)

    best = table.model[table.score.argmin()]
    for row in table.itertuples():
        own = losses[row.model]
        assert (row.lower, row.upper) == pytest.approx(test(own, 0 * Y, 0.95).interval)
        if row.model != best:
            gap = test(own, losses[best], 1 - 0.05 / 3)
            assert (row.excess_lower, row.excess_upper) == pytest.approx(gap.interval, rel=1e-5)
            assert row.pvalue_vs_best == pytest.approx(min(3 * gap.pvalue, 1), rel=1e-4)
    assert table.pvalue[2] < 0.01 < table.pvalue[0]


def test_levels_with_different_targets_and_without_named_ones():
    some = LONG[(LONG.level > 0.1) | (LONG.day < 40)]
    table = by_level(some).across_levels().to_frame()
    expected = some.pivot_table("loss", "level", "model").mean()
    assert_allclose(table.score, expected)
    assert_allclose(table.excess, expected - expected.min())
    assert ((table.lower < table.score) & (table.score < table.upper)).all()

    wide = some.pivot(index=["day", "level", "y"], columns="model", values="z").reset_index()
    unnamed = tcal.compare("y", [*"abc"], "quantile", data=wide, level="level")
    assert_allclose(unnamed.across_levels().columns["upper"], table.upper)
    serial = tcal.compare(
        "y", [*"abc"], "quantile", data=wide, level="level", dependence=tcal.Serial()
    )
    assert serial.across_levels().columns["upper"] == [None] * 3
    with pytest.raises(tcal.InputError, match="target="):
        serial.confidence_set()


def test_the_confidence_set_drops_the_clearly_worse():
    result = pickle.loads(pickle.dumps(by_level(LONG, tests=False)))
    assert set(result.confidence_set()) == {"a", "b"}
    assert set(tcal.compare(Y, CENTRES, "mean").confidence_set()) == {"a", "b"}
    assert len(result.confidence_set(1e-6)) == 1
    grouped = by_level(LONG, by=LONG.day < 60, tests=False)
    assert "c" not in grouped.where(day=True).confidence_set()
    with pytest.raises(tcal.InputError, match=r"one group, and there are 2.*where"):
        grouped.confidence_set()


@pytest.mark.parametrize("dependence", [None, tcal.Clustered(np.arange(N) // 20)])
def test_for_two_models_the_set_is_the_score_test(dependence):
    pair = {"a": MEAN, "b": MEAN + 0.5}
    pvalue = tcal.score_test(Y, *pair.values(), "mean", dependence=dependence).pvalue
    result = tcal.compare(Y, pair, "mean", dependence=dependence)
    assert [len(result.confidence_set(1 - pvalue * f)) for f in (0.9, 1.1)] == [2, 1]


def test_twins_stay_and_an_infinite_score_leaves():
    y = np.arange(40) % 2
    models = {"a": y / 2 + 0.25, "twin": y / 2 + 0.25, "flat": 0 * y + 0.5, "sure": 0 * y}
    assert tcal.compare(y, models, "log").confidence_set() == ("a", "twin")
    assert tcal.compare([1], {"a": [0], "b": [5]}, "mean").confidence_set() == ("a", "b")


def test_the_set_covers_equal_models_at_its_level():
    rng, held = np.random.default_rng(1), 0
    for _ in range(150):
        errors = rng.normal(size=(200, 6)) + rng.normal(size=(200, 1))
        held += (
            len(tcal.compare(np.zeros(200), errors, "mean", tests=False).confidence_set(0.7)) == 6
        )
    assert 0.6 < held / 150 < 0.82


def by_pairs(table):
    losses = (table.assign(loss=table.loss * table.w)).pivot(
        index=["day", "level"], columns="model", values="loss"
    )
    return [
        stats.gmean(
            [
                losses[i][losses[j].notna()].sum() / losses[j][losses[i].notna()].sum()
                for j in losses
            ]
        )
        for i in losses
    ]


def test_relative_scores_use_all_that_each_pair_shares():
    some = LONG[np.random.default_rng(2).random(len(LONG)) < 0.7]
    for table in (some, LONG):
        result = by_level(table, weights="w", tests=False)
        assert_allclose(result.relative_scores().columns["relative_score"], by_pairs(table))
    result, expected = by_level(some, weights="w"), by_pairs(some)
    assert_allclose(result.across_levels().columns["relative_score"], expected)
    scaled = result.relative_scores("c").columns
    assert_allclose(scaled["relative_score"], np.divide(expected, expected[2]))
    assert scaled["rows"] == some.model.value_counts().sort_index().tolist()
    median = result.where(level=0.5).relative_scores().columns["relative_score"]
    assert_allclose(median, by_pairs(some[some.level == 0.5]))


def test_relative_scores_need_no_target_that_all_share():
    some = LONG[LONG.day % 3 != LONG.model.map({"a": 0, "b": 1, "c": 2})]
    with pytest.raises(tcal.InputError, match="relative_scores"):
        by_level(some)
    table = tcal.relative_scores("y", "z", "quantile", data=some, weights="w", **COLUMNS)
    assert_allclose(table.columns["relative_score"], by_pairs(some))


def test_relative_scores_at_the_edges():
    models = {"a": [0.5, None], "b": [0.25, None], "perfect": [1, None], "sure": [0, None]}
    models["alone"] = [None, 0.5]
    table = tcal.relative_scores([1, 1], models, "log", drop_missing=True)
    assert_allclose(table.columns["relative_score"], [0.5**0.5, 2**0.5, 0, np.inf, np.nan])
    assert "4 pairs of models that share no target" in table.notes[0]


MEMBERS = MEAN[:, None] + RNG.normal(size=(N, 8))
FORECASTS = {"ensemble": MEMBERS, "normal": stats.norm(MEAN), "narrow": stats.norm(MEAN, 0.1)}


def test_compare_ranks_ensembles_and_distributions():
    result = tcal.compare(Y, FORECASTS | {"point": MEAN}, "crps", weights=W)
    rows = [
        sr.crps_ensemble(Y, MEMBERS, estimator="nrg", backend="numpy"),
        *(sr.crps_normal(Y, MEAN, sd, backend="numpy") for sd in (1.0, 0.1)),
        np.abs(Y - MEAN),
    ]
    assert_allclose(result.score, np.average(rows, 1, W))
    assert result.discrimination[0] == crps(Y, MEMBERS, weights=W).discrimination
    assert result.pvalue[0] == quantile_calibration(Y, MEMBERS, weights=W).pvalue
    assert result.pvalue_vs_best[2] < 0.001
    assert result.confidence_set()[0] == "normal" and "narrow" not in result.confidence_set()
    with pytest.raises(tcal.InputError, match="point forecasts"):
        result.murphy_curves()


def test_ensembles_in_a_long_table_with_gaps():
    names = [f"m{k}" for k in range(8)]
    table = pd.concat(
        pd.DataFrame(MEMBERS + shift, columns=names).assign(y=Y, day=range(N), model=model)
        for model, shift in (("a", 0), ("b", 1))
    ).reset_index(drop=True)
    table.loc[0, names[1:]] = table.loc[[1, N + 1], "y"] = np.nan
    loss = CRPSLoss(tcal.Uniform(0, np.inf), fair=True)
    options = {"data": table, "model": "model", "target": "day", "tests": False}
    result = tcal.compare("y", names, loss, drop_missing=True, **options)
    expected = [crps(Y[2:], MEMBERS[2:] + shift, loss.measure, True).score for shift in (0, 1)]
    assert_allclose(result.score, expected)
    assert result.left_out == 2


def test_the_report_ranks_them():
    findings = " ".join(tcal.report(Y, FORECASTS, "crps").findings)
    assert "normal has the best score" in findings and "narrow is miscalibrated" in findings
