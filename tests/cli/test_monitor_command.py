import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tcal
from tcal.__main__ import main

COLUMNS = ["--observed", "y", "--predicted", "a", "--functional", "median"]
SAVED = Path(__file__).with_name("saved_watchlist.json")


def table(days=200):
    rng = np.random.default_rng(0)
    z = rng.normal(size=2 * days).round(3)
    return pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=days).repeat(2),
            "desk": ["north", "south"] * days,
            "y": (z + rng.normal(size=2 * days)).round(3),
            "a": z,
            "b": z + 1,
        }
    )


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.json"


@pytest.fixture
def job(tmp_path, state, capsys):
    def run(rows, *options, suffix="csv"):
        path = tmp_path / f"rows.{suffix}"
        if isinstance(rows, str):
            path.write_text(rows)
        else:
            getattr(rows, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, index=False)
        status = main(["monitor", str(path), "--state", str(state), "--json", *COLUMNS, *options])
        out, err = capsys.readouterr()
        return status, json.loads(out) if out else None, err

    return run


def field(report, name):
    return [each[name] for each in report["results"]]


def test_one_model_is_the_monitor_of_python(job):
    rows = table().assign(a=lambda t: t.b, w=np.arange(400) % 3)
    status, report, err = job(rows, "--weights", "w", "--time", "day")
    own = tcal.Monitor("median").update(rows.y, rows.a, rows.w)
    assert (status, field(report, "alarm"), field(report, "pvalue")) == (
        1,
        [own.alarm],
        [own.pvalue],
    )
    assert f"({rows.day[rows.w > 0].iloc[own.alarm - 1]:%Y-%m-%d})" in err


def test_reruns_count_nothing_twice(job, state):
    rows, options = table(), ("--time", "day", "--by", "desk", "--predicted", "b")
    job(rows, *options)
    at_once = state.read_text()
    state.unlink()
    assert job(rows[:10], *options)[0] == 0
    status, report, err = job(rows[:300].sample(frac=1, random_state=0), *options)
    assert (status, field(report, "new_alarm")) == (1, [False, False, True, True])
    assert "Left out 10 rows at or before the last time seen." in report["notes"]
    for suffix in ("parquet", "xlsx"):
        status, report, err = job(rows[200:], *options, suffix=suffix)
    assert (status, field(report, "new_rows"), err.count("standing")) == (1, [0] * 4, 2)
    assert state.read_text() == at_once


def test_a_group_may_report_late_or_be_new(job, state):
    rows, options = table(), ("--time", "day", "--by", "desk")
    job(rows[(rows.desk == "north") | (rows.index < 20)], *options)
    assert field(job(rows, *options)[1], "new_rows") == [0, 190]
    report = job(rows.assign(desk=np.arange(400) % 40), *options)[1]
    assert "Started 40 monitors." in report["notes"]
    assert any(
        note.startswith("Rows that share")
        for note in job(rows.assign(desk="x"), *options)[1]["notes"]
    )
    assert field(report, "share")[:3] == pytest.approx([0.4, 0.4, 0.2 / 3])
    levels = [1 - each.confidence for each in tcal.load(state).monitors.values()]
    assert (len(levels), 0.049 < sum(levels) <= 0.05) == (43, True)


def test_labels_keep_their_monitor_between_files(job):
    job("desk,y,a\n7,1,2\n", "--by", "desk")
    job(pd.DataFrame({"desk": [7.0], "y": [1], "a": [2]}), "--by", "desk", suffix="parquet")
    assert field(job("desk,y,a\n7,1,2\nx,3,1\n,0,1\n", "--by", "desk")[1], "rows") == [3, 1, 1]


def test_the_page_shows_the_alarm_and_labels_stay_text(job, state):
    rows = table().assign(desk="<b>\x1b[31m", a=lambda t: t.b)
    status, _, err = job(rows, "--by", "desk", "--html", str(page := state.with_suffix(".html")))
    assert (status, "\x1b" in err) == (1, False)
    assert "Alarm for model = a, desk = &lt;b&gt;" in page.read_text("utf-8")
    assert job(rows, "--by", "desk", "--html", str(state))[0] == 2


def test_a_ratio_takes_its_denominator(job):
    rows = table().assign(y=lambda t: t.y**2, a=0.3, d=2.0)
    report = job(rows, "--functional", "ratio", "--with", "d")[1]
    own = tcal.Monitor("ratio").update(rows[["y", "d"]], rows.a)
    assert (field(report, "alarm"), field(report, "direction")) == ([own.alarm], ["too low"])


def test_a_long_table_with_levels(job):
    rows = pd.concat([table().assign(who=who, q=q) for who, q in (("m", 0.5), ("n", 0.9))])
    report = job(rows, "--model", "who", "--level", "q", "--functional", "quantile")[1]
    assert (field(report, "model"), field(report, "direction")) == (["m", "n"], [None, "too low"])


def test_an_outcome_that_comes_later_is_counted_then(job):
    options = "--time", "t", "--drop-missing"
    assert job("t,y,a\n1,,2\n", *options)[1]["results"] == []
    assert job("t,y,a\n1,1,2\n2,,3\n", *options)[1]["lacking"] == 1
    assert field(job("t,y,a\n1,1,2\n2,5,3\n", *options)[1], "rows") == [2]


def test_a_restart_keeps_the_time_and_the_calm_monitors(job):
    rows, options = table(), ("--time", "day", "--predicted", "b")
    assert job(rows[:300], *options)[0] == 1
    status, report, _ = job(rows.assign(b=rows.a), *options, "--restart")
    assert (status, field(report, "rows")) == (0, [400, 100])


@pytest.mark.parametrize(
    ("early", "late", "options"),
    [
        ("9", "10", []),
        ("1700000000000000001", "1700000000000000002", []),
        ("9.5", "10", []),
        ("2024-01-31", "2024-01-31T00:00:01", []),
        ("2024-01-01T12:00+02:00", "2024-01-01T11:00Z", []),
        ("2024/01/31", "2024-02-01", []),
        ("2024-09", "2024Q4", []),
        ("02/01/2024", "01/02/2024", ["--time-format", "%d/%m/%Y"]),
    ],
)
def test_times_are_ordered_by_their_meaning(job, early, late, options):
    job(f"t,y,a\n{early},1,2\n", "--time", "t", *options)
    report = job(f"t,y,a\n{late},3,2\n{early},1,2\n", "--time", "t", *options)[1]
    assert (field(report, "new_rows"), field(report, "seen_before")) == ([1], [1])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("01/02/2024,1,2,2", [], "'01/02/2024' in line 2"),
        ("5,1,2,2", [], "the state has seen times"),
        ("2024-02-01T00:00Z,1,2,2", [], "with a zone"),
        ("2024-02-01,1,2,2\n,1,3,3", [], "missing value in line 3"),
        ("2024-02-02,-1,2,2\n2024-02-01,1,2,2", [], "but line 2 holds -1"),
        ("2024-02-01,1,2,2", ["--functional", "mean"], "--functional was median"),
        ("2024-02-01,1,2,2", ["--horizon", "2"], "--horizon was 1"),
        ("2024-02-01,1,2,2", ["--weights", "b"], "--weights was not given"),
        ("2024-02-01,1,2,2", ["--predicted", "b"], "Give 'b' a --state of its own"),
        ("2024-02-01,1,2,2", ["--confidence", "95"], "--confidence must"),
    ],
)
def test_a_mistake_leaves_the_state_as_it_was(job, state, rows, options, message):
    usual = "--time", "t", "--outcomes", "non-negative"
    job("t,y,a\n2024-01-01,1,2\n", *usual)
    before = state.read_bytes()
    status, _, err = job(f"t,y,a,b\n{rows}\n", *usual, *options)
    assert (status, message in err, state.read_bytes()) == (2, True, before), err


@pytest.mark.parametrize("content", ["", "y,a\n1,2\n", SAVED.read_text()[:900]])
def test_another_file_is_not_overwritten(job, state, content):
    state.write_text(content)
    assert (job(table())[0], state.read_text()) == (2, content)


def test_a_state_of_the_first_format_goes_on(job, state):
    state.write_bytes(SAVED.read_bytes())
    rows = "day,desk,y,a\n2024-01-02,north,1,2\n2024-06-01,north,1,2\n"
    status, report, _ = job(rows, "--time", "day", "--by", "desk")
    assert (status, field(report, "rows")) == (1, [61, 60])
    assert field(report, "direction") == [None, "too low"]


# The real command, which stops for a line of input once its new state is written but not in place.
PAUSING = """
import os, sys
from tcal.__main__ import main

def pausing(*paths, replace=os.replace):
    print("paused", flush=True)
    sys.stdin.readline()
    replace(*paths)

os.replace = pausing
sys.exit(main())
"""


def started(rows, name, state, *program):
    rows.to_csv(path := state.with_name(name), index=False)
    arguments = ["monitor", path, "--state", state, *COLUMNS, "--time", "day", "--by", "desk"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *program, *arguments], text=True, **pipes)


def test_a_killed_job_leaves_the_old_state_and_no_lock(job, state):
    rows, options = table(), ("--time", "day", "--by", "desk")
    job(rows[:100], *options)
    before = state.read_bytes()
    with started(rows, "killed.csv", state, "-c", PAUSING) as doomed:
        assert doomed.stdout.readline() == "paused\n"
        doomed.kill()
    assert state.read_bytes() == before
    assert field(job(rows, *options)[1], "rows") == [200, 200]


def test_overlapping_jobs_both_count(job, state):
    rows = table()
    job(rows[:100], "--time", "day", "--by", "desk")
    north, south = (rows[rows.desk == desk] for desk in ("north", "south"))
    with started(north, "north.csv", state, "-c", PAUSING) as first:
        assert first.stdout.readline() == "paused\n"
        with started(south, "south.csv", state, "-m", "tcal") as second:
            try:
                with pytest.raises(subprocess.TimeoutExpired):
                    second.wait(2)
            finally:
                first.communicate("\n")
            second.communicate()
    assert [each.rows for each in tcal.load(state).monitors.values()] == [200, 200]
