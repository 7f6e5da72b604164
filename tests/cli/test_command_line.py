import io
import json
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from tcal.__main__ import main

CLEAN = "zone,y,a,b\nSüd,1.5,1,2\nNA,2,2.5,4\nNA,4,3,4.25\nSüd,0,1,0\n"
SCORES = [2.5 / 4, 4.3125 / 4]
COLUMNS = ["--observed", "y", "--predicted", "a", "b", "--functional", "mean"]
R_TABLE = '"y" "a" "b"\n"1" 1.5 1 2\n"2" 2 2.5 4\n"3" 4 3 4.25\n"4" 0 1 0\n'
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def check(tmp_path, capsys):
    def run(content, *options, name="data.csv"):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["check", str(path), *COLUMNS, *options])
        return status, *capsys.readouterr()

    return run


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def scores(text):
    return [row["score"] for row in strict(text)["results"]]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, []),
        (CLEAN.rstrip(), []),
        *((CLEAN.replace(",", mark), []) for mark in (";", "\t", "|", ", ")),
        *((CLEAN.replace("\n", end), []) for end in ("\r\n", "\r", ",\n", "\n\n")),
        ("\ufeff" + "".join(row.partition(",")[2] for row in CLEAN.splitlines(True)), []),
        (CLEAN + ",,,\n  \n,\n", []),
        ('Forecasts of y, by a and b\n"Draft; 2024\n\n' + CLEAN, []),
        ("sep=;\n" + GERMAN, ["--decimal", ","]),
        (GERMAN.replace("zone", "zone, or area"), ["--decimal", ","]),
        (CLEAN.replace("y,a,b", " Y ,A,B"), []),
        (CLEAN.replace("zone", "Y"), []),
        (CLEAN.replace("zone", '"sales\nzone"').replace("Süd", '"one,\ntwo"'), []),
        (CLEAN.replace(",", ":"), ["--separator", ":"]),
        (CLEAN.encode("cp1252"), ["--encoding", "cp1252"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), []),
        (("\ufeff" + GERMAN.replace(";", "\t")).encode("utf-16-be"), []),
        (GERMAN, []),
        (re.sub(r"(\d)\.(\d+)", r'"\1,\2"', CLEAN), []),
        (CLEAN.replace("1.5", "150%").replace(",2,", ",200 %,").replace(",4,", ",400%,"), []),
        (CLEAN.replace("zone", "P(y|x)"), []),
        (CLEAN.replace("zone", "a;b|c|d|e|f"), []),
        (CLEAN.replace("Süd", '"one, two, three,\nfour, five, six, seven"'), []),
        (CLEAN.replace("\n", ",\n").replace("b,\n", "b\n"), []),
        *((R_TABLE.replace(" ", mark), []) for mark in " ,\t"),
        (R_TABLE.replace('"', ""), []),
        ('"" ' + R_TABLE, []),
    ],
)
def test_files_as_people_save_them(check, content, options):
    status, out, _ = check(content, "--json", *options)
    assert (status, scores(out)) == (0, pytest.approx(SCORES))


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ("1.001,5;1.000;999", ["--decimal", ",", "--thousands", "."], [2.25, 6.25]),
        ("1\u202f001;1 000;999", ["--thousands", " "], [1, 4]),
        ("1.500;2;1\n2;1.500;2", ["--decimal", "."], [0.25, 0.125]),
        ("3.030;2.030;1.03", [], [1, 4]),
        ("3,030;2,030;1,03", [], [1, 4]),
        ("3.030;3.029;3.028", ["--thousands", "."], [1, 4]),
        ("1;50%;12,5 %", [], [0.25, 0.875**2]),
        ("TRUE;−1;+1e0", [], [4, 0]),
    ],
)
def test_spellings_of_numbers(check, row, options, expected):
    assert scores(check(f"y;a;b\n{row}\n", "--json", *options)[1]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "There is no file"),
        ("", [], "empty"),
        ("y;a;b\n3.030;2.980;3.100\n4.120;4.000;3.950\n", [], "'3.030' in line 2, which is amb"),
        ("y\ta\tb\n3,030\t2,980\t3\n", [], "'3,030' in line 2, which is ambiguous"),
        ("y;a;b\n1,5;2.5;1\n", [], "'2.5' in line 2"),
        ("y,a,b\n1,80%,1\n0,75,1\n", [], "'75' in line 3 among percentages"),
        ("y,a,b\n1,5,2,3\n7,5,4,4\n", [], "Line 2 does not have the 3 cells"),
        (CLEAN, ["--sheet", "x"], "--sheet is for a workbook"),
        ("y,a,b\n", [], "no rows"),
        (CLEAN, ["--decimal", ","], "'1.5' in line 2"),
        ("y;a;b\n1,5;1;1\n", ["--thousands", ","], "'1,5' in line 2"),
        (CLEAN.replace("1.5", "1,5"), [], "Line 2 does not have the 4 cells"),
        (CLEAN.replace("Süd,0", '"Süd,0'), [], "Line 5 does not"),
        ("Title\n\n" + CLEAN.replace("\nNA,4", "\n \n\nNA,x"), [], "'x' in line 8"),
        ("y,a,b\n" + "1,2,3\n" * 6 + "6,12,18\n", [], "line 8, holds the totals"),
        ('y,a,b,note\n1,2,3,"open\n4,5,6,x\n', [], "quote opens in line 2"),
        ('y,note,a,b\n1,x,1,1\n1,",2,3\n4,",5,6\n', [], "quote opens in line 3"),
        ('y,a,b,note\n1,2,3,"one\ntwo"\nx,5,6,\n', [], "'x' in line 4"),
        ("y;a;b\n950;900;800\n1.234;990;980\n", [], "'1.234' in line 3, which is ambiguous"),
        (CLEAN.replace("NA", ""), ["--cluster", "zone"], "cluster has a missing value in line 3"),
        (CLEAN, ["--html", ""], "--html must name a file"),
        (CLEAN.replace("2.5", "NA"), [], "--drop-missing"),
        (CLEAN.replace("2.5", "inf"), [], "infinite in line 3"),
        (CLEAN.replace("zone", "a"), [], "both called 'a'"),
        (CLEAN.encode("cp1252"), [], "--encoding"),
        (CLEAN, ["--encoding", "hex"], "no encoding"),
        (CLEAN, ["--by", "zones"], "Did you mean 'zone'"),
        (CLEAN, ["--functional", "quantle:0.9"], "Did you mean 'quantile'"),
        (CLEAN, ["--functional", "quantile:90"], "level"),
        (CLEAN, ["--functional", "log"], "'a' is 2.5 in line 3"),
        (CLEAN, ["--weights", "zone"], "'Süd' in line 2"),
        (CLEAN, ["--fail-below", "5"], "--fail-below"),
        (CLEAN, ["--serial", "-1"], "lags"),
        (CLEAN, ["--separator", ";;"], "--separator"),
        (CLEAN, ["--model", "zone"], "--target"),
        (CLEAN, ["--by", "zone", "--cluster", "zone", "--fail-below", "0.1"], "no p-value"),
        (CLEAN, ["--html", "no/such/folder/page.html"], "page.html"),
    ],
)
def test_a_mistake_ends_in_a_message(check, content, options, message):
    status, _, err = check(content, *options)
    assert status == 2
    assert message in err


def test_parquet(check):
    table = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False).rename(columns=str.upper)
    table = table.assign(ZONE=table.ZONE.astype("category"), DAY=pd.Timestamp("2024-01-01"))
    _, out, _ = check(table.to_parquet(), "--json", "--by", "day", "zone", name="data.parquet")
    assert scores(out) == [1.25 / 2, 4.0625 / 2, 1.25 / 2, 0.25 / 2]
    assert check(CLEAN, name="text.parquet")[0] == 2


def test_parquet_types_keep_their_meaning(check):
    table = pd.DataFrame({"y": [Decimal("1.500")], "a": 1, "b": 2.5})
    marks = ["--decimal", ",", "--thousands", "."]
    assert scores(check(table.to_parquet(), "--json", *marks, name="x.pq")[1]) == [0.25, 1]
    durations = table.assign(y=pd.Timedelta(days=1)).to_parquet()
    assert "holds duration" in check(durations, name="x.pq")[2]


def test_the_page_never_replaces_the_file(check, tmp_path):
    (tmp_path / "data.csv").touch()
    (tmp_path / "link.html").hardlink_to(tmp_path / "data.csv")
    assert check(CLEAN, "--html", str(tmp_path / "link.html"))[0] == 2
    assert (tmp_path / "data.csv").read_text("utf-8") == CLEAN


def test_rows_of_weight_zero_are_counted(check):
    assert (
        "2 rows of weight zero"
        in check("y,a,b,w\n1,2,3,0\n1,2,3,1\n1,2,3,0\n", "--weights", "w")[1]
    )


def test_dropped_rows_are_counted(check):
    out = check(CLEAN + "x,1,,2\nx,#N/A,1,1\n", "--json", "--drop-missing")[1]
    assert (scores(out), strict(out)["left_out"]) == (pytest.approx(SCORES), 2)


def test_labels_stay_as_written_and_weights_count(check):
    text = "g,k,y,a,b,w\n01,10,0,1,1,3\n01,10,0,3,1,1\nNA,9,0,1,1,1\n,9,0,1,1,1\n"
    rows = strict(check(text, "--json", "--by", "k", "g", "--weights", "w")[1])["results"][::2]
    assert [(r["k"], r["g"], r["score"]) for r in rows] == [
        (9, "NA", 1),
        (9, None, 1),
        (10, "01", 3),
    ]


def test_an_accent_makes_one_label_however_it_is_encoded(check):
    out = check(CLEAN.replace("ü", "u\u0308", 1), "--json", "--by", "zone")[1]
    assert [row["zone"] for row in strict(out)["results"]] == ["NA", "NA", "Süd", "Süd"]


def test_infinite_scores_are_valid_json(check):
    out = check("y,a,b\n1,0,0.5\n0,1,0.5\n", "--json", "--functional", "log")[1]
    assert scores(out) == ["Infinity", pytest.approx(np.log(2))]


def test_a_long_file_of_quantiles_from_standard_input():
    text = b"m,t,q,y,z\na,1,0.25,5,6\na,1,0.75,5,4\nb,1,0.25,5,4\nb,1,0.75,5,6\nb,2,0.25,1,1\n"
    options = "--observed y --predicted z --functional quantile --model m --target t --level q"
    command = [sys.executable, "-m", "tcal", "check", "-", *options.split(), "--json"]
    found = strict(subprocess.check_output(command, input=text))
    assert [row["score"] for row in found["across_levels"]] == [0.75, 0.25]
    assert (found["crossings"], found["left_out"]) == ({"a": 1, "b": 0}, 1)


@pytest.mark.parametrize(("shift", "expected"), [(0, 0), (1, 1)])
def test_fail_below_sets_the_exit_status(check, tmp_path, shift, expected):
    z, noise = np.random.default_rng(0).normal(size=(2, 200))
    text = pd.DataFrame({"y": z + noise, "a": z, "b": z + shift}).to_csv()
    status, out, err = check(text, "--fail-below", "0.001", "--html", str(tmp_path / "page.html"))
    assert (status, "below 0.001 for b" in err) == (expected, bool(expected))
    assert "miscalibration" in out
    assert "Findings" in (tmp_path / "page.html").read_text("utf-8")


def test_plugins_lists_providers_and_failures(tmp_path):
    folder = tmp_path / "broken-1.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: broken\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[tcal]\nbroken = no_such_module\n")
    out = subprocess.check_output(
        [sys.executable, "-m", "tcal", "plugins"], cwd=tmp_path, text=True
    )
    assert ["functional", "quantile", "tcal"] in [line.split() for line in out.splitlines()]
    assert "'broken' failed to load" in out


def test_the_demo_finds_what_was_built_into_its_data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    page = (tmp_path / "tcal-demo.html").read_text("utf-8")
    for words in (
        "ideal has the best",
        "fixed margin is miscalibrated",
        "is misspecified",
        "along distance",
    ):
        assert words in page
    assert "tcal-demo.html" in capsys.readouterr().out


def test_help_loads_neither_numpy_nor_the_engine():
    command = [sys.executable, "-X", "importtime", "-m", "tcal", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "check" in done.stdout
    assert "argparse" in done.stderr
    assert "numpy" not in done.stderr
    assert "tcal.core" not in done.stderr
