import sys
import textwrap
import types
import warnings

import pytest

import tcal
from tcal.builtin import Huber, Mean, Quantile

OFFER = """
import tcal

@tcal.hookimpl
def {hook}():
    return {{"{name}": lambda: lambda z, y: z - y - {shift}}}
"""


def offer(name, shift=0, hook="tcal_functionals"):
    return OFFER.format(name=name, shift=shift, hook=hook)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay out a distribution as an installer would."""
    monkeypatch.syspath_prepend(tmp_path)
    modules = []

    def install(distribution, source, entry_point="plugin"):
        module = distribution.replace("-", "_")
        modules.append(module)
        (tmp_path / f"{module}.py").write_text(textwrap.dedent(source))
        info = tmp_path / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[tcal]\n{entry_point} = {module}\n")

    yield install
    for module in modules:
        sys.modules.pop(module, None)


def value(registry, spec):
    return round(tcal.evaluate([0], registry.functional(spec)).lower)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module", "failed to load.*no_such_module"),
        ("def broken(:", "failed to load: SyntaxError"),
        ("raise SystemExit(3)", "failed to load: SystemExit"),
        ("def tcal_functionals(): return {}", "contributes nothing.*hookimpl"),
        (offer("x", hook="tcal_functional"), "unknown hook tcal_functional.*'tcal_functionals'"),
        (offer("x").replace("():", "(extra):", 1), "failed to load.*extra"),
        (offer("x").replace("return", "return 1 / 0,"), "failed in tcal_functionals: ZeroDiv"),
        (offer("x").replace("return", "return 1,"), "must return a mapping"),
        (offer("a:b"), "'a:b' must be text without"),
    ],
)
def test_a_broken_plugin_is_named_once_and_the_rest_works(install, source, message):
    install("a-culprit", source)
    install("sound", offer("shifted", 5))
    with pytest.warns(tcal.PluginWarning, match=f"(?s)'a-culprit'.*{message}") as caught:
        registry = tcal.Registry()
    assert len(caught) == 1
    assert (value(registry, "shifted"), registry.functional("mean")) == (5, Mean())
    assert "a-culprit" in repr(registry)
    with pytest.raises(tcal.InputError, match="a-culprit"):
        registry.functional("x")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("METADATA", None, "no METADATA"),
        ("METADATA", b"Version: 1\n", "no METADATA"),
        ("METADATA", b"Name: \xff\n", "no METADATA"),
        ("entry_points.txt", b"[console_scripts]\nno equals sign\n", "entry_points.txt"),
        ("entry_points.txt", b"\xff\xfe[", "entry_points.txt"),
    ],
)
def test_a_damaged_package_gets_one_warning_and_the_rest_works(
    install, tmp_path, file, content, message
):
    install("damaged", offer("own", 2))
    install("sound", offer("shifted", 5))
    path = tmp_path / "damaged-1.0.dist-info" / file
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.warns(tcal.PluginWarning, match=f"'damaged'.*{message}") as caught:
        registry = tcal.Registry()
    assert len(caught) == 1
    assert (value(registry, "shifted"), registry.functional("mean")) == (5, Mean())
    if file == "METADATA":
        assert value(registry, "damaged/own") == 2


def test_a_built_in_wins_a_clash_even_under_its_own_entry_point_name(install):
    install("a-rival", offer("mean", 7), entry_point="builtin")
    with pytest.warns(tcal.PluginWarning, match="a-rival/mean"):
        registry = tcal.Registry()
    assert [value(registry, spec) for spec in ("mean", "tcal/mean", "a_rival/mean")] == [0, 0, 7]


def test_a_functional_cannot_take_the_name_of_a_built_in_loss(install):
    install("rival", offer("poisson"))
    with pytest.warns(tcal.PluginWarning, match="rival/poisson"):
        assert tcal.Registry().loss("poisson").functional == Mean()


def test_a_clash_between_third_parties_names_both(install):
    install("first", offer("shifted", 1))
    install("second", offer("shifted", 2))
    registry = tcal.Registry()
    with pytest.raises(tcal.InputError, match="'first/shifted' or 'second/shifted'"):
        registry.functional("shifted")
    assert value(registry, "second/shifted") == 2


def test_registering_in_process_leaves_other_registries_alone():
    plugin = types.ModuleType("mine")
    exec(offer("shifted", 3), vars(plugin))
    registry = tcal.Registry(discover=False)
    with warnings.catch_warnings(action="error"):
        registry.register(plugin)
        registry.register(plugin)
    assert value(registry, "shifted") == value(registry, "mine/shifted") == 3
    assert [entry.name for entry in registry.entries] == ["shifted"]
    assert "shifted" not in repr(tcal.registry())


def test_a_factory_of_the_wrong_kind_is_named(install):
    install("confused", offer("shifted", hook="tcal_losses"))
    with pytest.raises(tcal.InputError, match=r"confused.*not a loss"):
        tcal.Registry().loss("shifted")


def test_specs():
    registry = tcal.registry()
    assert registry.functional("median") == registry.functional("quantile:.5") == Quantile(0.5)
    assert registry.functional("huber:1, 2e0") == Huber(1, 2)
    assert registry.loss("squared") == registry.loss("mean")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("quantle:0.9", "Did you mean 'quantile'"),
        ("zzz", "The choices are .*mean"),
        ("quantile", "quantile:level"),
        ("quantile:90", r"level must be a number in \(0, 1\)"),
        ("quantile:high", "'high'"),
        ("huber:nan", "delta"),
        ("lp:1", "p must be"),
        ("other/mean", "not provided by 'other'"),
    ],
)
def test_bad_specs(spec, message):
    with pytest.raises(tcal.InputError, match=message):
        tcal.registry().functional(spec)
