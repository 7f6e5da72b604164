"""Checks of the numbers that configure a call or a plugin object."""

from numbers import Real

import numpy as np

from tcal.core._types import InputError


def as_number(name: str, value: object, lower: float = -np.inf, upper: float = np.inf) -> float:
    """A number strictly between `lower` and `upper`."""
    if not isinstance(value, Real) or not lower < float(value) < upper:
        raise InputError(f"{name} must be a number in ({lower:g}, {upper:g}), but is {value!r}.")
    return float(value)


def as_count(name: str, value: object, least: int = 1, most: float = 10**6) -> int:
    """`value` as a whole number from `least` to `most`, or an `InputError` that cites `name`.

    Set `most` below the count at which time or memory would run out.

    >>> as_count("starts", 20, most=1000)
    20
    """
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, but is {value!r}.")
    if value > most:
        raise InputError(f"{name} is {value:,}, above the limit of {most:,}.")
    return int(value)
