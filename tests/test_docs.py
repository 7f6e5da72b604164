"""The code in the manual runs: each page's Python blocks as one program, and every example."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run(script, folder):
    done = subprocess.run(
        [sys.executable, script], cwd=folder, capture_output=True, encoding="utf-8", check=False
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_on_a_page_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text("utf-8"))), "utf-8")
    run(script, tmp_path)


@pytest.mark.parametrize(
    "script", sorted((ROOT / "docs/examples").glob("*.py")), ids=lambda p: p.name
)
def test_an_example_runs(script, tmp_path):
    assert run(script, tmp_path)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [*PAGES, *sorted((ROOT / "docs/validation").glob("*.md"))],
    ids=lambda p: p.relative_to(ROOT).as_posix(),
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(
        r"\]\((?!http)([\w./-]*)(?:#([^)]*))?\)", page.read_text("utf-8")
    ):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize(
    ("index", "folder"), [("README.md", "docs"), ("docs/validation/README.md", "docs/validation")]
)
def test_an_index_lists_every_page(index, folder):
    listed = re.findall(
        r"^\| \[.*?\]\((?:docs/)?([\w-]+\.md)\)", (ROOT / index).read_text("utf-8"), re.M
    )
    assert set(listed) == {page.name for page in (ROOT / folder).glob("*.md")} - {"README.md"}


def test_the_readme_shows_the_script_that_its_first_command_runs():
    (shown,) = BLOCK.findall((ROOT / "README.md").read_text("utf-8"))
    assert (ROOT / "docs/examples/high_earners.py").read_text("utf-8").endswith(shown)
