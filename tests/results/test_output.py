import errno
import io
import os
import re
import stat
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

import tcal
from tcal._results import _tasks, run_tasks, write_text

posix = pytest.mark.skipif(os.name != "posix", reason="links, pipes and permissions")


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch, fault):
    def fail(_):
        raise fault

    path = tmp_path / "page.html"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault), match="page.html" if fault.args else None):
        tcal.Report("title", (), "new").save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@posix
def test_a_write_follows_links_and_keeps_permissions(tmp_path):
    real, link, usual = tmp_path / "real", tmp_path / "link", tmp_path / "usual"
    link.symlink_to(real)
    usual.touch()
    write_text(link, "first")
    assert real.stat().st_mode == usual.stat().st_mode
    real.chmod(0o640)
    write_text(link, "η")
    assert (link.is_symlink(), real.read_text("utf-8")) == (True, "η")
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


@posix
def test_a_pipe_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(pipe, "text")
        assert (reader.read(), pipe.is_fifo()) == ("text", True)


def test_a_table_shows_escape_codes_as_text():
    label = "\x1b[31m\r\n\x9b\u202e"
    table = tcal.Table({label: [label, "Süd"]}, title=label, notes=[label])
    for text in (table.text(), table.html()):
        assert text.count(r"\x1b[31m\r\n\x9b\u202e") == 4
    assert table.to_frame()[label][0] == label


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize("switch", ["", "0"])
@pytest.mark.parametrize("stream", [io.StringIO, Terminal, Notebook])
def test_progress_shows_only_where_someone_watches(monkeypatch, stream, switch):
    monkeypatch.setattr(_tasks, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setenv("TCAL_PROGRESS", switch)
    assert list(run_tasks(abs, [-1, -2], None, "Working")) == [1, 2]
    shown = stream is not io.StringIO and not switch
    assert sys.stderr.getvalue() == "\rWorking: 50%\rWorking: 100%\n" * shown


def test_a_lambda_is_refused_by_processes_and_served_by_threads():
    arguments = ([0, 1], [1, 3], lambda z, y: z - y)
    with ProcessPoolExecutor(1) as pool, pytest.raises(tcal.InputError, match="def at the top"):
        tcal.compare(*arguments, executor=pool)
    with ThreadPoolExecutor(1) as pool:
        assert tcal.compare(*arguments, executor=pool).score == pytest.approx([1.25])


def test_no_source_changes_settings_or_writes_files_by_itself():
    pattern = r"catch_warnings|simplefilter|filterwarnings|rc_context|rcParams|\.write_(text|bytes)"
    sources = Path(tcal.__path__[0]).rglob("*.py")
    assert [path.name for path in sources if re.search(pattern, path.read_text("utf-8"))] == []
