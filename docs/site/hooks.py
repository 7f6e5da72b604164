"""The site's generated pages: its front page from the README, and the reference from the code."""

from collections.abc import Iterable
from importlib import import_module
from inspect import ismodule
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import tcal

README = Path(__file__).parents[2] / "README.md"
# Each page has the public names that these packages of tcal define.
TOPICS = {
    "Scores and losses": ["losses", "_engine"],
    "Calibration and repair": ["calibration", "repairing"],
    "Comparison and reports": ["comparison", "reporting"],
    "Monitoring and saving": ["monitoring", "saving"],
    "Fitting": ["fitting"],
    "Sensitivity and the Pareto set": ["pareto"],
    "Dependence and tables": ["_data", "_results"],
    "Protocols and tools for plugins": ["core", "_numerics"],
}
MODULES = ["builtin", "distributional", "semiparametric", "sklearn", "testing"]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    front = README.read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "index.md", content=front))
    pages = []
    for title, names in _reference().items():
        path = f"reference/{title.lower().replace(' ', '-').replace('.', '-')}.md"
        entries = "".join(f"\n::: {name}\n" for name in names)
        files.append(File.generated(config, path, content=f"# {title}\n{entries}"))
        pages.append({title: path})
    config.nav = [*(config.nav or []), {"Reference": pages}]
    return files


def _reference() -> dict[str, list[str]]:
    left = {name for name in tcal.__all__ if not ismodule(getattr(tcal, name))}
    pages = {}
    for title, packages in TOPICS.items():
        found = left & {name for each in packages for name in _public(each)}
        pages[title] = _functions_first("tcal", found)
        left -= found
    if left:
        raise LookupError(f"No page of the reference has {sorted(left)}. Extend TOPICS.")
    for module in MODULES:
        pages[f"tcal.{module}"] = _functions_first(f"tcal.{module}", _public(module))
    return pages


def _public(module: str) -> list[str]:
    # A name that ends in _of takes checked rows, and serves tcal's other packages.
    return [name for name in import_module(f"tcal.{module}").__all__ if not name.endswith("_of")]


def _functions_first(module: str, names: Iterable[str]) -> list[str]:
    return [f"{module}.{name}" for name in sorted(names, key=str.swapcase)]
