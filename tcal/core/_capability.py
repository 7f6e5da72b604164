"""Asking an object for an optional capability."""

from collections.abc import Callable
from functools import cache
from typing import TypeGuard, TypeVar

Capability = TypeVar("Capability")


def has(owner: object, capability: Callable[..., Capability]) -> TypeGuard[Capability]:
    """`isinstance` for a protocol, which on Python 3.11 costs more than scoring 1,000 rows."""
    for member in _members(capability):  # noqa: SIM110
        if getattr(owner, member, None) is None:
            return False
    return True


@cache
def _members(capability: Callable[..., object]) -> tuple[str, ...]:
    return tuple(name for name in vars(capability) if not name.startswith("_"))
