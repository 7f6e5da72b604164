"""Array aliases, intervals and the errors that every layer shares."""

from typing import TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
PerRow: TypeAlias = Array | float
"""One value a row, or a single number that all rows share."""
Seed: TypeAlias = "int | np.random.Generator | None"

EPSILON = 2.0**-52


class InputError(ValueError):
    """An argument cannot be used. The message names it, the first bad row and the remedy."""


class DivergenceWarning(UserWarning):
    """Some levels of a factor have no finite estimate. The message names them."""


class PluginWarning(UserWarning):
    """A plugin failed to load, contributed nothing, or lost a name to a built-in."""


@attrs.frozen
class Interval:
    """The closed interval [lower, upper]."""

    lower: float = -np.inf
    upper: float = np.inf

    def __attrs_post_init__(self) -> None:
        if not self.lower <= self.upper:
            raise InputError(f"The interval from {self.lower} to {self.upper} is empty.")

    def __and__(self, other: "Interval") -> "Interval":
        return Interval(max(self.lower, other.lower), min(self.upper, other.upper))

    def __str__(self) -> str:
        return f"[{self.lower:g}, {self.upper:g}]"

    def excludes(self, values: Array) -> Mask:
        return (values < self.lower) | (values > self.upper)


REAL_LINE = Interval()
