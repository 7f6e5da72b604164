"""From whatever the user passed (arrays, mappings, data frames, names) to named columns."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from tcal._data import Clustered, Dependence, as_vector, column_names, group_codes
from tcal.core import Array, InputError, Mask, import_extra, suggest

Column: TypeAlias = Any
"""One value a row, or the name of a column of `data`."""
Columns: TypeAlias = Any
"""A column, a mapping of them, a data frame, or a list of names of columns of `data`."""


@attrs.frozen(eq=False)
class Source:
    """The optional table in which names are looked up."""

    columns: Mapping[str, Any] | None

    @classmethod
    def of(cls, data: object) -> "Source":
        if data is None:
            return cls(None)
        if (columns := _table_columns("data", data)) is None:
            raise InputError(
                f"data must be a data frame or a mapping of columns, not a {type(data).__name__}."
            )
        return cls(columns)

    def one(self, argument: str, value: Column) -> Any:
        if not isinstance(value, str):
            return value
        if self.columns is None:
            raise InputError(f"{argument} is the name {value!r}. Pass its table as data=.")
        if value not in self.columns:
            raise InputError(
                f"data has no column {value!r} for {argument}.{suggest(value, self.columns)}"
            )
        return self.columns[value]

    def several(self, argument: str, value: Columns, default: str) -> dict[str, Any]:
        if value is None:
            return {}
        if isinstance(value, str) or self._lists_names(value):
            names = [value] if isinstance(value, str) else list(value)
            _require_distinct(argument, names)
            return {name: self.one(argument, name) for name in names}
        if (columns := _table_columns(argument, value)) is not None:
            return {name: self.one(argument, column) for name, column in columns.items()}
        if isinstance(value, np.ndarray) and value.ndim == 2 and value.shape[1] > 1:
            return {f"{default} {k}": column for k, column in enumerate(value.T)}
        return {(column_names(value) or (default,))[0]: value}

    def dependence(self, dependence: Dependence | None) -> Dependence | None:
        if isinstance(dependence, Clustered):
            return Clustered(self.one("ids", dependence.ids))
        return dependence

    def _lists_names(self, value: object) -> bool:
        """A list of text as long as the table is a column of labels, unless all are names."""
        if self.columns is None or not isinstance(value, list | tuple):
            return False
        if not all(isinstance(each, str) for each in value):
            return False
        length = len(next(iter(self.columns.values()), ()))
        return len(value) != length or (
            len(set(value)) == len(value) and set(value) <= set(self.columns)
        )


def with_gaps(name: str, values: Any) -> tuple[Array, Mask]:
    """The numbers with ones in place of the missing, and where those are."""
    array = np.asarray(values, dtype=object if isinstance(values, list) else None).reshape(-1)
    if array.dtype.kind == "O":
        gaps = group_codes(name, array)[0] < 0
    else:
        gaps = np.asarray(array != array)
    if isinstance(values, np.ma.MaskedArray):
        gaps = gaps | np.ma.getmaskarray(values).reshape(-1)
    filled = np.where(gaps, 1, array) if gaps.any() else array
    return as_vector(name, filled.reshape(np.shape(values))), gaps


def _table_columns(argument: str, table: Any) -> dict[str, Any] | None:
    if isinstance(table, Mapping):
        _require_distinct(argument, [str(name) for name in table])
        return {str(name): column for name, column in table.items()}
    if hasattr(type(table), "collect") or hasattr(type(table), "__dask_graph__"):
        raise InputError(f"{argument} is lazy. Call .collect() or .compute() on it first.")
    if not hasattr(type(table), "columns"):
        return None
    narwhals = import_extra("narwhals", "frames")
    try:
        frame = narwhals.from_native(table, eager_only=True)
    except (TypeError, narwhals.exceptions.DuplicateError) as error:
        raise InputError(f"{argument} cannot be used as a data frame: {error}") from None
    return {str(column.name): column.to_native() for column in frame.iter_columns()}


def _require_distinct(argument: str, names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{argument} has the name {twice!r} twice. Give each column once.")
