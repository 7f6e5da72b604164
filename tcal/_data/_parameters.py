"""Arguments with one entry a parameter, paired with the parameters by name if they have labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tcal._data._containers import library_of
from tcal._data._tables import are_positions, column_names, columns_of, is_table, require_distinct
from tcal.core import InputError

_REQUIRED: Any = object()


def entries_by_name(name: str, values: Any, names: Sequence[str], default: Any = _REQUIRED) -> Any:
    """The entries of a mapping, a Series or a DataArray, or a frame's rows, as a list by `names`.

    A frame may also have the names as its columns. Without `default`, every name must occur.
    What has no labels is returned as it is.

    >>> entries_by_name("start", {"x": 2, "intercept": 1}, ["intercept", "x"])
    [1, 2]
    """
    library, across = library_of(values), column_names(values)
    if isinstance(values, Mapping):
        entries = list(values.items())
    elif (is_table(values) or getattr(values, "ndim", 0) == 2) and set(across or ()) & set(names):
        entries = [(label, _listed(column)) for label, column in columns_of(name, values)]
    elif library == "xarray" and values.ndim and values.dims[0] in values.indexes:
        entries = list(zip(values.indexes[values.dims[0]], _listed(values), strict=True))
    elif library == "pandas" and hasattr(values, "iloc"):
        entries = list(zip(values.index, _listed(values), strict=True))
    else:
        return values
    return _ordered(name, entries, names, default, strict=isinstance(values, Mapping))


def columns_by_name(name: str, table: Any, names: Sequence[str]) -> Any:
    """A table with one column a parameter, or a list of labelled rows, in the order of `names`."""
    if isinstance(table, list | tuple):
        return [entries_by_name(name, row, names) for row in table]
    if library_of(table) == "xarray" and getattr(table, "ndim", 0) == 2:
        table = table.T if set(column_names(table.T) or ()) == set(names) else table
    elif not is_table(table):
        return table
    return dict(enumerate(_ordered(name, columns_of(name, table), names, _REQUIRED, strict=False)))


def _listed(values: Any) -> list[Any]:
    return list(np.asarray(values).tolist())


def _ordered(
    name: str, entries: list[tuple[Any, Any]], names: Sequence[str], default: Any, *, strict: bool
) -> list[Any]:
    labels = [str(label) for label, _ in entries]
    lone = len(labels) == len(names) == 1
    unnamed = not strict and (lone or (are_positions(labels) and set(labels) != set(names)))
    if unnamed or labels == list(names):
        return [entry for _, entry in entries]
    require_distinct(name, labels)
    unknown = [label for label in labels if label not in names]
    absent = [each for each in names if each not in labels and default is _REQUIRED]
    if unknown or absent:
        fault = f"names {unknown[0]!r}" if unknown else f"lacks {absent[0]!r}"
        raise InputError(
            f"{name} {fault}, but the names are {tuple(names)}. Use these, or pass "
            "plain numbers to pair them by position."
        )
    by_label = {label: entry for label, (_, entry) in zip(labels, entries, strict=True)}
    return [by_label.get(each, default) for each in names]
