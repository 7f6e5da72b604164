"""Which names exist, who provides them, and what their factories build."""

import re
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tcal.core._functional import IdentificationFunction
from tcal.core._installed import installed_plugins, normal_name
from tcal.core._loss import LossParts
from tcal.core._model import Model
from tcal.core._plugins import Entry, Kind, PluginFailure, read_plugin, suggest
from tcal.core._problem import Optimizer
from tcal.core._types import InputError, PluginWarning

_OWN = "tcal"
_MOST_KEPT = 1024
_SHARED: tuple[Kind, ...] = ("functional", "loss")


class Catalogue:
    """Names and their providers. A new one holds every installed plugin, unless told not to."""

    def __init__(self, *, discover: bool = True) -> None:
        self._entries: list[Entry] = []
        self._failures: list[PluginFailure] = []
        self._registered: list[object] = []
        self._shared: dict[str, tuple[Kind, Any]] = {}
        if discover:
            _warn(self._discover())

    @property
    def entries(self) -> Sequence[Entry]:
        return tuple(self._entries)

    @property
    def failures(self) -> Sequence[PluginFailure]:
        """What failed to load or lost its name, and why."""
        return tuple(self._failures)

    def register(self, plugin: object, name: str | None = None) -> None:
        if any(plugin is known for known in self._registered):
            return
        self._registered.append(plugin)
        provider = name or str(getattr(plugin, "__name__", type(plugin).__name__))
        if any(normal_name(entry.provider) == normal_name(provider) for entry in self._entries):
            provider += f"-{len(self._registered)}"
        _warn(self._add(provider, lambda: plugin))

    def functional(self, spec: str) -> IdentificationFunction:
        kind, built = self.shared(spec)
        if kind == "loss":
            raise InputError(
                f"{spec!r} is a loss, and its measure would be ignored here. Pass its functional: "
                f"tcal.registry().loss({spec!r}).functional."
            )
        return built  # type: ignore[no-any-return]

    def shared(self, spec: str) -> tuple[Kind, Any]:
        """A functional or a named loss. Both are values, so they keep."""
        if (known := self._shared.get(spec)) is None:
            entry, built = self.build(spec, _SHARED)
            if len(self._shared) >= _MOST_KEPT:
                self._shared.clear()
            known = self._shared[spec] = (entry.kind, built)
        return known

    def own(self, kind: Kind) -> list[Entry]:
        return [entry for entry in self._entries if entry.kind == kind and entry.provider == _OWN]

    def _discover(self) -> Sequence[PluginFailure]:
        """Callers warn afterwards: where warnings are errors, the catalogue must still be whole."""
        found, damaged = installed_plugins()
        self._failures += damaged
        found.sort(key=lambda pair: (pair[0] != _OWN, pair[0], pair[1].name))
        return damaged + [each for name, point in found for each in self._add(name, point.load)]

    def _add(self, provider: str, load: Callable[[], object]) -> list[PluginFailure]:
        entries, reasons = read_plugin(provider, load)
        for entry in entries:
            kinds = _SHARED if entry.kind in _SHARED else (entry.kind,)
            if any(rival.provider == _OWN for rival in self._named(entry.name, kinds)):
                reasons.append(
                    f"provides {entry.name!r}, which is built in. The built-in keeps the name; "
                    f"use '{provider}/{entry.name}' for the plugin's."
                )
        self._entries += entries
        self._shared.clear()
        failures = [PluginFailure(provider, reason) for reason in reasons]
        self._failures += failures
        return failures

    def _named(self, name: str, kinds: Sequence[Kind]) -> list[Entry]:
        return [entry for entry in self._entries if entry.name == name and entry.kind in kinds]

    def _find(self, qualified: str, kinds: Sequence[Kind]) -> Entry:
        provider, _, name = qualified.rpartition("/")
        matches = self._named(name, kinds)
        if provider:
            chosen = [
                entry for entry in matches if normal_name(entry.provider) == normal_name(provider)
            ]
        else:
            chosen = [entry for entry in matches if entry.provider == _OWN] or matches
        if len(chosen) == 1:
            return chosen[0]
        if matches:
            options = " or ".join(f"'{entry.provider}/{name}'" for entry in matches)
            fault = "has several providers" if chosen else f"is not provided by {provider!r}"
            raise InputError(f"The name {name!r} {fault}. Use {options}.")
        known = (entry.name for entry in self._entries if entry.kind in kinds)
        failed = "".join(f"\n{failure}" for failure in self._failures)
        raise InputError(f"Unknown {' or '.join(kinds)} {name!r}.{suggest(name, known)}{failed}")

    def build(self, spec: str, kinds: Sequence[Kind]) -> tuple[Entry, Any]:
        name, colon, listed = spec.partition(":")
        entry = self._find(name.strip(), kinds)
        try:
            built = entry.factory(*map(_number, listed.split(",") if colon else ()))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Cannot build {spec!r} (from {entry.provider}): {str(error).rstrip('.')}. "
                f"A spec is a name with its numbers: {_usage(entry)}."
            ) from error
        if not _IS_KIND[entry.kind](built):
            raise InputError(
                f"{spec!r} (from {entry.provider}) gave {built!r}, not a {entry.kind}."
            )
        return entry, built


_IS_KIND: dict[Kind, Callable[[object], bool]] = {
    "functional": callable,
    "loss": lambda built: isinstance(built, LossParts),
    "model": lambda built: isinstance(built, Model),
    "optimizer": lambda built: isinstance(built, Optimizer),
}
_default: list[Catalogue] = []
_loading = threading.RLock()


def default_catalogue(*, warn: bool = True) -> Catalogue:
    """The installed plugins, loaded on first use."""
    with _loading:
        if not _default:
            # It exists before discovery, because a plugin may use a spec while it is imported.
            _default.append(Catalogue(discover=False))
            failures = _default[0]._discover()
            if warn:
                _warn(failures)
        return _default[0]


def _number(text: str) -> float:
    return int(text) if re.fullmatch(r"\s*[+-]?\d+\s*", text) else float(text)


def _usage(entry: Entry) -> str:
    import inspect

    names = ",".join(inspect.signature(entry.factory).parameters)
    return f"{entry.name}:{names}" if names else entry.name


def _warn(failures: Sequence[PluginFailure]) -> None:
    for failure in failures:
        warnings.warn(str(failure), PluginWarning, stacklevel=4)
