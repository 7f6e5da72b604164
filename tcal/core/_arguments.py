"""Checks of the numbers that configure a call or a plugin object."""

from numbers import Real

import numpy as np

from tcal.core._types import InputError


def as_number(name: str, value: object, lower: float = -np.inf, upper: float = np.inf) -> float:
    """A number strictly between `lower` and `upper`.

    Args:
        name: The argument's name, for the message.
        value: What the user passed.
        lower: It must be above this.
        upper: It must be below this.

    Returns:
        The value as a `float`. Anything else raises an `InputError` that cites `name`.

    >>> as_number("level", 0.9, 0, 1)
    0.9
    """
    if not isinstance(value, Real) or not lower < float(value) < upper:
        raise InputError(f"{name} must be a number in ({lower:g}, {upper:g}), but is {value!r}.")
    return float(value)


def round_level(level: float) -> float:
    """The level that was meant: arithmetic and single precision leave it a few floats off.

    Args:
        level: A float or a NumPy float.

    Returns:
        A number with at most 12 decimals (6 for a float32) if one lies within rounding of `level`,
        and otherwise `level` itself.

    >>> round_level(3 * 0.05), round_level(np.float32(0.1)), round_level(1 / 3)
    (0.15, 0.1, 0.3333333333333333)
    """
    single, given = isinstance(level, np.float32), float(level)
    meant = round(given, 6 if single else 12)
    # The second term in double precision allows for 1 − level.
    slack = 2.5e-7 * abs(given) if single else 4e-15 * abs(given) + 2e-16
    return meant if meant not in (0, 1) and abs(meant - given) <= slack else given


def as_count(name: str, value: object, least: int = 1, most: float = 10**6) -> int:
    """`value` as a whole number from `least` to `most`, or an `InputError` that cites `name`.

    Args:
        name: The argument's name, for the message.
        value: What the user passed.
        least: The lowest count allowed.
        most: The highest. Set it below the count at which time or memory would run out.

    Returns:
        The value as an `int`.

    >>> as_count("starts", 20, most=1000)
    20
    """
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, but is {value!r}.")
    if value > most:
        raise InputError(f"{name} is {value:,}, above the limit of {most:,}.")
    return int(value)
