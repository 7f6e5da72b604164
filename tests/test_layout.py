"""Imports point one way, and the engine and its plugins know only each other's public face."""

import ast
import doctest
import graphlib
import importlib
import pkgutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import tcal
import tcal_builtin

LAYERS = [
    "core",
    "_numerics",
    "_data",
    "_results",
    "_engine",
    "_storage",
    "_inference",
    "_maps",
    "plotting",
    "losses",
    "calibration",
    "distributional",
    "comparison",
    "monitoring",
    "fitting",
    "repairing",
    "pareto",
    "semiparametric",
    "saving",
    "reporting",
    "cli",
]
SOURCE = Path(tcal.__path__[0])
MODULES = [
    module.name
    for package in (tcal, tcal_builtin)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    if not module.name.endswith("__main__")
]


def imports(folder):
    """Every import, those for type checkers and within functions too: file, module and name."""
    for path in Path(folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((path, node.module, alias.name) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path, alias.name, None) for alias in node.names)


def own_imports(folder):
    return [each for each in imports(folder) if each[1].split(".")[0] == "tcal"]


def module_at(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


def test_every_package_has_its_place():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below(layer):
    allowed = [[name] for name in LAYERS[: LAYERS.index(layer) + 1]]
    found = own_imports(SOURCE / layer)
    assert [
        (path, module) for path, module, _ in found if module.split(".")[1:2] not in allowed
    ] == []


def test_a_package_uses_only_what_another_lists():
    for path, module, name in own_imports(SOURCE):
        if module != "tcal" and module.split(".")[1] != path.parent.name:
            assert module.count(".") == 1, f"{path} imports the private module {module}"
            assert name in importlib.import_module(module).__all__, f"{path}: {module}.{name}"


def test_no_files_import_each_other_in_a_cycle():
    needs = defaultdict(set)
    for path, module, name in own_imports(SOURCE):
        needs[module_at(path)].add(f"{module}.{name}" if f"{module}.{name}" in MODULES else module)
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert order.index("tcal.core") < order.index("tcal.losses")


def test_every_public_name_loads():
    assert [name for name in tcal.__all__ if not hasattr(tcal, name)] == []


def test_built_ins_use_only_public_names():
    found = own_imports(tcal_builtin.__path__[0])
    assert {module for _, module, _ in found} == {"tcal"}


def test_the_engine_loads_no_optional_package_and_no_scipy():
    code = "import sys, tcal; tcal.score([1], [2], 'mean'); tcal.__all__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"scipy", "pandas", "polars", "matplotlib", "sklearn", "dask", "narwhals", "pyarrow"}
    assert heavy.isdisjoint(loaded)


def test_the_examples_in_docstrings():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.attempted for result in results) > 10
    assert sum(result.failed for result in results) == 0
