"""Columns that need no pairing, for a call whose own result vouches for their values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcal._data._containers import library_of
from tcal._data._numbers import is_plain_series


def unchecked_vectors(*columns: Any) -> list[NDArray[Any]] | None:
    """Numbers of one length and with the same labels, or None if that takes `check_rows` to tell.

    They keep their type, and may be missing or infinite.
    """
    arrays: list[NDArray[Any]] = []
    index = None
    for values in columns:
        if type(values) is np.ndarray:
            array = values
        elif is_plain_series(values):
            array, own = values.values, values.index
            if not (index is None or own is index or own.equals(index)):
                return None
            index = own
        elif library_of(values) == "polars" and hasattr(type(values), "dtype"):
            array = values.to_numpy()
        else:
            return None
        if type(array) is not np.ndarray or array.ndim != 1 or array.dtype.kind not in "fiub":
            return None
        if arrays and len(array) != len(arrays[0]):
            return None
        arrays.append(array)
    return arrays
