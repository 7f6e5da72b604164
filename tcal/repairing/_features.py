"""Features as trees read them: numbers, or places among the levels that were learnt."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._data import (
    TypedColumn,
    are_positions,
    as_column,
    column_names,
    columns_of,
    require_distinct,
)
from tcal._results import listed
from tcal._storage import Record
from tcal.core import InputError

LEAST_ROWS = 20
"""No set of fewer rows is told apart. Rarer levels count as one, and their labels are not kept."""
_MOST_LEVELS = 1000
_KINDS = {"number": "numbers", "time": "times", "level": "labels"}


@attrs.frozen(eq=False)
class Feature:
    """Of the kind "level", a row's value is its place among `levels`, or `missing` or `other`."""

    name: str
    kind: str
    levels: Sequence[str] = ()

    @classmethod
    def of(cls, name: str, column: TypedColumn) -> "Feature":
        if column.kind not in ("category", "text"):
            return cls(name, "time" if column.kind == "time" else "number")
        counts = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:]
        if column.ordered and len(counts) <= _MOST_LEVELS:
            common = np.arange(len(counts))
        else:
            common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
            common = common[counts[common] >= LEAST_ROWS]
        levels = dict.fromkeys(_key(column.labels[place]) for place in common)
        return cls(name, "level", list(levels) if column.ordered else sorted(levels))

    @property
    def missing(self) -> int:
        return len(self.levels)

    @property
    def other(self) -> int:
        return len(self.levels) + 1

    def values(self, column: TypedColumn) -> NDArray[Any]:
        if self.kind == "level":
            places = {level: place for place, level in enumerate(self.levels)}
            moves = [places.get(_key(label), self.other) for label in column.labels]
            return np.array([*moves, self.missing], dtype=np.int16)[column.codes]
        column = column.undeclared()
        if column.kind in (("time",) if self.kind == "time" else ("number", "boolean")):
            return column.seconds if self.kind == "time" else column.numbers
        if column.missing.all():
            return np.full(len(column), np.nan)
        raise InputError(
            f"X[{self.name!r}] held {_KINDS[self.kind]} when the repair was learnt, but now holds "
            f"values such as {column.labels[-1]!r:.60}. Convert it first."
        )

    def content(self) -> Mapping[str, object]:
        return {"name": self.name, "kind": self.kind, "levels": self.levels}

    @classmethod
    def restored(cls, stored: Record) -> "Feature":
        return cls(stored.text("name"), stored.text("kind", _KINDS), stored.texts("levels"))


def named_features(X: Any, y: object) -> tuple[dict[str, Any], bool]:
    """The columns of X by name, and whether the names are the user's own."""
    columns, names = [values for _, values in columns_of("X", X, y)], column_names(X, y)
    if not columns:
        raise InputError("X has no columns. Leave it out to repair without features.")
    if names is None or (are_positions(names) and not isinstance(X, Mapping)):
        return {f"x{place}": values for place, values in enumerate(columns)}, False
    require_distinct("X", names)
    return dict(zip(names, columns, strict=True)), True


def pick_features(features: Sequence[Feature], named: bool, X: Any, z: object) -> dict[str, Any]:
    """The columns for `features`: by name if both sides have names, and otherwise by position."""
    given, has_names = named_features(X, z)
    names = [feature.name for feature in features]
    if named and has_names:
        if lacking := [repr(name) for name in names if name not in given]:
            raise InputError(f"X lacks {listed(lacking)}, which the repair was learnt with.")
        return {name: given[name] for name in names}
    if len(given) != len(names):
        raise InputError(
            f"X has {len(given)} columns, but the repair was learnt with {len(names)}."
        )
    return dict(zip(names, given.values(), strict=True))


def typed(name: str, values: Any) -> TypedColumn:
    return as_column(f"X[{name!r}]", values)


def _key(label: Any) -> str:
    """A label as text that is the same from every library, and for 1, 1.0 and True."""
    if isinstance(label, str):
        return label
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    column = as_column("A label", [label] if not isinstance(label, tuple) else [str(label)])
    if column.kind == "text":
        return str(label)
    number = float(column.seconds[0]) if column.kind == "time" else label
    return (
        str(int(number)) if np.isfinite(float(number)) and number % 1 == 0 else str(float(number))
    )
