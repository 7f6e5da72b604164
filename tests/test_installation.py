"""tcal and its plugins, installed as users install them and run away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python(folder, *arguments, check=True):
    """Run Python in a folder, with what `install` put there first on the path."""
    environment = os.environ | {"PYTHONPATH": str(folder / "site")}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(folder, command, *arguments):
    python(folder, "-m", "pip", command, "--no-deps", "--no-build-isolation", *arguments)


def install(folder, source):
    pip(folder, "install", "--no-compile", "--target", "site", source)


def wheel(folder):
    pip(folder, "wheel", ROOT)
    return next(folder.glob("tcal-*.whl"))


def git_url(folder):
    """A repository of the tree as it is now, committed or not."""
    copy = folder / "repository"
    for name in ("tcal", "plugins"):
        shutil.copytree(ROOT / name, copy / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    git = ["git", "-c", "user.name=tcal", "-c", "user.email=tcal@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        subprocess.run([*git, *command], cwd=copy, check=True, capture_output=True)
    return f"git+{copy.as_uri()}"


USER_PROGRAM = """\
import tcal
from tcal.builtin import Quantile

def good(z: tcal.Array, y: tcal.Array) -> tcal.Array:
    return z - y

def one_argument(z: tcal.Array) -> tcal.Array:
    return z

score: float = tcal.score([1.0], [2.0], Quantile(0.9)) + tcal.score([1.0], [2.0], good)
lower: float = tcal.evaluate([1.0], lambda z, y: z - y).lower
Quantile("a")  # rejected
tcal.murphy([1.0], [2.0], one_argument)  # rejected
tcal.murphy([1.0], [2.0], tcal.Loss(good, tcal.Lebesgue()))  # rejected
tcal.no_such_name  # rejected
"""


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs_and_is_typed(source, tmp_path, tmp_path_factory):
    install(tmp_path, source(tmp_path))
    code = "import tcal; print(tcal.score([5], [3], 'mean'), tcal.__file__)"
    assert python(tmp_path, "-c", code).startswith(f"4.0 {tmp_path / 'site'}")
    assert "quantile" in python(tmp_path, tmp_path / "site/bin/tcal", "plugins")

    (tmp_path / "user.py").write_text(USER_PROGRAM)
    cache = tmp_path_factory.getbasetemp() / "mypy"
    report = python(
        tmp_path, "-m", "mypy", "--strict", "--cache-dir", cache, "user.py", check=False
    )
    rejected = [k for k, line in enumerate(USER_PROGRAM.splitlines(), 1) if "rejected" in line]
    assert list(map(int, re.findall(r"^user\.py:(\d+): error", report, re.M))) == rejected, report


USE_ENTROPIC = """
import numpy as np, tcal
from tcal import testing

testing.check_loss("entropic:0.5")
testing.check_optimizer("nelder-mead")
x, y = np.repeat([0, 1], 3), np.array([0.0, 1, 2, 1, 5, 3])
risks = np.log(np.exp(0.5 * y).reshape(2, 3).mean(axis=1)) / 0.5
for optimizer in ("nelder-mead", "auto"):
    fit = tcal.fit("linear", x, y, "entropic:0.5", optimizer=optimizer)
    np.testing.assert_allclose(np.cumsum(fit.params), risks, rtol=1e-5)
print(tcal.registry())
"""


def test_the_entropic_plugin_works_by_name(tmp_path):
    install(tmp_path, ROOT / "plugins/tcal-entropic")
    listing = python(tmp_path, "-W", "error", "-c", USE_ENTROPIC)
    assert re.search(r"entropic +tcal-entropic", listing)


def test_the_tutorial_leads_from_an_empty_folder_to_an_installed_plugin(tmp_path):
    page = (ROOT / "docs/plugins.md").read_text("utf-8")
    files = re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', page, re.DOTALL | re.MULTILINE)
    (tmp_path / "project").mkdir()
    for name, text in files:
        (tmp_path / "project" / name).write_text(text, "utf-8")
    install(tmp_path, tmp_path / "project")
    assert "2 passed" in python(tmp_path, "-m", "pytest", "--import-mode=importlib", "project")
