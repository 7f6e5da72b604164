"""Finding the installed plugins, so that one damaged package hides no other."""

import re
from typing import TYPE_CHECKING

from tcal.core._plugins import PluginFailure

if TYPE_CHECKING:
    from importlib.metadata import Distribution, EntryPoint


def installed_plugins() -> tuple[list[tuple[str, "EntryPoint"]], list[PluginFailure]]:
    """Each entry point with its provider, and what is wrong with the packages' records."""
    from importlib.metadata import distributions

    found: dict[str, list[tuple[str, EntryPoint]]] = {}
    failures = []
    for package in distributions():
        try:
            points = list(package.entry_points.select(group="tcal"))
        except Exception as error:
            reason = (
                f"has an unreadable entry_points.txt ({type(error).__name__}), so any tcal plugin "
                "in it is skipped. Reinstall it."
            )
            place = _name(package) or str(package.locate_file(""))
            failures.append(PluginFailure(place, reason, known_as="package"))
            continue
        if not points:
            continue
        if not (provider := _name(package)):
            provider = re.split(r"[.:\s]", points[0].value)[0]
            failures.append(PluginFailure(provider, "has no METADATA with its name. Reinstall it."))
        # As for imports, the first copy on the path counts.
        found.setdefault(normal_name(provider), [(provider, point) for point in points])
    return [pair for pairs in found.values() for pair in pairs], list(dict.fromkeys(failures))


def normal_name(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def _name(package: "Distribution") -> str | None:
    try:
        return str(package.metadata.get_all("Name", [""])[0])
    except Exception:  # which one depends on the damage and on Python's version
        return None
