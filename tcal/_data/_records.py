"""Outcomes with several columns.

Inside tcal they are a vector of records, one a row. So they are indexed, joined and broadcast as
one column is, and arithmetic on them fails aloud. Plugins receive them as the user gave them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tcal._data._containers import is_partitioned, library_of
from tcal._data._tables import columns_of, is_table
from tcal.core import Array

_FIELD = "columns"
_ACROSS = ("variable", "outcome")
"""The names under which a dimension of a DataArray runs over the columns of one outcome."""


def outcome_columns(y: Any, others: Sequence[Any] = ()) -> dict[str, Any]:
    """The columns of y under their names in messages. The first is "y".

    Several come as a matrix, a table or a tuple of arrays. A dimension of a DataArray that any of
    the `others` has too is one of the field's own.
    """
    if getattr(y, "ndim", None) == 1 and not is_table(y):
        return {"y": y}
    columns: list[tuple[Any, Any]] = []
    if library_of(y) == "xarray" and not isinstance(y, Mapping):
        taken = {dimension for each in others for dimension in getattr(each, "dims", ())}
        if own := [name for name in _ACROSS if name in y.dims and name not in taken]:
            columns = [(k, y.isel({own[0]: k}, drop=True)) for k in range(y.sizes[own[0]])]
    elif isinstance(y, tuple) and all(hasattr(each, "shape") and len(each.shape) for each in y):
        columns = list(enumerate(y))
    elif (is_table(y) or _is_matrix(y)) and not is_partitioned(y):
        columns = columns_of("y", y) if not isinstance(y, list | tuple) else _transposed(y)
    if len(columns) < 2:
        return {"y": y}
    return {"y": columns[0][1]} | {f"y's column {k}": columns[k][1] for k in range(1, len(columns))}


def as_records(columns: Sequence[Array]) -> Array:
    """One outcome a row, from its columns."""
    if len(columns) == 1:
        return columns[0]
    records = np.empty(len(columns[0]), [(_FIELD, float, (len(columns),))])
    for k, column in enumerate(columns):
        records[_FIELD][:, k] = column
    records.setflags(write=False)
    return records


def has_columns(y: Array) -> bool:
    return y.dtype.names is not None


def as_given(y: Array) -> Array:
    """The outcomes as plugins see them, with a last axis for the columns if there are several."""
    return y if y.dtype.names is None else y[_FIELD]  # type: ignore[call-overload]


def first_column(y: Array) -> Array:
    return y if y.dtype.names is None else as_given(y)[..., 0]


def outcome_text(y: Any) -> str:
    """One outcome, for a message."""
    values = as_given(np.asarray(y))
    return f"({', '.join(f'{each:g}' for each in values)})" if values.ndim else f"{values:g}"


def _is_matrix(y: Any) -> bool:
    if isinstance(y, list | tuple):
        return bool(y) and isinstance(y[0], list | tuple | np.ndarray) and np.size(y[0]) > 1
    return isinstance(y, np.ndarray) and y.ndim == 2


def _transposed(rows: Sequence[Any]) -> list[tuple[Any, Any]]:
    try:
        return list(enumerate(map(list, zip(*rows, strict=True))))
    except (TypeError, ValueError):  # left whole, for the message about ragged rows
        return []
