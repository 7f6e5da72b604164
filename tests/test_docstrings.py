"""What the reference is made from. tests/test_layout.py runs the examples."""

import inspect
import re
from importlib import import_module

import pytest

MODULES = ["tcal", "tcal.distributional", "tcal.semiparametric", "tcal.sklearn", "tcal.testing"]
# A name that ends in _of takes checked rows, and serves tcal's other packages.
PUBLIC = {
    f"{module.__name__}.{name}": inspect.unwrap(getattr(module, name))
    for module in map(import_module, MODULES)
    for name in module.__all__
    if not name.endswith("_of")
}
FUNCTIONS = [name for name, each in PUBLIC.items() if inspect.isfunction(each)]
PROTOCOLS = [name for name, each in PUBLIC.items() if getattr(each, "_is_protocol", False)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_each_parameter_and_its_result(name):
    arguments, returns, _ = inspect.getdoc(PUBLIC[name]).partition("\nReturns:\n")
    documented = re.findall(r"^    (\w+): \S", arguments.partition("\nArgs:\n")[2], re.MULTILINE)
    assert documented == list(inspect.signature(PUBLIC[name]).parameters)
    assert returns


def test_every_function_and_protocol_has_an_example():
    assert FUNCTIONS and PROTOCOLS
    assert [name for name in FUNCTIONS + PROTOCOLS if ">>> " not in PUBLIC[name].__doc__] == []
