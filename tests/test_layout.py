"""Imports point one way, and the engine and its plugins know only each other's public face."""

import ast
import doctest
import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import tcal
import tcal_builtin

LAYERS = [
    "core",
    "plotting",
    "losses",
    "calibration",
    "fitting",
    "pareto",
    "semiparametric",
    "distributional",
    "reporting",
]
MODULES = [
    module.name
    for package in (tcal, tcal_builtin)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    if not module.name.endswith("__main__")
]


def imports(folder):
    for path in Path(folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield path.name, node.module
            elif isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below(layer):
    allowed = tuple(f"tcal.{name}" for name in LAYERS[: LAYERS.index(layer) + 1])
    found = imports(Path(tcal.__path__[0]) / layer)
    assert [(f, m) for f, m in found if m.startswith("tcal") and not m.startswith(allowed)] == []


def test_built_ins_use_only_public_names():
    assert [pair for pair in imports(tcal_builtin.__path__[0]) if pair[1].startswith("tcal.")] == []


def test_the_engine_loads_no_optional_package_and_no_scipy():
    code = "import sys, tcal; tcal.score([1], [2], 'mean'); tcal.__all__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"scipy", "pandas", "polars", "matplotlib", "sklearn", "dask", "narwhals", "pyarrow"}
    assert heavy.isdisjoint(loaded)


def test_the_examples_in_docstrings():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 10
    assert sum(result.failed for result in results) == 0
