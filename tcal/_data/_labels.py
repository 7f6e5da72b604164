"""Pairing rows by their labels.

DataArrays are put in the order of the outcomes' coordinates. All else that carries labels must
have them in the same order already, and what carries none is paired by position.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tcal._data._containers import library_of
from tcal._data._fields import coordinate
from tcal.core import InputError

_PLAIN = (np.ndarray, list)
_BY_POSITION = "or pass .to_numpy() to pair the rows by position."


def paired(columns: Mapping[str, Any]) -> Mapping[str, Any]:
    """The columns with the rows of the first, the outcomes, and with xarray's wrapping taken off.

    If the outcomes are a DataArray, each of its cells is a row. Another DataArray is repeated along
    the dimensions that it lacks, and a dimension of its own runs over its columns. A name,
    or a list of them, stands for a table of those dimensions or coordinates of the outcomes.
    """
    for values in columns.values():
        if type(values) not in _PLAIN and (library_of(values) or isinstance(values, Mapping)):
            break
    else:
        return columns
    first, y = next(iter(columns.items()))
    if library_of(y) != "xarray" or isinstance(y, Mapping) or not y.ndim:
        require_same_labels(columns)
        return {name: _unwrapped(values, 1) for name, values in columns.items()}
    arranged = {name: _arranged(first, y, name, values) for name, values in columns.items()}
    if not _is_field(y):
        require_same_labels(arranged)
    elif other := next((n for n, v in leaves(arranged) if _has_index(v)), None):
        raise InputError(
            f"{first} has the dimensions {y.dims}, and {other} a pandas index. Convert it with "
            f".to_xarray(), {_BY_POSITION}"
        )
    return {name: _unwrapped(values, y.ndim) for name, values in arranged.items()}


def require_one_order(y: Any, by: Iterable[Any] = ()) -> None:
    """Serial dependence takes the order of the rows for time, and a field has no such order.

    Each of its series has, if the columns `by` tell them all apart.
    """
    if not _is_field(y):
        return
    lines = [each for each in by if library_of(each) == "xarray" and each.ndim == 1]
    split = {each.dims[0] for each in lines if len(set(each.values.tolist())) == len(each)}
    if sum(size > 1 for dimension, size in y.sizes.items() if dimension not in split) > 1:
        raise InputError(
            f"y has the dimensions {y.dims}, so its rows have no one order in time. Select one "
            "series, or pass Clustered with the name of a dimension, as in Clustered('time')."
        )


def _is_field(y: Any) -> bool:
    """Whether this is a DataArray whose rows run along several dimensions."""
    return library_of(y) == "xarray" and math.prod(y.shape[1:]) > 1


def require_same_labels(columns: Mapping[str, Any]) -> None:
    """Refuse columns of one length whose row labels differ, if only in order."""
    indexes = [(name, _index_of(values)) for name, values in leaves(columns)]
    indexes = [(name, index) for name, index in indexes if index is not None]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) == len(first) and not index.equals(first):
            pairs = enumerate(zip(first, index, strict=True))
            row = next((row for row, (a, b) in pairs if repr(a) != repr(b)), 0)
            kinds = {library_of(values) for _, values in leaves(columns)}
            what = "coordinates or indexes" if "xarray" in kinds else "pandas indexes"
            raise InputError(
                f"{first_name} and {name} have different {what}, first in row {row}. "
                f"Align them with .reindex(), {_BY_POSITION}"
            )


def leaves(columns: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The columns, with each mapping replaced by those within it."""
    for name, values in columns.items():
        if isinstance(values, Mapping):
            yield from ((f"{name}[{label!r}]", column) for label, column in values.items())
        else:
            yield name, values


def _has_index(values: Any) -> bool:
    return library_of(values) == "pandas" and hasattr(values, "iloc")


def _index_of(values: Any) -> Any:
    if library_of(values) == "xarray":
        return values.indexes.get(values.dims[0]) if values.ndim else None
    return values.index if _has_index(values) else None


def _arranged(first: str, y: Any, name: str, values: Any) -> Any:
    """A DataArray with y's dimensions first, and y's coordinates along them."""
    if names := _names_in(values, y):
        values = {each: coordinate(y, each) for each in names}
    if isinstance(values, Mapping):
        return {k: _arranged(first, y, f"{name}[{k!r}]", each) for k, each in values.items()}
    if isinstance(values, np.ndarray) and values.shape[: y.ndim] == y.shape:
        return values.reshape(y.size, *values.shape[y.ndim :])
    if values is y or library_of(values) != "xarray":
        return values
    shared = [dimension for dimension in y.dims if dimension in values.dims]
    extra = values.ndim - len(shared)
    lacking = {dimension: y.sizes[dimension] for dimension in y.dims if dimension not in shared}
    if extra > 1 or (extra and (not shared or math.prod(lacking.values()) > 1)):
        raise InputError(
            f"{first} has the dimensions {y.dims} but {name} has {values.dims}. Rename or select "
            f"so that they match, {_BY_POSITION}"
        )
    for dimension in shared:
        values = _along(dimension, first, y, name, values)
    return values.drop_vars(lacking, errors="ignore").expand_dims(lacking).transpose(*y.dims, ...)


def _names_in(values: Any, y: Any) -> list[str]:
    """A list of text with one entry a row is a column of labels."""
    if isinstance(values, str):
        return [values]
    short = isinstance(values, list | tuple) and len(values) <= len(y.coords) + y.ndim
    if short and len(values) != y.size and all(isinstance(each, str) for each in values):
        return list(values)
    return []


def _along(dimension: Any, first: str, y: Any, name: str, values: Any) -> Any:
    wanted, given = y.indexes.get(dimension), values.indexes.get(dimension)
    fault = None
    if y.sizes[dimension] != values.sizes[dimension]:
        fault = f"{first} has {y.sizes[dimension]} and {name} has {values.sizes[dimension]}"
    elif wanted is None or given is None:
        # Without an index, rows pair by position unless another coordinate speaks against it.
        for label in set(y.coords) & set(values.coords):
            own, other = y[label].variable, values[label].variable
            if own.dims == (dimension,) and not own.equals(other):
                fault = f"they differ in {label!r}, which is no index"
    elif not given.equals(wanted):
        if not (given.is_unique and wanted.is_unique):
            fault = "some occur twice, so they cannot be matched"
        elif ((places := given.get_indexer(wanted)) < 0).any():
            fault = f"{name} lacks {wanted[int(np.argmin(places))]}"
        else:
            return values.isel({dimension: places})
    if fault:
        raise InputError(
            f"{first} and {name} have different coordinates along {dimension!r}: {fault}. "
            f"Select the same ones with xarray.align, {_BY_POSITION}"
        )
    return values


def _unwrapped(values: Any, row_dimensions: int) -> Any:
    if isinstance(values, Mapping):
        return {label: _unwrapped(each, row_dimensions) for label, each in values.items()}
    if library_of(values) != "xarray":
        return values
    if row_dimensions == 1:
        return values.data
    rows, rest = values.shape[:row_dimensions], values.shape[row_dimensions:]
    return values.data.reshape((math.prod(rows), *rest))
