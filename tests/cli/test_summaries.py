import re

import numpy as np
import pytest

from summary_tables import LAWS, observations, refusal, with_summaries

SUMS = ["total", "total first", "total, average", "average, total", "subtotals"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


def sample(law="sales", n=12):
    return observations(np.random.default_rng(0), law, n)


def line_in(message):
    return int(re.match(r"A summary row, line (\d+),", message)[1])


@pytest.mark.parametrize("layout", [*SUMS, "average", "subaverages"])
@pytest.mark.parametrize("n", [4, 30])
def test_a_labelled_summary_is_refused_by_its_line(path, layout, n):
    for law in LAWS[:3]:
        values, digits = sample(law, n)
        rows, lines = with_summaries(values, layout)
        for shown in (digits, 15):
            assert line_in(refusal(path, rows, shown)) in lines
        assert refusal(path, rows, digits, keep_summaries=True) is None


@pytest.mark.parametrize("layout", SUMS)
@pytest.mark.parametrize("n", [12, 3000])
def test_a_sum_needs_no_label(path, layout, n):
    for law in LAWS[:3]:
        values, digits = sample(law, n)
        rows, lines = with_summaries(values, layout)
        assert line_in(refusal(path, rows, digits + 1, labelled=False)) in lines


@pytest.mark.parametrize("label", ["", "Keskiarvo", "Mean of shops", "MEDIAN:", "Gesamt"])
def test_an_average_is_known_by_a_label_that_is_out_of_place(path, label):
    rows, _ = with_summaries(sample()[0], "average")
    assert line_in(refusal(path, [*rows[:-1], (label, rows[-1][1])], 1)) == 14


def test_a_bare_average_is_known_by_its_further_digits(path):
    rows, _ = with_summaries(sample()[0].round(), "average")
    assert line_in(refusal(path, rows, 4, labelled=False)) == 14


@pytest.mark.parametrize("place", [0, 5, 12])
def test_an_observation_that_equals_the_mean_is_kept(path, place):
    values = sample()[0]
    rows, _ = with_summaries(np.insert(values, place, values.mean(axis=0), axis=0), "none")
    assert refusal(path, rows, 2) is None
    assert refusal(path, rows, 2, labelled=False) is None


@pytest.mark.parametrize("names", [["Good", "Average", "Poor"], ["Total", "Shell", "", "BP"]])
def test_groups_may_be_named_like_summaries(path, names):
    rng = np.random.default_rng(0)
    for law in LAWS * 4:
        values, digits = observations(rng, law, 60)
        assert refusal(path, zip(rng.choice(names, 60), values, strict=True), digits) is None


def test_the_mean_of_an_ensemble_is_a_model(path):
    rows = []
    for y, a, b in sample()[0]:
        rows += [("a", [y, a, a]), ("b", [y, b, b]), ("mean", [y, (a + b) / 2, (a + b) / 2])]
    assert refusal(path, rows, 2) is None


def test_small_whole_numbers_add_up_by_chance(path):
    for column in ([1, 2, 3], [1, 1, 2, 3, 5, 8], [0, 0, 0, 0, 0], [0, 1, 0, 0, 1], [5]):
        assert refusal(path, [("x", [k, k, k + 0]) for k in column], 0) is None


def test_a_label_is_found_among_many_that_repeat(path):
    rows = [("North", each) for each in sample(n=10_050)[0]]
    assert refusal(path, rows, 1) is None
    rows[10_020] = ("Grand total", rows[10_020][1])
    assert line_in(refusal(path, rows, 1)) == 10_022
