"""Reading what one plugin offers, without letting its faults spread."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias

import attrs
import pluggy

from tcal.core import _hooks

Kind: TypeAlias = Literal["functional", "loss", "model", "optimizer"]

_KINDS: Mapping[str, Kind] = {
    "tcal_functionals": "functional",
    "tcal_losses": "loss",
    "tcal_models": "model",
    "tcal_optimizers": "optimizer",
}


@attrs.frozen
class Entry:
    """One registered name, and the distribution that provides it."""

    kind: Kind
    name: str
    provider: str
    factory: Callable[..., Any] = attrs.field(repr=False)


@attrs.frozen
class PluginFailure:
    provider: str
    reason: str
    known_as: str = attrs.field(default="tcal plugin", repr=False)

    def __str__(self) -> str:
        return f"The {self.known_as} {self.provider!r} {self.reason}"


def read_plugin(provider: str, load: Callable[[], object]) -> tuple[list[Entry], list[str]]:
    """What the plugin contributes, and the reasons for whatever it could not."""
    # A manager of its own keeps one plugin's faults and names away from the others.
    manager = pluggy.PluginManager("tcal")
    manager.add_hookspecs(_hooks)
    try:
        plugin = load()
        manager.register(plugin)
    except (Exception, SystemExit) as error:
        return [], [f"failed to load: {type(error).__name__}: {error}"]
    entries: list[Entry] = []
    reasons = []
    for hook in manager.get_hookcallers(plugin) or ():
        if hook.name not in _KINDS:
            reasons.append(f"has an unknown hook {hook.name}.{suggest(hook.name, _KINDS)}")
            continue
        try:
            entries += [e for offer in hook() for e in _entries(_KINDS[hook.name], provider, offer)]
        except (Exception, SystemExit) as error:
            reasons.append(f"failed in {hook.name}: {type(error).__name__}: {error}")
    if not entries and not reasons:
        reasons.append(f"contributes nothing. Mark one of {', '.join(_KINDS)} with @tcal.hookimpl.")
    return entries, reasons


def suggest(name: str, known: Iterable[str]) -> str:
    choices = sorted(set(known))
    if near := difflib.get_close_matches(name.lower(), choices):
        return f" Did you mean {' or '.join(map(repr, near))}?"
    return f" The choices are {', '.join(choices)}." if choices else " None is registered."


def _entries(kind: Kind, provider: str, offer: object) -> list[Entry]:
    if not isinstance(offer, Mapping):
        raise TypeError(f"it must return a mapping of names to factories, but gave {offer!r}")
    for name, factory in offer.items():
        if not isinstance(name, str) or not re.fullmatch(r"[^\s:/,]+", name):
            raise ValueError(f"the name {name!r} must be text without spaces, ':', '/' or ','")
        if not callable(factory):
            raise TypeError(f"the factory for {name!r} must be callable, but is {factory!r}")
    return [Entry(kind, name, provider, factory) for name, factory in offer.items()]
