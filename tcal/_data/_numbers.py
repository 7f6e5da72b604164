"""Users' numbers, from any library, as finite and read-only float64."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcal._data._containers import library_of, require_in_memory
from tcal._data._labels import paired
from tcal._data._tables import columns_of, is_table
from tcal.core import Array, InputError, Mask

_MISSING = "Drop or fill such rows first."
_PRECISIONS = {"f": 2.0**-24, "e": 2.0**-11}


def as_vector(name: str, values: ArrayLike) -> Array:
    """Finite numbers in one dimension; an (n, 1) column counts."""
    return one_column(name, as_floats(name, values))


def as_matrix(name: str, values: ArrayLike) -> Array:
    """Finite numbers in one or two dimensions, with the shape left as it is."""
    array = as_floats(name, values)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have rows and columns, but has shape {array.shape}.")
    return array


def as_floats(name: str, values: ArrayLike) -> Array:
    """Finite numbers of any shape."""
    return read(name, values)[0]


def read_with_gaps(name: str, values: Any) -> Array:
    """Numbers of any shape, with NaN for those that are missing. Infinite ones pass."""
    require_in_memory(name, values)
    if is_table(values) and not is_one_block(values):
        titled = {f"{name}[{label!r}]": column for label, column in columns_of(name, values)}
        columns = [one_column(title, read_with_gaps(title, each)) for title, each in titled.items()]
        return _side_by_side(name, columns, values)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, read_with_gaps(name, values.data))
    array = _as_array(name, values)
    if array.dtype.kind == "O":
        array = np.where(np.vectorize(_is_gap, otypes=[bool])(array), np.nan, array)
    if array.dtype.kind not in "fiub":
        _require_numbers(name, array)
    return array.astype(np.float64, copy=False)


def precision_of(*columns: Any) -> float:
    """As `Rows.precision`, for columns or tables of numbers."""
    return max(
        precision_of(*(column for _, column in columns_of("The table", each)))
        if is_table(each)
        else _PRECISIONS.get(np.asarray(each).dtype.char, 0.0)
        for each in columns
    )


def read(name: str, values: Any) -> tuple[Array, float]:
    """The numbers, and the precision in which they came."""
    if type(values) is list:
        values = _as_array(name, values)
    elif type(values) is not np.ndarray:
        require_in_memory(name, values)
        if is_table(values) and not is_one_block(values):
            return _read_table(name, values)
        values = _as_array(name, values)
    array: NDArray[Any] = values
    if array.dtype.kind not in "fiub":
        if is_table(array):
            return _read_table(name, array)
        _require_numbers(name, array)
    precision = _PRECISIONS.get(array.dtype.char, 0.0)
    array = array.astype(np.float64, copy=False)
    finite = np.isfinite(array)
    if np.count_nonzero(finite) < finite.size:
        kind = "a missing" if np.isnan(array[~finite][0]) else "an infinite"
        raise InputError(f"{name} has {kind} value in row {first_row(~finite)}. {_MISSING}")
    return read_only(array), precision


def one_column(name: str, array: Array) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be one column of values, but has shape {array.shape}.")
    return array


def first_row(bad: Mask) -> int:
    return int(np.argwhere(np.atleast_1d(bad))[0, 0])


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


def _as_array(name: str, values: Any) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        row = first_row(np.ma.getmaskarray(values))
        raise InputError(f"{name} has a masked entry in row {row}. {_MISSING}")
    try:
        # NumPy's own way into a Series takes several times as long.
        array = np.asarray(values.values if is_plain_series(values) else values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "fiub" and isinstance(values, list | tuple):
        # NumPy turns a list of numbers with one word in it into all text, which hides the row.
        return np.array(values, dtype=object)
    return array


def is_plain_series(values: Any) -> bool:
    return (
        library_of(values) == "pandas"
        and isinstance(getattr(values, "dtype", None), np.dtype)
        and hasattr(values, "iloc")
    )


def is_one_block(table: Any) -> bool:
    """Whether NumPy can take the table whole. A common type would turn dates into numbers."""
    if library_of(table) != "pandas":
        return False
    kinds = set(table.dtypes)
    return len(kinds) == 1 and isinstance(kind := kinds.pop(), np.dtype) and kind.kind in "fiub"


def _read_table(name: str, table: Any) -> tuple[Array, float]:
    titled = [(f"{name}[{label!r}]", column) for label, column in columns_of(name, table)]
    if isinstance(table, Mapping) and titled:
        titled = list(paired(dict(titled)).items())
    columns, precision = [], 0.0
    for title, column in titled:
        array, own = read(title, column)
        columns.append(one_column(title, array))
        precision = max(precision, own)
    return _side_by_side(name, columns, table), precision


def _side_by_side(name: str, columns: list[Array], table: Any) -> Array:
    if len(lengths := {len(column) for column in columns}) > 1:
        raise InputError(f"The columns of {name} differ in length: {sorted(lengths)}.")
    empty = np.empty((0, getattr(table, "shape", (0,))[0]))
    return read_only((np.array(columns) if columns else empty).T)


def _is_gap(value: object) -> bool:
    return value is None or type(value).__name__ == "NAType"


def _require_numbers(name: str, array: NDArray[Any]) -> None:
    for place, value in np.ndenumerate(np.atleast_1d(array)):
        if _is_gap(value):
            raise InputError(f"{name} has a missing value in row {place[0]}. {_MISSING}")
        if isinstance(value, str | bytes | complex | np.timedelta64 | np.datetime64) or (
            not hasattr(value, "__float__") or array.dtype.kind == "c"
        ):
            raise InputError(
                f"{name} must hold real numbers, but row {place[0]} holds {str(value)[:60]!r} "
                f"({type(value).__name__}). Convert it first."
            )
