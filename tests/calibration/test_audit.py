"""The audit finds planted errors, words them, and keeps its level."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import audit_studies as studies
import tcal
from tcal._data import as_column, check_rows
from tcal.calibration import audit_of
from tcal.calibration._binned import Binned
from tcal.calibration._choices import subset_costs

N = 4000
DAYS = np.datetime64("2024-01-01") + np.arange(N) % 40
BANDS = ["low", "middle", "high", "top"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    return pd.DataFrame(
        {
            "age": rng.integers(18, 60, N),
            "region": rng.choice(["north", "south", "east", "west", "isles"], N),
            "income": np.where(rng.random(N) < 0.1, np.nan, rng.lognormal(size=N)),
            "day": DAYS,
            "band": pd.Categorical(rng.choice(BANDS, N), BANDS, ordered=True),
            "new": rng.random(N) < 0.3,
            "shop": rng.integers(200, size=N).astype(str),
        }
    )


PLANTED = {
    "age < 25 and region is north": lambda X: (X.age < 25) & (X.region == "north"),
    "30 ≤ age < 40": lambda X: X.age.between(30, 39),
    "age is 33": lambda X: X.age == 33,
    "income is missing": lambda X: X.income.isna(),
    "day ≥ 2024-01-31": lambda X: X.day >= "2024-01-31",
    "band is high or top and new is True": lambda X: (X.band >= "high") & X.new,
    "region is isles or west": lambda X: X.region.isin(["isles", "west"]),
    "region is not east": lambda X: X.region != "east",
    "shop is 17 or 3": lambda X: X.shop.isin(["3", "17"]),
    "age ≥ 40 and region is south and new is False": lambda X: (
        (X.age >= 40) & (X.region == "south") & ~X.new
    ),
    "all rows": lambda X: X.age > 0,
}


@pytest.mark.parametrize("rule", PLANTED)
def test_a_clear_error_is_found_exactly(rule, table, rng):
    inside, z = PLANTED[rule](table).to_numpy(), rng.normal(size=N)
    y = z + 3 * inside + rng.normal(size=N)
    (segment,) = tcal.audit(y, z, table, "mean").segments
    assert (segment.rule, segment.direction, segment.rows) == (rule, "too low", inside.sum())
    assert_allclose([segment.observed, segment.predicted], [y[inside].mean(), z[inside].mean()])
    errors = stats.ttest_1samp((y - z)[inside], 0).confidence_interval()
    assert_allclose(segment.interval, segment.predicted + np.array(errors), atol=0.1)
    assert (segment.ratio, segment.pvalue < 1e-6) == (None, True)
    others = {name: pl.Series(table[name].tolist()[::-1]) for name in table}
    others["day"] = pl.Series(DAYS[::-1])
    assert_array_equal(pickle.loads(pickle.dumps(segment)).contains(others, z), inside[::-1])


def test_later_segments_explain_what_is_left(table, rng):
    young, north = (table.age < 30).to_numpy(), (table.region == "north").to_numpy()
    y = 2 * young - north + rng.normal(size=N)
    found = tcal.audit(y, np.zeros(N), table[["age", "region"]], "mean")
    assert found.segments[0].direction == "too low" and found.pvalue == found.segments[0].pvalue
    assert {each.direction for each in found.segments} == {"too low", "too high"}
    assert not any(each.contains(table)[~young & ~north].any() for each in found.segments)
    assert len(found.segments) <= 3 and found.to_frame().rows[0] == found.segments[0].rows


def test_the_prediction_is_searched_too(rng):
    z = rng.integers(10, size=N) / 10
    y = z + (z >= 0.7) + rng.normal(size=N)
    (segment,) = tcal.audit(y, z, {"prediction": rng.random(N)}, "median").segments
    assert segment.rule == "the prediction ≥ 0.7"
    assert_allclose(-segment.error, np.median((y - z)[z >= 0.7]), atol=0.005)
    assert_array_equal(segment.contains(None, [0.69, 0.7]), [False, True])
    with pytest.raises(tcal.InputError, match="needs z"):
        segment.contains({"prediction": [1]})


def test_rates_read_as_actual_over_expected(table, rng):
    exposure, young = rng.uniform(0.01, 1, N), (table.age < 25).to_numpy()
    claims = rng.poisson(exposure * 0.5 * (1 + young))
    (segment,) = tcal.audit(
        claims / exposure, [0.5] * N, table, "poisson", weights=exposure
    ).segments
    count, expected = claims[young].sum(), 0.5 * exposure[young].sum()
    exact = stats.gamma.ppf([0.025, 0.975], [count, count + 1]) / expected
    assert segment.ratio == pytest.approx(count / expected)
    assert_allclose(segment.ratio_interval, exact, rtol=0.02)
    assert f"age < 25: {young.sum()} rows, predictions {count / expected - 1:.0%} too low (" in str(
        segment
    )


def test_one_question_has_the_binomial_answer():
    found = tcal.audit(np.arange(1000) < 70, np.full(1000, 0.1), None, "mean")
    mid = stats.binom.cdf([69, 70], 1000, 0.1).mean()
    assert found.pvalue == pytest.approx(2 * mid, rel=0.1)


def test_units_order_and_weightless_rows_change_nothing(rng):
    sample, _ = studies.planted("rates", 3000, rng, "corner", 0.9)
    first, X = sample.audit(), pd.DataFrame(sample.X)
    order = np.append(rng.permutation(3000), [0, 1])
    moved = X.assign(x0=X.x0 * 1e6 + 5, x2=np.exp(X.x2)).iloc[order].reset_index(drop=True)
    weights = np.append(sample.weights[order[:-2]] * 7, [0, 0])
    second = tcal.audit(
        1e9 * sample.y[order], 1e9 * sample.z[order], moved, "mean", weights=weights
    )
    assert second.pvalue == pytest.approx(first.pvalue, rel=1e-5)
    assert [each.rows for each in second.segments] == [each.rows for each in first.segments] != []


def test_later_changes_to_the_input_do_not_reach_the_result(rng):
    y, z, x = rng.normal(size=(3, 100))
    found, total = tcal.audit(y, z, x, "mean"), y.mean()
    y[:], x[:] = 0, 0
    assert len(found.by("X").labels) == 10 and found.overall().observed == pytest.approx(total)


def test_ties_at_a_quantile_are_no_error(table, rng):
    assert tcal.audit(rng.poisson(2, N), np.full(N, 2), table, "median").pvalue == 1


@pytest.mark.parametrize("functional", ["mean", "quantile:0.9", studies.bare])
def test_degenerate_samples_give_numbers(functional, rng):
    odd = [np.nan, np.inf, -np.inf, 1e308, 0, 1]
    for n in (2, 3, 12, 200):
        for levels in ([1, 1], [2, 1], [1, 3], [9, 9]):
            y, z = rng.integers(levels, size=(n, 2)).T / 2
            X = {"odd": rng.choice(odd, n), "gaps": [None] * n, "id": [*map(str, range(n))]}
            for dependence in (None, tcal.Serial(), tcal.Clustered(np.arange(n) % 2)):
                found = tcal.audit(y, z, X, functional, dependence=dependence)
                assert 0 <= found.pvalue <= 1 and "nan" not in repr(found) + repr(found.table())
                assert all(each.contains(X, z).sum() == each.rows for each in found.segments)


def test_bad_input_is_named(table):
    y = (table.day > "2024-01-20") * 1.0
    for X, message in [
        (table[:5], "y has 4000 rows but X has 5|index"),
        (table[["age", "age"]], "'age' twice"),
        (np.zeros((N, 301)), "at most 300"),
    ]:
        with pytest.raises(tcal.InputError, match=message):
            tcal.audit(y, np.full(N, 0.1), X, "mean")
    segment = tcal.audit(y, np.full(N, 0.1), table, "mean").segments[0]
    assert segment.contains({"day": [datetime.date(2030, 1, 1), None]}).tolist() == [True, False]
    for X, message in [({"age": [1]}, "a column 'day'"), ({"day": [1.5]}, "cannot be compared")]:
        with pytest.raises(tcal.InputError, match=message):
            segment.contains(X)


@pytest.mark.parametrize(
    "values", [np.arange(999.0), [1, 2, 3, None], list("abcde"), list("abcdefghijkl")]
)
def test_a_features_sets_share_out_the_whole_level(values):
    assert np.exp(
        -Binned.of("x", as_column("x", values)).choices(16).costs()
    ).sum() == pytest.approx(1)


def test_all_sets_of_levels_share_out_the_whole_level():
    sizes = np.array([bin(members).count("1") for members in range(1, 2**10 - 1)])
    assert np.exp(-subset_costs(10))[sizes - 1].sum() == pytest.approx(1)


def test_size_from_both_sides(rng):
    pvalues = np.array(
        [studies.calibrated(law, 600, rng, count=4).audit().pvalue for law in studies.LAWS * 75]
    )
    assert np.mean(pvalues <= 0.05) <= 0.065
    assert 0.1 <= np.mean(pvalues <= 0.4) <= 0.4


def test_clusters_are_no_segments(rng):
    samples = [studies.calibrated(law, 1500, rng, "40 clusters", 4) for law in studies.LAWS * 6]
    assert np.mean([each.audit().pvalue <= 0.05 for each in samples]) < 0.1
    for each in samples:
        each.dependence = None
    assert np.mean([each.audit().pvalue <= 0.05 for each in samples]) > 0.5


def test_a_fit_is_projected_out(rng):
    """Least squares leaves less noise, so a curve shows that the plain audit misses."""
    mean, statistics = tcal.registry().functional("mean"), []
    for _ in range(30):
        x = rng.integers(3, size=600) - 1.0
        y, design = x + 0.25 * x**2 + rng.normal(size=600), np.column_stack([x**0, x])
        z = design @ np.linalg.lstsq(design, y)[0]
        found = audit_of(mean, check_rows(y), z, {"x": x}, design)
        middle = (x == 0) - design @ np.linalg.lstsq(design, 1.0 * (x == 0))[0]
        statistics.append(
            [found.statistic, abs(middle @ y) / np.linalg.norm(middle) / np.std(y - z)]
        )
    found, exact = np.mean(statistics, axis=0)
    assert found == pytest.approx(exact, rel=0.05)
    assert "2 parameters were estimated" in audit_of(mean, check_rows(y), z, {}, design).assumptions


def test_the_report_shows_users_text_as_text(table, rng):
    X = table.rename(columns={"age": "<b>$age$"})
    y = pd.Series(rng.poisson(1 + (table.age < 25)), name="claims")
    page = tcal.report(tcal.audit(y, np.ones(N), X[["<b>$age$", "day"]], "mean"))
    assert page.findings[1].startswith("Where <b>$age$ < 25 (")
    assert "<b>" not in page.html and page.html.count("<figure>") == 4
