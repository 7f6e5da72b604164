"""Splitting a table into its columns, which stay in their library and so keep type and labels."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from tcal._data._codes import arrow_column
from tcal._data._containers import library_of, require_in_memory
from tcal.core import InputError

_STORED_INDEX = re.compile(r"__index_level_\d+__")
"""The column in which Arrow keeps the unnamed index of a pandas frame."""


def is_table(values: object) -> bool:
    """Whether this is a data frame, an Arrow table, a Dataset, a mapping or a record array."""
    if isinstance(values, np.ndarray):
        return values.dtype.names is not None
    return hasattr(type(values), "columns") or isinstance(values, Mapping)


def columns_of(name: str, table: Any, y: object = None) -> list[tuple[Hashable, Any]]:
    """The label and the values of each column. A matrix's labels are 0, 1, …

    One column by itself has the label None. A DataArray is split along the dimension that `y`
    lacks, or else along its second.
    """
    require_in_memory(name, table)
    library = library_of(table)
    if is_table(table):
        if isinstance(table, Mapping) or library == "pandas":
            return list(table.items())
        if library == "pyarrow":
            fields = zip(table.schema, table.columns, strict=True)
            own = [pair for pair in fields if not _STORED_INDEX.fullmatch(pair[0].name)]
            return [(field.name, arrow_column(column, field)) for field, column in own]
        return [(label, table[label]) for label in _labels(table, y) or ()]
    if library == "xarray":
        if (across := _across(table, y)) is None:
            return [(None, table)]
        labels = table[across].to_index().tolist()
        return [(label, table.isel({across: k}, drop=True)) for k, label in enumerate(labels)]
    if library is not None:
        return [(None, table)]
    array = np.asanyarray(table) if hasattr(table, "shape") else np.array(table, dtype=object)
    if array.ndim > 2:
        raise InputError(f"{name} must have rows and columns, but has shape {array.shape}.")
    return list(enumerate(array.T)) if array.ndim == 2 else [(None, table)]


def named_columns(name: str, table: Any, y: object = None) -> dict[Hashable, Any]:
    """`columns_of` by label, for a table whose labels all read differently."""
    columns = columns_of(name, table, y)
    require_distinct(name, [str(label) for label, _ in columns])
    return dict(columns)


def column_names(table: object, y: object = None) -> tuple[str, ...] | None:
    """The labels of `columns_of` as text, or the name of one column; None if there are none."""
    if (labels := _labels(table, y)) is not None:
        return tuple(map(str, labels))
    name = getattr(table, "name", None)
    return (name,) if isinstance(name, str) and name else None


def are_positions(labels: Sequence[object]) -> bool:
    """Whether these are the labels that pandas and polars give to what has none."""
    return all(str(label) in (str(k), f"column_{k}") for k, label in enumerate(labels))


def take_columns(name: str, table: Any, names: Sequence[str] | None) -> Any:
    """The columns with these names, in this order. What has no named columns is left as it is."""
    if not names:
        return table
    if library_of(table) == "xarray" and not is_table(table) and table.ndim == 2:
        first = table.indexes.get(table.dims[0], ())
        table = table.T if set(names) <= set(map(str, first)) else table
    labels = _labels(table, None)
    if labels is None or (given := tuple(map(str, labels))) == tuple(names):
        return table
    if any(given.count(each) != 1 or names.count(each) > 1 for each in names):
        raise InputError(f"{name} has the columns {given}, but the fit had {tuple(names)}.")
    columns = columns_of(name, table)
    return {each: columns[given.index(each)][1] for each in names}


def require_distinct(name: str, labels: Sequence[str]) -> None:
    if len(set(labels)) < len(labels):
        twice = Counter(labels).most_common(1)[0][0]
        raise InputError(f"{name} has the name {twice!r} twice. Give each column once.")


def _labels(table: Any, y: object) -> list[Hashable] | None:
    if isinstance(table, Mapping):
        return list(table)
    if isinstance(table, np.ndarray):
        return None if table.dtype.names is None else list(table.dtype.names)
    if library_of(table) == "xarray":
        across = _across(table, y)
        return table.indexes[across].tolist() if across in table.indexes else None
    if not is_table(table):
        return None
    if library_of(table) == "pyarrow":
        return [label for label in table.schema.names if not _STORED_INDEX.fullmatch(label)]
    return list(table.columns)


def _across(array: Any, y: Any) -> Hashable | None:
    """The dimension of a DataArray that runs over columns."""
    own = getattr(y, "dims", None) if library_of(y) == "xarray" else array.dims[:1]
    extra = [dimension for dimension in array.dims if dimension not in (own or ())]
    return extra[0] if len(extra) == 1 and array.ndim > 1 else None
