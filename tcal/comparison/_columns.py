"""From whatever the user passed (arrays, mappings, data frames, names) to named columns."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import attrs
import numpy as np

from tcal._data import (
    Clustered,
    Dependence,
    as_column,
    as_vector,
    column_names,
    coordinate,
    id_columns,
    is_data_array,
    is_partitioned,
    is_table,
    library_of,
    named_columns,
    require_distinct,
)
from tcal.core import Array, InputError, Mask, suggest
from tcal.distributional import Ensemble

Column: TypeAlias = Any
"""One value a row, or the name of a column of `data`."""
Columns: TypeAlias = Any
"""A column, a mapping of them, a data frame, or a list of names of columns of `data`."""


@attrs.frozen(eq=False)
class Source:
    """Where names are looked up: an optional table, and then the outcomes' coordinates."""

    columns: Mapping[str, Any] | None
    field: Any = None

    @classmethod
    def of(cls, data: object) -> "Source":
        if data is None:
            return cls(None)
        if not (is_table(data) or is_partitioned(data)):
            raise InputError(
                f"data must be a data frame or a mapping of columns, not a {type(data).__name__}."
            )
        coordinates = getattr(data, "coords", {}) if library_of(data) == "xarray" else {}
        columns = {**coordinates, **named_columns("data", data)}
        return cls({str(label): column for label, column in columns.items()})

    def on(self, y: Any) -> "Source":
        return attrs.evolve(self, field=y) if is_data_array(y) else self

    def outcomes(self, y: Column) -> Any:
        """Several columns may be given by a list of their names."""
        if self._lists_names(y):
            return self.several("y", y, "y", None)
        return self.one("y", y)

    def forecast(self, value: Column) -> Any:
        """An ensemble may be given by the names of its members."""
        if self._lists_names(value):
            members = self.several("predictions", value, "member", None)
            return Ensemble(members)  # type: ignore[arg-type]
        return self.one("predictions", value)

    def one(self, argument: str, value: Column) -> Any:
        if not isinstance(value, str):
            return value
        if self.field is not None and value not in (self.columns or ()):
            return coordinate(self.field, value)
        if self.columns is None:
            raise InputError(f"{argument} is the name {value!r}. Pass its table as data=.")
        if value not in self.columns:
            raise InputError(
                f"data has no column {value!r} for {argument}.{suggest(value, self.columns)}"
            )
        return self.columns[value]

    def several(self, argument: str, value: Columns, default: str, y: object) -> dict[str, Any]:
        if value is None:
            return {}
        if isinstance(value, str) or self._lists_names(value):
            names = [value] if isinstance(value, str) else list(value)
            require_distinct(argument, names)
            return {name: self.one(argument, name) for name in names}
        own = column_names(value, y)
        columns = (
            {None: value} if isinstance(value, list | tuple) else named_columns(argument, value, y)
        )
        if len(columns) == 1 and not is_table(value):
            return {(own or (default,))[0]: next(iter(columns.values()))}
        prefix = "" if is_table(value) or len(own or ()) > 1 else f"{default} "
        return {f"{prefix}{label}": self.one(argument, each) for label, each in columns.items()}

    def dependence(self, dependence: Dependence | None) -> Dependence | None:
        ids = [self.one(name, column) for name, column in id_columns(dependence).items()]
        return Clustered(*ids) if ids else dependence

    def _lists_names(self, value: object) -> bool:
        """A list of text as long as the table is a column of labels, unless all are names."""
        if not isinstance(value, list | tuple) or not all(isinstance(v, str) for v in value):
            return False
        if self.field is not None and len(value) != self.field.size:
            return True
        if self.columns is None:
            return False
        length = len(next((each for each in self.columns.values() if getattr(each, "ndim", 1)), ()))
        return len(value) != length or (
            len(set(value)) == len(value) and set(value) <= set(self.columns)
        )


def with_gaps(name: str, values: Any) -> tuple[Array, Mask]:
    """The numbers with ones in place of the missing, and where those are."""
    column = as_column(name, values)
    if column.kind in ("number", "boolean"):
        filled = np.where(column.missing, 1, column.numbers)
    else:
        filled = np.array([*column.labels, 1], dtype=object)[column.codes]
    return as_vector(name, filled), column.missing
