"""`tcal hub` on small hubs that are written here."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tcal
from hubs import write_hub
from tcal.__main__ import main

LEVELS = np.array([0.25, 0.5, 0.75])
FIRST = "model-output/team-m0/2024-01-06-team-m0.csv"
SERIES = "target-data/time-series.csv"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    write_hub(folder := tmp_path_factory.mktemp("hub"), levels=LEVELS)
    return folder


@pytest.fixture
def hub(original, tmp_path):
    return shutil.copytree(original, tmp_path / "hub")


@pytest.fixture
def run(hub, capsys):
    def run(*options, status=0):
        assert main(["hub", str(hub), "--json", *options]) == status
        printed = capsys.readouterr()
        return printed.err if status == 2 else json.loads(printed.out)

    return run


def read(path):
    return pd.read_csv(path, dtype={"location": str})


def joined(hub):
    files = sorted(hub.glob("model-output/*/*.csv"))
    table = pd.concat(read(path).assign(model=path.parent.name) for path in files)
    table = table.merge(read(hub / SERIES))
    errors = table.value - table.observation
    return table.assign(wis=2 * ((errors > 0) - table.output_type_id) * errors)


def column(summary, name):
    return [row[name] for row in summary["across_levels"]]


def edit(path, change):
    change(read(path)).to_csv(path, index=False)


def test_the_leaderboard_of_a_hub_with_a_skipped_round(hub, run):
    (hub / FIRST).unlink()
    table, summary = joined(hub), run("--baseline", "team-m1")
    shared = table[table.reference_date > "2024-01-06"]
    assert_allclose(column(summary, "wis"), shared.groupby("model").wis.mean())
    assert column(summary, "targets") == [18, 24, 24]
    assert (summary["left_out"], summary["lacking"]["team-m0"]) == (18, 18)
    wide = shared.pivot(
        index=["model", "reference_date", "location", "horizon", "observation"],
        columns="output_type_id",
        values="value",
    ).reset_index()
    inside = wide.observation.between(wide[0.25], wide[0.75]).groupby(wide.model).mean()
    assert_allclose(column(summary, "coverage_50"), inside)

    expected = tcal.compare(
        "observation",
        "value",
        "quantile",
        data=table,
        model="model",
        target=["reference_date", "location", "horizon"],
        level="output_type_id",
        dependence=tcal.Clustered("reference_date", "target_end_date"),
    )
    assert_allclose(column(summary, "upper"), expected.across_levels().columns["upper"])
    relative = expected.relative_scores("team-m1").columns["relative_score"]
    assert_allclose(column(summary, "relative_score"), relative)


def test_json_has_the_keys_of_check(hub, run, capsys):
    options = ["--observed", "horizon", "--predicted", "value", "--functional", "mean", "--json"]
    main(["check", str(hub / FIRST), *options])
    assert list(json.loads(capsys.readouterr().out)) == list(run())


def test_formats_types_and_other_output_change_nothing(hub, run):
    clean = run()
    for path in (hub / "model-output/team-m1").iterdir():
        table = read(path).astype({"horizon": float, "output_type_id": np.float32})
        table["target_end_date"] = pd.to_datetime(table.target_end_date)
        table.iloc[::-1, ::-1].to_parquet(path.with_suffix(".snappy.parquet"))
        path.unlink()
    other = {"output_type": "pmf", "output_type_id": "large_increase", "horizon": "NA"}
    edit(hub / FIRST, lambda t: pd.concat([t[:2].assign(**other), t]))
    edit(hub / SERIES, lambda t: t.assign(location=t.location.str.lstrip("0"), name="x"))
    (hub / "model-output/README.md").write_text("About")
    (hub / "model-output/team-m0/notes.txt").write_text("About")
    summary = run()
    assert_allclose(column(summary, "upper"), column(clean, "upper"))
    assert "2 rows of other output types (2 pmf)" in summary["notes"][1]
    assert "notes.txt" in summary["notes"][2] and "README" not in summary["notes"][2]


def test_each_kind_of_target_data(hub, run):
    expected, truth = column(run(), "wis"), read(hub / SERIES)
    early = truth.assign(as_of="2024-02-01", observation=0)
    pd.concat([truth.assign(as_of="2024-10-01"), early]).to_csv(hub / SERIES, index=False)
    assert column(run(), "wis") == expected

    oracle = truth.rename(columns={"observation": "oracle_value"})
    kinds = [
        oracle.assign(output_type="quantile"),
        oracle.assign(output_type="cdf", oracle_value=1),
    ]
    pd.concat(kinds).to_parquet(hub / "target-data/oracle-output.parquet")
    (hub / SERIES).unlink()
    assert column(run(), "wis") == expected

    plain = truth.drop(columns="target").set_axis(["date", "location", "count"], axis=1)
    plain.to_csv(path := hub / "admissions.csv", index=False)
    assert column(run("--target-data", str(path), "--observed", "count"), "wis") == expected


def test_forecasts_without_an_outcome_yet_are_counted(hub, run):
    edit(hub / SERIES, lambda t: t[:-3])
    summary = run()
    assert_allclose(column(summary, "wis"), joined(hub).groupby("model").wis.mean())
    assert summary["left_out"] == 9 and any("9 have no outcome" in n for n in summary["notes"])


def test_models_that_share_nothing_with_all_keep_a_relative_score(hub, run):
    for model, kept in (("team-m0", [0]), ("team-m1", [1, 2, 3])):
        for k, path in enumerate(sorted((hub / "model-output" / model).iterdir())):
            if k not in kept:
                path.unlink()
    summary = run()
    assert [wis is None for wis in column(summary, "wis")] == [True, False, False]
    assert None not in column(summary, "relative_score")
    assert [wis is None for wis in column(run("--min-coverage", "0.8"), "wis")] == [
        True,
        True,
        False,
    ]


def test_targets_in_other_units_have_their_own_leaderboard(hub, run):
    for path in hub.glob("model-output/*/*.csv"):
        edit(path, lambda t: pd.concat([t, t.assign(target="deaths", value=t.value / 10)]))
    deaths = {"target": "deaths", "observation": lambda t: t.observation / 10}
    edit(hub / SERIES, lambda t: pd.concat([t, t.assign(**deaths)]))
    wis = column(run(), "wis")
    assert_allclose(np.multiply(wis[:3], 10), wis[3:])

    edit(hub / SERIES, lambda t: t[t.target != "deaths"].drop(columns="target"))
    assert "no column 'target'" in run(status=2)
    assert_allclose(column(run("--where", "target=inc hosp"), "wis"), wis[3:])


def test_groups_filters_and_the_page(hub, capsys):
    table = joined(hub).query("location == '01' and horizon == 1")
    page = hub / "page.html"
    options = ["--by", "horizon", "--where", "location=01", "--models", "team-m2"]
    assert main(["hub", str(hub), *options, "--html", str(page)]) == 0
    wis = f"{table[table.model == 'team-m2'].wis.mean():.5g}"
    assert wis in capsys.readouterr().out.splitlines()[3] and wis in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="value"), "no column 'value'"),
        (lambda t: t.drop(columns="horizon"), "task columns"),
        (lambda t: t.assign(value=["oops", *t.value[1:]]), "'oops' in line 2"),
        (lambda t: t.assign(value=[None, *t.value[1:]]), "in line 2 has no value"),
        (lambda t: t.assign(output_type_id=100 * t.output_type_id), "'25.0' in line 2"),
        (lambda t: pd.concat([t, t[:1]]), "in line 2 is given again in line 20"),
        (lambda t: t.assign(reference_date="1/6/24"), "'1/6/24' in line 2"),
        (lambda t: t[:0], "no rows"),
    ],
)
def test_a_malformed_file_is_named(hub, run, change, message):
    edit(hub / FIRST, change)
    error = run(status=2)
    assert "2024-01-06-team-m0.csv" in error and message in error
    summary = run("--skip-malformed")
    assert summary["lacking"]["team-m0"] == 18 and message in summary["notes"][1]


def test_faults_of_the_whole_hub(hub, run):
    assert "no model 'team'" in run("--baseline", "team", status=2)
    assert "no column 'place'" in run("--by", "place", status=2)
    (hub / FIRST).with_suffix(".parquet").write_bytes(b"PAR1 cut short")
    assert "2024-01-06-team-m0.parquet" in run(status=2)
    read(hub / FIRST).to_parquet((hub / FIRST).with_suffix(".parquet"))
    assert "same model and round" in run(status=2)
    edit(hub / SERIES, lambda t: pd.concat([t, t[:1].assign(observation=0)]))
    assert "two outcomes, in line 2 and in line 17" in run("--skip-malformed", status=2)
    shutil.rmtree(hub / "model-output")
    assert "no folder model-output" in run(status=2)


def test_check_takes_a_further_column_of_the_outcomes(tmp_path, capsys):
    (path := tmp_path / "claims.csv").write_text("n,d,z\n1,2,1\n0,1,3\n")
    arguments = ["--observed", "n", "--with", "d", "--predicted", "z"]
    options = [*arguments, "--functional", "ratio", "--json"]
    assert main(["check", str(path), *options]) == 0
    assert json.loads(capsys.readouterr().out)["results"][0]["score"] == (0.5 + 9) / 2
