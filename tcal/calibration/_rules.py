"""Conditions on one feature each, which read as words and pick rows of new data."""

import datetime
from bisect import bisect_left
from contextlib import suppress
from typing import Any, TypeAlias

import attrs
import numpy as np

from tcal._data import TypedColumn
from tcal._results import printable
from tcal.core import InputError, Mask

_MOST_NAMED = 8


@attrs.frozen
class Between:
    """`low` ≤ value < `high`, for numbers or times. None stands for no bound."""

    feature: str
    low: Any
    high: Any

    def __str__(self) -> str:
        name, low, high = printable(self.feature), worded(self.low), worded(self.high)
        if self.low is None:
            return f"{name} is not missing" if self.high is None else f"{name} < {high}"
        return f"{name} ≥ {low}" if self.high is None else f"{low} ≤ {name} < {high}"

    def holds(self, column: TypedColumn) -> Mask:
        if self.low is None and self.high is None:
            return ~column.missing
        low = -np.inf if self.low is None else place_in(self.feature, column, self.low)
        inside = column.numbers >= low
        if self.high is not None:
            inside &= column.numbers < place_in(self.feature, column, self.high)
        return inside


@attrs.frozen
class Among:
    """The value is one of `labels`, or with `outside` it is not. None stands for a missing one."""

    feature: str
    labels: tuple[Any, ...]
    outside: bool = False

    def __str__(self) -> str:
        words = ["missing" if label is None else worded(label) for label in self.labels]
        if len(words) > _MOST_NAMED:
            words[_MOST_NAMED - 1 :] = [f"one of {len(words) - _MOST_NAMED + 1} more"]
        choices = " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
        return f"{printable(self.feature)} is {'not ' * self.outside}{choices}"

    def holds(self, column: TypedColumn) -> Mask:
        wanted = set(map(_comparable, self.labels))
        chosen = np.array([_comparable(label) in wanted for label in [*column.labels, None]])
        return np.asarray(chosen[column.codes] != self.outside)


Condition: TypeAlias = Between | Among


def place_in(name: str, column: TypedColumn, edge: Any) -> float:
    """Where a number or a time lies on the scale of the column's `numbers`."""
    if isinstance(edge, float) and column.kind in ("number", "boolean"):
        return edge
    if column.missing.all():
        return 0.0
    if column.kind == "time" and not isinstance(edge, float):
        with suppress(TypeError, ValueError):
            time = np.datetime64(edge) if isinstance(edge, str) else edge
            return bisect_left(column.labels, _comparable(time), key=_comparable)
    raise InputError(
        f"{name} holds values like {column.labels[0]!r}, which cannot be compared with {edge!r}."
    )


def worded(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    return printable(str(_in_round_units(value)))


def _in_round_units(value: Any) -> Any:
    """A duration in the largest unit that holds it whole."""
    if not isinstance(value, np.timedelta64) or np.datetime_data(value.dtype)[0] in "YM":
        return value
    coarser = (value.astype(f"m8[{unit}]") for unit in ("D", "h", "m", "s", "ms"))
    return next((each for each in coarser if each == value), value)


def _comparable(label: Any) -> Any:
    """Libraries hold one date in different types, which do not all compare."""
    if isinstance(label, datetime.date) and not getattr(label, "tzinfo", None):
        label = np.datetime64(label)
    if isinstance(label, datetime.timedelta):
        label = np.timedelta64(label)
    if isinstance(label, np.datetime64 | np.timedelta64):
        return label.astype(f"{label.dtype.kind}8[us]")
    return label
