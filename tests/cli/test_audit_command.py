"""`tcal audit` gives the audit of the table, however that was saved."""

import json

import numpy as np
import pandas as pd
import pytest

import tcal
from tcal.__main__ import main

COLUMNS = ["--observed", "y", "--predicted", "z", "--functional", "mean"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"value": rng.integers(1, 40, 900) / 4, "zone": rng.choice(["01", "02"], 900)})
    X["day"] = np.datetime64("2024-01-01") + rng.integers(20, size=900).astype("m8[D]")
    X.loc[:50, "value"] = np.nan
    wrong = 3 * ((X.value < 3) & (X.zone == "01")) - 2 * (X.day >= "2024-01-18")
    return X.assign(y=(wrong + rng.normal(size=900)).round(2), z=0.05)


def run(capsys, path, *options):
    status = main(["audit", str(path), *COLUMNS, *options])
    return status, *capsys.readouterr()


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv.gz", lambda table, path: table.to_csv(path, na_rep="NA")),
        ("a.csv", lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False)),
        ("a.parquet", lambda table, path: table.to_parquet(path)),
        ("a.xlsx", lambda table, path: table.to_excel(path)),
    ],
)
def test_every_format_gives_the_tables_audit(name, save, table, tmp_path, capsys):
    save(table, tmp_path / name)
    status, out, _ = run(capsys, tmp_path / name, "--json", "--fail-below", "0.01")
    summary, expected = json.loads(out), tcal.audit(table.y, table.z, table.iloc[:, :3], "mean")
    assert (status, summary["features"], summary["failed"]) == (1, ["value", "zone", "day"], ["z"])
    found = [(each["rule"], each["rows"]) for each in summary["results"][0]["segments"]]
    assert found == [(each.rule, each.rows) for each in expected.segments]
    assert "day ≥ 2024-01-18" in found[0][0] + found[1][0]


def test_features_gaps_and_the_page(table, tmp_path, capsys):
    path, page = tmp_path / "a.csv", tmp_path / "a.html"
    table.assign(y=table.y.where(table.index > 2)).to_csv(path, index=False)
    assert run(capsys, path)[0] == 2
    options = "--drop-missing", "--features", "day", "--categories", "value", "--html", str(page)
    status, out, _ = run(capsys, path, *options)
    assert status == 0 and "897 rows" in out and "Left out: 3 rows" in out
    assert "day (times), value (39 labels)" in out and "By decile" in page.read_text("utf-8")


def test_mistakes_are_named(table, tmp_path, capsys):
    path = tmp_path / "a.csv"
    table.assign(value=table.value.astype(object).where(table.index != 60, "lots")).to_csv(path)
    status, _, error = run(capsys, path)
    assert status == 2 and "'lots' in line 62" in error and "--categories" in error
    assert "holds the outcomes" in run(capsys, path, "--features", "y")[2]
    table.assign(day=table.day.dt.strftime("%d/%m/%Y")).to_csv(path)
    assert "in line 2. Write dates as 2024-01-31" in run(capsys, path)[2]
    assert "no column 'age'" in run(capsys, path, "--features", "age")[2]
