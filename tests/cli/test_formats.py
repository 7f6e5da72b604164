import bz2
import gzip
import json
import os
import signal
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest

from tcal.__main__ import main
from tcal.cli._reading import Reading, read_columns

TABLE = pd.DataFrame({"zone": ["01", "02", "02", "01"], "y": [1.5, 2, 4, 0], "a": [1, 2.5, 3, 1]})
OPTIONS = ["--observed", "y", "--predicted", "a", "--functional", "mean"]
BY_ZONE = [("01", 0.625), ("02", 0.625)]
COMMAND = [sys.executable, "-m", "tcal", "check"]


@pytest.fixture
def check(capsys):
    def run(path, *options):
        """The groups with their scores, or the message."""
        status = main(["check", str(path), *OPTIONS, "--by", "zone", "--json", *options])
        out, err = capsys.readouterr()
        assert status == 2 * bool(err)
        return err or [(row["zone"], row["score"]) for row in json.loads(out)["results"]]

    return run


@pytest.mark.parametrize(("name", "pack"), [("x.csv.gz", gzip), ("X.GZ", gzip), ("x.bz2", bz2)])
def test_compressed_text(check, tmp_path, name, pack):
    packed = pack.compress(TABLE.to_csv().encode("utf-16"))
    (tmp_path / name).write_bytes(packed)
    assert check(tmp_path / name) == BY_ZONE
    (tmp_path / name).write_bytes(packed[:-20])
    assert "Cannot unpack" in check(tmp_path / name)


def test_a_workbook_s_sheet_is_found_or_named(check, tmp_path):
    path = tmp_path / "x.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        pd.DataFrame({"Notes": ["y"]}).to_excel(book, sheet_name="Cover")
        TABLE.to_excel(book, sheet_name="Data", startrow=3, startcol=2)
    assert check(path) == check(path, "--decimal", ",") == BY_ZONE
    with pd.ExcelWriter(path, mode="a") as book:
        TABLE.assign(a=TABLE.y).to_excel(book, sheet_name="Other")
    assert "'Data' and 'Other'" in check(path)
    assert check(path, "--sheet", "Other") == [("01", 0), ("02", 0)]
    assert "no sheet 'x'" in check(path, "--sheet", "x")
    path.write_text("y,a")
    assert "as a workbook" in check(path)


def test_a_workbook_s_merged_labels_numbers_as_text_and_totals(check, tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "x.xlsx"
    for row in [["zone", "y", "a"], [7, 1.5, "1"], [None, 0, 1], [], [10, "2", 2.5]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert check(path) == [(7, 0.625), (10, 0.25)]
    book.active.append(["Total", 3.5, 4.5])
    book.save(path)
    assert "summary row, row 6" in check(path)


def test_a_partitioned_folder(check, tmp_path):
    TABLE.to_parquet(tmp_path / "data", partition_cols=["zone"])
    (tmp_path / "data" / "_SUCCESS").touch()
    assert check(tmp_path / "data") == BY_ZONE
    (tmp_path / "empty").mkdir()
    assert "no Parquet files" in check(tmp_path / "empty")


def test_a_folder_s_parts_are_read_in_counting_order(tmp_path):
    for k in range(12):
        pd.DataFrame({"y": [k]}).to_parquet(tmp_path / f"part.{k}.parquet")
    columns = read_columns(str(tmp_path), Reading(), judged=["y"])
    assert columns.numbers["y"].tolist() == list(range(12))


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        (pd.PeriodIndex(["2020-02", "2020-01"] * 2, freq="M"), ["2020-01", "2020-02"]),
        (pd.Categorical(["high", "low"] * 2, ["low", "high"], ordered=True), ["low", "high"]),
    ],
)
@pytest.mark.parametrize("name", ["x.parquet", ""])
def test_parquet_labels_are_as_in_pandas(tmp_path, zone, expected, name):
    """In a process of its own, where pandas has not yet told Arrow of its types."""
    TABLE.assign(zone=zone).to_parquet(tmp_path / "x.parquet")
    out = subprocess.check_output([*COMMAND, tmp_path / name, *OPTIONS, "--by", "zone", "--json"])
    assert [row["zone"] for row in json.loads(out)["results"]] == expected


def test_labels_that_differ_in_case_get_a_note_and_escape_codes_stay_text(tmp_path, capsys):
    TABLE.assign(zone=["South", "SOUTH", "\x1b[2J", "x"]).to_csv(path := tmp_path / "x.csv")
    assert main(["check", str(path), *OPTIONS, "--by", "zone"]) == 0
    out = capsys.readouterr().out
    assert "kept apart: 'SOUTH' / 'South'" in out
    assert ("\x1b" in out, r"\x1b[2J" in out) == (False, True)
    path.write_text("\x1b[2J,b\n1,2\n")
    assert main(["check", str(path), *OPTIONS]) == 2
    assert "\x1b" not in capsys.readouterr().err


def test_a_plain_file_loads_nothing_needless(tmp_path):
    TABLE.to_csv(path := tmp_path / "x.csv")
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], path, *OPTIONS, "--by", "zone"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "pyarrow.csv" in loaded or "pyarrow._csv" in loaded
    assert not loaded & {"pandas", "matplotlib", "python_calamine", "tcal.pareto"}


@pytest.mark.skipif(os.name != "posix", reason="signals and limits")
class TestWhenCutShort:
    def test_ctrl_c_ends_in_a_message(self, tmp_path):
        os.mkfifo(pipe := tmp_path / "x.csv")
        start = "import signal as s; s.signal(s.SIGINT, s.default_int_handler)"
        command = self.after(start, pipe)
        # Opening the pipe waits until the command reads it.
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            with pipe.open("w"):
                process.send_signal(signal.SIGINT)
            assert (process.stderr.read(), process.wait()) == ("tcal: interrupted\n", 130)

    def test_the_old_page_outlives_a_full_disk(self, tmp_path):
        TABLE.to_csv(path := tmp_path / "x.csv")
        (page := tmp_path / "page.html").write_text("old")
        limit = "import resource as r, matplotlib.figure; r.setrlimit(r.RLIMIT_FSIZE, (999, 999))"
        done = subprocess.run(self.after(limit, path, "--html", page), capture_output=True)
        assert (done.returncode, page.read_text()) == (2, "old")
        assert b"page.html" in done.stderr
        assert {*tmp_path.iterdir()} == {path, page}

    @staticmethod
    def after(code, *arguments):
        program = f"{code}; from tcal.__main__ import main; raise SystemExit(main())"
        return [sys.executable, "-B", "-c", program, "check", *arguments, *OPTIONS]
