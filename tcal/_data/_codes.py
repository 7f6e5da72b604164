"""Any library's column as a plain NumPy array, or as codes into its distinct values.

A library tells its own text apart far faster than Python would, row by row.
"""

import json
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from tcal._data._containers import library_of
from tcal.core import Indices, InputError, import_extra

_PERIOD = "pandas.period"


@attrs.frozen(eq=False)
class Coded:
    """A column whose row i holds `distinct[codes[i]]`, or nothing where the code is −1.

    `categories` says that it was declared categorical. With `listed`, the user chose the sequence
    of `distinct`; with `ordered`, that sequence is a scale.
    """

    codes: Indices
    distinct: list[Any]
    categories: bool = False
    listed: bool = False
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)


def unpack(name: str, values: Any) -> Coded | NDArray[Any]:
    """An array is of numbers, booleans or times, with NaN or NaT where one is missing."""
    if isinstance(values, Coded):
        return values
    match library_of(values):
        case "pandas":
            return _from_pandas(name, values)
        case "polars":
            return _from_polars(name, values)
        case "pyarrow":
            return _from_arrow(name, values)
        case "xarray" if library_of(values.data) == "pandas":
            return _from_pandas(name, values.data)
    return _from_numpy(name, values)


def arrow_column(column: Any, field: Any) -> Any:
    """Until pandas has registered its types, only a table's field tells periods from integers."""
    notes = field.metadata or {}
    if notes.get(b"ARROW:extension:name") == _PERIOD.encode():
        return _periods(column, notes[b"ARROW:extension:metadata"])
    return column


def _from_numpy(name: str, values: Any) -> Coded | NDArray[Any]:
    listed = isinstance(values, list | tuple)
    array = np.array(values, dtype=object) if listed else np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be one column of labels, but has shape {array.shape}.")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        coded = _from_objects(list(array) if array.dtype.kind in "mM" else array.tolist())
        return Coded(np.where(np.ma.getmaskarray(values).ravel(), -1, coded.codes), coded.distinct)
    if array.dtype.kind in "fiubmM":
        return array
    if array.dtype.kind in "US":
        distinct, codes = np.unique(array, return_inverse=True)
        return Coded(codes, distinct.tolist())
    return _from_objects(array.tolist())


def _from_objects(values: list[Any]) -> Coded:
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return Coded(np.fromiter(map(places.__getitem__, values), np.intp, len(values)), list(places))


def _from_pandas(name: str, values: Any) -> Coded | NDArray[Any]:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(name, values)
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(name, import_extra("pyarrow", "frames").array(values))
    if hasattr(dtype, "categories"):
        codes = np.asarray(getattr(values, "array", values).codes, dtype=np.intp)
        return Coded(codes, dtype.categories.tolist(), True, True, bool(dtype.ordered))
    if dtype.kind == "f":
        return np.asarray(values.to_numpy(dtype.type, na_value=np.nan))
    codes, distinct = values.factorize()
    return Coded(codes, distinct.tolist())


def _from_polars(name: str, values: Any) -> Coded | NDArray[Any]:
    dtype, kind = values.dtype, type(values.dtype).__name__
    if kind == "Extension" and dtype.ext_name() == _PERIOD:
        return _from_pandas(name, _periods(values.ext.storage().to_arrow(), dtype.ext_metadata()))
    # A gap would turn integers into floats, which merges long identifiers.
    whole = (dtype.is_integer() or kind == "Boolean") and not values.null_count()
    naive = kind in ("Date", "Datetime", "Duration") and not getattr(dtype, "time_zone", None)
    if whole or naive or dtype.is_float():
        return _from_numpy(name, values.to_numpy())
    if kind == "Enum":
        codes = values.to_physical().cast(int).fill_null(-1).to_numpy()
        return Coded(codes, dtype.categories.to_list(), True, True, True)
    if kind not in ("String", "Categorical") or values.null_count() == len(values):
        return _from_objects(values.to_list())
    distinct = values.drop_nulls().unique().to_list()
    places = values.replace_strict(distinct, range(len(distinct)), default=-1, return_dtype=int)
    return Coded(places.fill_null(-1).to_numpy(), distinct, categories=kind == "Categorical")


def _from_arrow(name: str, values: Any) -> Coded | NDArray[Any]:
    arrow = import_extra("pyarrow", "frames")
    types, dtype = arrow.types, values.type
    if getattr(dtype, "extension_name", "").startswith("pandas."):
        return _from_pandas(name, values.to_pandas())
    whole = (types.is_integer(dtype) or types.is_boolean(dtype)) and not values.null_count
    timed = types.is_date(dtype) or types.is_timestamp(dtype) or types.is_duration(dtype)
    if whole or types.is_floating(dtype) or (timed and not getattr(dtype, "tz", None)):
        return _from_numpy(name, values)
    declared = types.is_dictionary(dtype)
    try:
        chunks = arrow.chunked_array(values if hasattr(values, "chunks") else [values])
        if types.is_string_view(dtype):
            chunks = chunks.cast(arrow.large_string())
        coded = (chunks if declared else chunks.dictionary_encode()).combine_chunks()
    except NotImplementedError:
        return _from_objects(values.to_pylist())
    codes = np.asarray(coded.indices.cast(arrow.int64()).fill_null(-1))
    ordered = declared and dtype.ordered
    return Coded(codes, coded.dictionary.to_pylist(), declared, ordered, ordered)


def _periods(ordinals: Any, description: str | bytes) -> Any:
    pandas = import_extra("pandas", "frames")
    filled = np.asarray(ordinals.fill_null(pandas.NaT.value))
    return pandas.PeriodIndex.from_ordinals(filled, freq=json.loads(description)["freq"]).array
